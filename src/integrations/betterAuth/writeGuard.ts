// Decides which account writes need a hold or a check, and refuses those whose name is unavailable.
import { hash } from "node:crypto";
import { APIError, isAPIError } from "better-auth/api";
import { DibsError } from "../../errors.ts";
import type { Refusal } from "../../policy/refusal.ts";
import {
  type Account,
  getStoredName,
  ignoreReadOnly,
  isSameName,
  type PluginContext,
} from "./accounts.ts";
import { type AccountFields, runWithoutTransaction, type WriteObserver } from "./accountWrites.ts";
import type { ActiveChange, ChangeTracker } from "./changeTracker.ts";
import type { UsernameChange } from "./journal.ts";
import type { Suspend, Transaction } from "./suspendableTransaction.ts";
import { waitAtMost, waitOrDetach } from "./timeouts.ts";
import {
  createRefusalError,
  takenCodes,
  throwUnavailable,
  toStoredValue,
} from "./usernameRules.ts";

export interface GuardContext extends PluginContext {
  tracker: ChangeTracker;
}

/** The hold protects the name, so a response waits no longer than this for the copy. */
const completionWaitMs = 2_000;
/** For a transaction that cannot be suspended, and whose connection other requests need. */
const transactionTimeoutMs = 1_000;

export function createWriteGuard({ dibs, auth, tracker }: GuardContext): WriteObserver {
  const changes: ActiveChange[] = [];
  /** A name is seen twice if a sign-up requests it, or if its transaction restarts. */
  const acceptedChanges = new Set<string>();
  const checkedDisplayNames = new Set<string>();
  let signUpHolder: string | undefined;

  async function waitForDibs(
    call: Promise<Refusal | null>,
    transaction: Transaction,
  ): Promise<Refusal | null> {
    try {
      const refusal = await (transaction ? waitAtMost(call, transactionTimeoutMs) : call);
      if (refusal !== undefined) return refusal;
      throw new DibsError("UNAVAILABLE", `Dibs did not respond within ${transactionTimeoutMs} ms.`);
    } catch (error) {
      return throwUnavailable(auth, error);
    }
  }

  async function beginChange(change: UsernameChange, suspend: Suspend): Promise<void> {
    if (acceptedChanges.has(JSON.stringify(change))) return;
    await suspend(async (transaction) => {
      const activeChange = await tracker.beginChange(change, transaction);
      changes.push(activeChange);
      if (change.previousUsername !== undefined)
        await activeChange
          .assertNoConflict()
          .catch((error: unknown) => throwUnavailable(auth, error));
      const refusal =
        change.username !== undefined && (await waitForDibs(activeChange.holdName(), transaction));
      if (refusal) throw createRefusalError(refusal);
      acceptedChanges.add(JSON.stringify(change));
    });
  }

  /** A display name may be any text, except a name that is reserved or is someone else's. */
  async function checkDisplayName(
    fields: AccountFields,
    suspend: Suspend,
    account?: Account,
  ): Promise<void> {
    const displayName = await toStoredValue(auth, "displayUsername", fields.displayUsername);
    if (!displayName || checkedDisplayNames.has(displayName)) return;
    // A refusal of the format would hide that the name is reserved or taken.
    const visibleText = displayName
      .normalize("NFKC")
      .replaceAll(/\p{Default_Ignorable_Code_Point}/gu, "");
    const username = (await toStoredValue(auth, "username", visibleText))?.toLowerCase() ?? "";
    const newUsername = await toStoredValue(auth, "username", fields.username);
    const ownNames = [newUsername, account?.username, account?.displayUsername];
    if (ownNames.some((name) => isSameName(username, name) || isSameName(displayName, name)))
      return;
    await suspend(async (transaction) => {
      const check = dibs.usernameAvailable(username, { externalId: account?.id ?? signUpHolder });
      const refusal = await waitForDibs(
        check.then((result) => result.refusal),
        transaction,
      );
      if (refusal && (refusal.code === "RESERVED" || takenCodes.has(refusal.code)))
        throw createRefusalError(refusal, "INVALID_DISPLAY_USERNAME");
      checkedDisplayNames.add(displayName);
    });
  }

  async function completeChanges(): Promise<void> {
    // Newest first, because a later hold can replace an earlier one.
    for (const change of changes.toReversed()) await change.complete();
  }

  return {
    async beforeCreate(fields, suspend) {
      // The same person can retry at once, even if the hold of a failed attempt remains.
      signUpHolder ??= `sign-up:${hash("sha256", String(fields.email).toLowerCase(), "base64url")}`;
      await checkDisplayName(fields, suspend);
      const username = await toStoredValue(auth, "username", fields.username);
      if (username === null) return;
      const change: UsernameChange = {
        selector: { field: "username", value: username },
        username,
        holder: signUpHolder,
      };
      await beginChange(change, suspend);
    },

    async beforeUpdate(account, fields, suspend) {
      await checkDisplayName(fields, suspend, account);
      const { username: value, ...otherFields } = fields;
      if (value === undefined) return fields;
      const username = await toStoredValue(auth, "username", value);
      const previousUsername = getStoredName(account);
      const isUnchanged = username === previousUsername;
      const change: UsernameChange = {
        selector: { field: "id", value: account.id },
        ...(!isUnchanged && { previousUsername }),
        ...(!isUnchanged && username !== null && { username, holder: account.id }),
      };
      await beginChange(change, suspend);
      // An unchanged name has no hold, so writing it could undo a concurrent rename.
      return isUnchanged ? otherFields : fields;
    },

    async beforeDelete({ id, username }, suspend) {
      const change: UsernameChange = { selector: { field: "id", value: id } };
      if (username) await beginChange(change, suspend);
    },

    async complete() {
      if (changes.length > 0) await waitOrDetach(auth, completeChanges(), completionWaitMs);
    },
  };
}

const isRefusalError = (error: unknown): error is APIError =>
  isAPIError(error) && error.statusCode === 400;

/**
 * Holds the requested name before the transaction opens and the address is looked up, so that a
 * failure is the same for a registered address as for an unknown one.
 */
export function createSignUpGuard(context: GuardContext, body: AccountFields): WriteObserver {
  const { dibs, auth } = context;
  const guard = createWriteGuard(context);
  const holdRequestedName = () => guard.beforeCreate(body, runWithoutTransaction);
  const { requireEmailVerification, autoSignIn } = auth.options.emailAndPassword!;
  if (!requireEmailVerification && autoSignIn !== false) {
    // The response reveals the address anyway, so only the name that is written is refused.
    const beforeTransaction = () =>
      holdRequestedName().catch((error: unknown) => {
        if (!isRefusalError(error)) throw error;
      });
    return { ...guard, beforeTransaction };
  }
  return {
    ...guard,
    async beforeTransaction() {
      await holdRequestedName();
      if (body.username || !auth.options.databaseHooks?.user?.create?.before) return;
      // The hook may set a name, so an outage must fail the sign-up of a registered address too.
      await dibs
        .user({ externalId: "sign-up" })
        .catch(ignoreReadOnly)
        .catch((error: unknown) => throwUnavailable(auth, error));
    },
    beforeCreate: (fields, suspend) =>
      guard.beforeCreate(fields, suspend).catch((error: unknown) => {
        if (!isRefusalError(error)) throw error;
        // Only an unknown address gets here. Better Auth answers status 403 as it does a registered one.
        auth.logger.warn(`No account was created for a name that a hook set: ${error.message}`);
        throw new APIError("FORBIDDEN", error.body);
      }),
  };
}
