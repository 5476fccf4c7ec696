// Decides which account writes need a hold or a check, and refuses those whose name is unavailable.
import { hash } from "node:crypto";
import { APIError, isAPIError } from "better-auth/api";
import { type Account, getStoredName, type PluginContext } from "./accounts.ts";
import type { AccountFields, Transaction, WriteObserver } from "./accountWrites.ts";
import type { ActiveChange, ChangeTracker } from "./changeTracker.ts";
import type { UsernameChange } from "./journal.ts";
import { type CircuitBreaker, waitForSettlement } from "./timeouts.ts";
import {
  createRefusalError,
  takenCodes,
  throwUnavailable,
  toStoredValue,
} from "./usernameRules.ts";

export interface GuardContext extends PluginContext {
  tracker: ChangeTracker;
  /** An open transaction occupies a connection that sign-ins need, on SQLite the only one. */
  callInTransaction: CircuitBreaker;
}

/** The hold protects the name, so a response waits no longer than this for the copy. */
const completionWaitMs = 2_000;

const isSameName = (first: string, second: string | null | undefined): boolean =>
  first.toLowerCase() === second?.toLowerCase();

export function createWriteGuard(context: GuardContext): WriteObserver {
  const { dibs, auth, tracker } = context;
  const changes: ActiveChange[] = [];
  /** A sign-up's names are seen twice: in its request, and in its write. */
  const heldNames = new Set<string>();
  const checkedDisplayNames = new Set<string>();
  let signUpHolder: string | undefined;

  function callDibs<Result>(transaction: Transaction, call: () => Promise<Result>) {
    const result = transaction ? context.callInTransaction(call) : call();
    return result.catch((error: unknown) => throwUnavailable(auth, error));
  }

  async function beginChange(change: UsernameChange, transaction: Transaction, account?: Account) {
    const activeChange = await tracker.beginChange(change, transaction);
    changes.push(activeChange);
    const { username } = change;
    if (username === undefined) return;
    const refusal = await callDibs(transaction, async () => {
      const holdRefusal = await activeChange.holdName();
      if (holdRefusal !== undefined || isSameName(username, account?.username)) return holdRefusal;
      return (await dibs.usernameAvailable(username)).refusal;
    });
    if (refusal) throw createRefusalError(refusal);
  }

  /** A display name may be any text, except a name that is reserved or is someone else's. */
  async function checkDisplayName(
    fields: AccountFields,
    transaction: Transaction,
    account?: Account,
  ) {
    const displayName = await toStoredValue(auth, "displayUsername", fields.displayUsername);
    if (!displayName || checkedDisplayNames.has(displayName)) return;
    const username = await toStoredValue(auth, "username", displayName);
    const newUsername = await toStoredValue(auth, "username", fields.username);
    const ownNames = [newUsername, account?.username, account?.displayUsername];
    if (ownNames.some((name) => isSameName(username, name) || isSameName(displayName, name)))
      return;
    const { refusal } = await callDibs(transaction, () =>
      dibs.usernameAvailable(username, { externalId: account?.id ?? signUpHolder }),
    );
    if (refusal && (refusal.code === "RESERVED" || takenCodes.has(refusal.code)))
      throw createRefusalError(refusal, "INVALID_DISPLAY_USERNAME");
    checkedDisplayNames.add(displayName);
  }

  return {
    async beforeCreate(fields, transaction) {
      // The same person can retry at once, even if the hold of a failed attempt remains.
      signUpHolder ??= `sign-up:${hash("sha256", String(fields.email).toLowerCase(), "base64url")}`;
      await checkDisplayName(fields, transaction);
      const username = await toStoredValue(auth, "username", fields.username);
      if (!username || heldNames.has(username)) return;
      const selector = { field: "username", value: username } as const;
      await beginChange({ selector, username, holder: signUpHolder }, transaction);
      heldNames.add(username);
    },

    async beforeUpdate(account, fields, transaction) {
      await checkDisplayName(fields, transaction, account);
      const { username: value, ...otherFields } = fields;
      if (value === undefined) return fields;
      const username = await toStoredValue(auth, "username", value);
      const selector = { field: "id", value: account.id } as const;
      const isUnchanged = username !== "" && username === getStoredName(account);
      const hold = username && !isUnchanged && { username, holder: account.id };
      await beginChange({ selector, ...hold }, transaction, account);
      // An unchanged name has no hold, so writing it could undo a concurrent rename.
      return isUnchanged ? otherFields : fields;
    },

    async beforeDelete({ id, username }, transaction) {
      if (username) await beginChange({ selector: { field: "id", value: id } }, transaction);
    },

    async complete() {
      if (changes.length === 0) return;
      const completion = changes.reduceRight(
        (previous, change) => previous.then(() => change.complete()),
        Promise.resolve(),
      );
      auth.runInBackground(completion);
      await waitForSettlement(completion, completionWaitMs);
    },
  };
}

/**
 * Holds the requested name before the transaction opens and the address is looked up, so that a
 * refusal is the same for a registered address as for an unknown one.
 */
export function createSignUpGuard(context: GuardContext, body: AccountFields): WriteObserver {
  const guard = createWriteGuard(context);
  const { requireEmailVerification, autoSignIn } = context.auth.options.emailAndPassword!;
  const hidesAddresses = requireEmailVerification || autoSignIn === false;
  return {
    ...guard,
    beforeTransaction: () => guard.beforeCreate(body, undefined),
    beforeCreate: (fields, transaction) =>
      guard.beforeCreate(fields, transaction).catch((error: unknown) => {
        if (!hidesAddresses || !isAPIError(error)) throw error;
        // Only an unknown address gets here. Better Auth answers status 403 as it does a registered one.
        context.auth.logger.warn(
          `No account was created for a name that a hook set: ${error.message}`,
        );
        throw new APIError("FORBIDDEN", error.body);
      }),
  };
}
