import type { AuthContext, DBTransactionAdapter, Where } from "better-auth";
import type { NamespaceMethods } from "../../dibs.ts";
import { DibsError } from "../../errors.ts";
import type { Refusal } from "../../policy/refusal.ts";
import type { User } from "../../registry/types.ts";

/** The result of `createDibs` or `connectDibs`, or of their `namespace` method. */
export type DibsMethods = Omit<
  NamespaceMethods,
  "explain" | "policy" | "updatePolicy" | "registerUser" | "renameUser"
>;

/** The two systems that the plugin keeps equal. */
export interface PluginContext {
  dibs: DibsMethods;
  auth: AuthContext;
}

/** A row of Better Auth's `user` table. */
export interface Account {
  id: string;
  email: string;
  username?: string | null | undefined;
  displayUsername?: string | null | undefined;
}

export interface AccountCopy {
  accountId: string;
  /** The name that Dibs had for the account. */
  previousUsername: string | null;
  /** The account's name, which Dibs now has unless there is a refusal. */
  username: string | null;
  refusal: Refusal | null;
}

const maxCopyAttempts = 10;

export function findAccount(adapter: DBTransactionAdapter, ...where: Where[]) {
  return adapter.findOne<Account>({ model: "user", where });
}

export function getStoredName(account: Account | null | undefined): string | null {
  return account?.username?.trim() || null;
}

export function isSameName(first: string, second: string | null | undefined): boolean {
  return first.toLowerCase() === second?.toLowerCase();
}

/** An attached Dibs reads the accounts itself, and rejects the operations on users. */
export function ignoreReadOnly(error: DibsError): undefined {
  if (error.code !== "READ_ONLY") throw error;
  return undefined;
}

/**
 * Makes the account's user in Dibs equal to the account. Each write is conditional on what Dibs had
 * before the account was read, so a slow copy cannot overwrite a later one. `assumedUser` saves a read.
 */
export async function copyAccount(
  { dibs, auth }: PluginContext,
  accountId: string,
  {
    holdToken,
    assumedUser,
  }: { holdToken?: string | undefined; assumedUser?: User | null | undefined } = {},
): Promise<AccountCopy> {
  const externalId = accountId;
  let user = assumedUser === undefined ? await dibs.user({ externalId }) : assumedUser;
  const previousUsername = user?.username ?? null;
  for (let attempt = 0; attempt < maxCopyAttempts; attempt++) {
    const account = await findAccount(auth.adapter, { field: "id", value: accountId });
    // The database may equate the id 007 with 7.
    const username = account?.id === accountId ? getStoredName(account) : null;
    const copy = { accountId, previousUsername, username, refusal: null };
    const expectedUsername = user?.username ?? "";
    if ((username ?? "") === expectedUsername) return copy;

    const { refusal, user: writtenUser } = await (username === null
      ? dibs.deleteUser({ externalId, username: expectedUsername })
      : dibs.setUsername({
          externalId,
          username,
          expectedUsername,
          holdToken,
          allowOffPolicy: true,
        }));
    if (!refusal) user = username === null ? null : writtenUser;
    else if (refusal.code === "USERNAME_CHANGED" || refusal.code === "NOT_FOUND")
      user = await dibs.user({ externalId });
    else return { ...copy, refusal };
  }
  throw new DibsError(
    "UNAVAILABLE",
    `The name of account ${accountId} changed during each of ${maxCopyAttempts} attempts to copy it.`,
  );
}
