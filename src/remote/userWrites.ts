// The writes that can recover from a failure whose outcome is unknown, without taking effect twice.
import { DibsError } from "../errors.ts";
import * as operations from "../generated/remoteOperations.ts";
import type {
  RenameOptions,
  User,
  UserMethods,
  UserResult,
  UserSelector,
} from "../registry/types.ts";
import type { Execute, ExecuteOptions } from "./executor.ts";

const timeoutStatuses = new Set<unknown>([408, 504, 524]);

export function createUserWrites(
  execute: Execute,
): Pick<UserMethods, "registerUser" | "renameUser" | "setUsername"> {
  const readUser = (
    { id, externalId, namespace }: UserSelector,
    options: ExecuteOptions,
  ): Promise<User | null> =>
    execute(operations.UserDocument, { id, externalId, namespace }, options);

  /** Rethrows `error` unless the response was lost and a read shows the result of the write. */
  async function confirmWrite(
    error: DibsError,
    expected: UserSelector,
    options: ExecuteOptions,
  ): Promise<UserResult> {
    // After a timeout the attempt is probably still pending, and the name may be from another call.
    const isTimeout = timeoutStatuses.has((error.cause as { status?: number })?.status);
    if (error.code !== "UNAVAILABLE" || !options.isIdempotent || isTimeout) throw error;
    const user = await readUser(expected, options).catch(() => null);
    if (!user || user.username !== expected.username?.trim()) throw error;
    return { user, refusal: null };
  }

  /** Makes every rename conditional, so that one that is delayed cannot undo a rename to another name. */
  async function renameConditionally(
    document: typeof operations.RenameUserDocument | typeof operations.SetUsernameDocument,
    input: RenameOptions,
    expected: UserSelector,
  ): Promise<UserResult> {
    const options = { isIdempotent: true, startedAtMs: performance.now() };
    const readUsername = () =>
      readUser(expected, options).then(
        (user) => user?.username ?? "",
        // The mutation reports an invalid argument in its own terms.
        (error: DibsError) => (error.code === "BAD_USER_INPUT" ? "" : Promise.reject(error)),
      );
    for (;;) {
      let wasRetried = false;
      const expectedUsername = input.expectedUsername ?? (await readUsername());
      const result = await execute(
        document as typeof operations.RenameUserDocument,
        { ...input, expectedUsername },
        { ...options, onRetry: () => (wasRetried = true) },
      ).catch((error: DibsError) => confirmWrite(error, expected, options));
      if (
        result.refusal?.code !== "USERNAME_CHANGED" ||
        expectedUsername === input.expectedUsername
      )
        return result;
      // The first attempt may have committed before the other rename.
      if (wasRetried)
        throw new DibsError("UNAVAILABLE", "The user was renamed while the call was retried.");
    }
  }

  return {
    async registerUser(input) {
      const options = { isIdempotent: !!input.externalId, startedAtMs: performance.now() };
      const result = await execute(operations.RegisterUserDocument, input, options).catch(
        (error: DibsError) => confirmWrite(error, { ...input, id: null }, options),
      );
      return { created: false, ...result };
    },
    renameUser: async (input) =>
      renameConditionally(operations.RenameUserDocument, input, {
        ...input,
        username: input.newUsername,
      }),
    async setUsername(input) {
      const result = await renameConditionally(operations.SetUsernameDocument, input, {
        ...input,
        id: null,
      });
      return { created: false, ...result };
    },
  };
}
