import type { Policy } from "../policy/policy.ts";
import { refusals } from "../policy/refusal.ts";
import type { Replica } from "../replica/replica.ts";
import type { SharedSettings } from "../storage/sharedSettings.ts";
import { createReadOnlyError } from "../storage/errors.ts";
import type { Store } from "../storage/store.ts";
import {
  createInputError,
  validateExternalId,
  validateInteger,
  validateNamespace,
  validateString,
  toLookupKey,
  parseId,
  parseUserSelector,
} from "./validation.ts";
import { hashToken, toUser } from "./claims.ts";
import type { GroupCommit, Write } from "./groupCommit.ts";
import type { NameOptions, NamespaceInput, RenameOptions, UserMethods } from "./types.ts";
import type { UserLoader } from "./userLoader.ts";
import * as writes from "./writes.ts";

export interface UserServiceDependencies {
  store: Store;
  loadUser: UserLoader;
  replica: Replica;
  settings: SharedSettings;
  groupCommit: GroupCommit;
  getPolicy: (namespace: string) => Policy;
  cooldownMs: number;
}

const maxHoldSeconds = 3_600;
const maxPageSize = 1_000;

/**
 * The user operations. Each validates its arguments, then reads or submits a write.
 * `boundNamespace` takes precedence over the namespace in an argument.
 */
export function createUserService(
  dependencies: UserServiceDependencies,
  boundNamespace?: string,
): UserMethods {
  const { store, loadUser, replica, settings, groupCommit, getPolicy, cooldownMs } = dependencies;

  const getNamespace = (input: NamespaceInput) =>
    boundNamespace ?? validateNamespace(input.namespace);

  function parseNameRequest(username: string, input: NameOptions): writes.NameRequest {
    const namespace = getNamespace(input);
    const policy = getPolicy(namespace);
    validateString("username", username);
    const name = policy.withSkeleton(
      policy.validateUsername(username, input.allowReserved === true),
    );
    return { namespace, policy, name };
  }

  function parseRenameRequest(username: string, input: RenameOptions): writes.RenameRequest {
    const expected = input.expectedUsername ?? null;
    return {
      ...parseNameRequest(username, input),
      tokenHash: hashToken(input.holdToken),
      expectedUsername:
        expected === null ? null : validateString("expectedUsername", expected).trim(),
      cooldownMs,
    };
  }

  /** Refreshes the settings first, since the table may have been detached. */
  async function assertNotAttached(): Promise<void> {
    await settings.refresh();
    if (settings.attached) throw createReadOnlyError();
  }

  /** Every later check reads the feed before it trusts a negative, so an addition need not. */
  function commitWrite<Result>(write: Write<Result>): Promise<Result> {
    return groupCommit.executeWrite(write).finally(() => replica.recordLocalWrite());
  }

  /** A positive prompts no feed read, so without this one the freed name would remain a positive. */
  async function commitRemoval<Result>(write: Write<Result>): Promise<Result> {
    const result = await commitWrite(write);
    // The write is committed even if this read fails.
    if (replica.inUse) await replica.syncFromFeed().catch(() => {});
    return result;
  }

  const withAttachGuard =
    <Input extends unknown[], Result>(method: (...input: Input) => Promise<Result>) =>
    (...input: Input): Promise<Result> =>
      settings.attached ? assertNotAttached().then(() => method(...input)) : method(...input);

  return {
    registerUser: withAttachGuard(async (input) => {
      const owner = validateExternalId(input.externalId);
      const { namespace, name } = parseNameRequest(input.username, input);
      if (name.refusal) return { user: null, created: false, refusal: name.refusal };
      const tokenHash = hashToken(input.holdToken);
      return commitWrite(writes.createRegisterWrite(namespace, name, owner, tokenHash));
    }),

    deleteUser: withAttachGuard(async (input) => {
      const { id, username, externalId } = input;
      const namespace = getNamespace(input);
      const filter = parseUserSelector({ id, username, externalId }, "at least one");
      if (!filter) return writes.userNotFoundResult;
      return commitRemoval(writes.createDeleteWrite(namespace, filter, cooldownMs));
    }),

    renameUser: withAttachGuard(async (input) => {
      const { id, externalId, newUsername } = input;
      const filter = parseUserSelector({ id, externalId }, "exactly one");
      const request = parseRenameRequest(newUsername, input);
      if (!filter || !toLookupKey(newUsername))
        return { user: null, refusal: request.name.refusal ?? refusals.notFound };
      return commitRemoval(writes.createRenameWrite(filter, request));
    }),

    setUsername: withAttachGuard(async (input) => {
      const owner = validateExternalId(validateString("externalId", input.externalId))!;
      const request = parseRenameRequest(input.username, input);
      const { refusal } = request.name;
      if (refusal && !toLookupKey(input.username)) return { user: null, created: false, refusal };
      if (input.allowOffPolicy === true)
        request.name = { ...request.name, refusal: null, allowedDuplicate: "skeleton" };
      return commitRemoval(writes.createSetUsernameWrite(owner, request));
    }),

    holdUsername: withAttachGuard(async (input) => {
      const seconds =
        input.untilReleased === true
          ? Infinity
          : validateInteger("seconds", input.seconds ?? 300, 1, maxHoldSeconds);
      const owner = validateExternalId(input.externalId);
      const request = parseNameRequest(input.username, input);
      const { refusal } = request.name;
      if (refusal && (!owner || !toLookupKey(input.username))) return { hold: null, refusal };
      return commitWrite(writes.createHoldWrite(owner, seconds, request));
    }),

    releaseHold: withAttachGuard(async (token) =>
      commitRemoval(writes.createReleaseWrite(hashToken(validateString("token", token)))),
    ),

    releaseUsername: withAttachGuard(async (username, requestedNamespace) => {
      const namespace = getNamespace({ namespace: requestedNamespace });
      const key = toLookupKey(validateString("username", username));
      return key !== null && commitRemoval(writes.createReleaseUsernameWrite(namespace, key));
    }),

    user: withAttachGuard(async (input) => {
      const { id, username, externalId } = input;
      const namespace = getNamespace(input);
      const filter = parseUserSelector({ id, username, externalId }, "exactly one");
      if (!filter) return null;
      const user = await loadUser(namespace, filter);
      return user ? toUser(user) : null;
    }),

    users: withAttachGuard(async (page = {}) => {
      const { first, after } = page;
      const namespace = getNamespace(page);
      const count = validateInteger("first", first ?? 50, 0, maxPageSize);
      const afterId = typeof after === "string" ? parseId(after) : 0;
      if (afterId === null)
        throw createInputError("after must be the endCursor of an earlier page.");
      const claims = await store.claims.listUsers(afterId, count + 1, namespace);
      const nodes = claims.slice(0, count).map(toUser);
      const endCursor = nodes.at(-1)?.id ?? null;
      return { nodes, pageInfo: { hasNextPage: claims.length > count, endCursor } };
    }),
  };
}
