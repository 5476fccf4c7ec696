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
import type { NamespaceInput, UserMethods } from "./types.ts";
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

  function validateName(
    namespace: string,
    username: string,
    allowReserved: boolean | null | undefined,
  ) {
    validateString("username", username);
    return getPolicy(namespace).validateUsername(username, allowReserved === true);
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
      const { username, externalId, holdToken, allowReserved } = input;
      const namespace = getNamespace(input);
      const owner = validateExternalId(externalId);
      const name = validateName(namespace, username, allowReserved);
      if (name.refusal) return { user: null, created: false, refusal: name.refusal };
      return commitWrite(writes.createRegisterWrite(namespace, name, owner, hashToken(holdToken)));
    }),

    deleteUser: withAttachGuard(async (input) => {
      const { id, username, externalId } = input;
      const namespace = getNamespace(input);
      const filter = parseUserSelector({ id, username, externalId }, "at least one");
      if (!filter) return writes.userNotFoundResult;
      return commitRemoval(writes.createDeleteWrite(namespace, filter, cooldownMs));
    }),

    renameUser: withAttachGuard(async (input) => {
      const { id, externalId, newUsername, holdToken, allowReserved } = input;
      const namespace = getNamespace(input);
      const filter = parseUserSelector({ id, externalId }, "exactly one");
      const name = validateName(namespace, newUsername, allowReserved);
      // A refused name is accepted if it changes only the letter case of the user's name.
      if (!filter || toLookupKey(newUsername) === null)
        return { user: null, refusal: name.refusal ?? refusals.notFound };
      const tokenHash = hashToken(holdToken);
      const write = writes.createRenameWrite(
        namespace,
        filter,
        name,
        getPolicy(namespace),
        tokenHash,
        cooldownMs,
      );
      return commitRemoval(write);
    }),

    setUsername: withAttachGuard(async (input) => {
      const { username, externalId, holdToken, allowReserved } = input;
      const namespace = getNamespace(input);
      const owner = validateExternalId(validateString("externalId", externalId))!;
      const name = validateName(namespace, username, allowReserved);
      if (name.refusal && toLookupKey(username) === null)
        return { user: null, created: false, refusal: name.refusal };
      const [policy, tokenHash] = [getPolicy(namespace), hashToken(holdToken)];
      return commitRemoval(
        writes.createSetUsernameWrite(namespace, owner, name, policy, tokenHash, cooldownMs),
      );
    }),

    holdUsername: withAttachGuard(async (input) => {
      const { username, seconds, externalId, allowReserved } = input;
      const namespace = getNamespace(input);
      const heldSeconds = validateInteger("seconds", seconds ?? 300, 1, maxHoldSeconds);
      const owner = validateExternalId(externalId);
      const name = validateName(namespace, username, allowReserved);
      if (name.refusal) return { hold: null, refusal: name.refusal };
      return commitWrite(writes.createHoldWrite(namespace, name, heldSeconds, owner));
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
