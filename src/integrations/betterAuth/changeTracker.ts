// A change has four steps: add a journal entry, hold the new name, write the account, and copy it to
// Dibs. The hold does not expire, so the name is never free in between, and the entry ensures that
// some instance either registers or releases it.
import { DibsError, getErrorMessage } from "../../errors.ts";
import type { Refusal } from "../../policy/refusal.ts";
import type { HoldUsernameResult } from "../../registry/types.ts";
import {
  copyAccount,
  findAccount,
  getStoredName,
  ignoreReadOnly,
  isSameName,
  type PluginContext,
} from "./accounts.ts";
import * as journal from "./journal.ts";
import type { JournalEntry, UsernameChange } from "./journal.ts";
import type { Transaction } from "./suspendableTransaction.ts";

export interface ActiveChange {
  /** Rejects if an incomplete change of the account makes this one unsafe. */
  assertNoConflict(): Promise<void>;
  /** Returns null if the name is now held. An attached Dibs only checks it. */
  holdName(): Promise<Refusal | null>;
  /** Call after the account's transaction, whether or not it committed. Never rejects. */
  complete(): Promise<void>;
}

export interface ChangeTracker {
  beginChange(change: UsernameChange, transaction: Transaction): Promise<ActiveChange>;
  /** Completes the changes that were interrupted on any instance. Never rejects. */
  recover(): Promise<void>;
  isRecoveryDue(): boolean;
}

const recoveryIntervalMs = 30_000;
/** For a hold that no committed entry may record. */
const expiringHold = { seconds: 3_600 };
const permanentHold = { untilReleased: true };

/** Dibs stores no hold on a name that it still has for the account, so the other change could free it. */
const reclaimsNameOf = (change: UsernameChange, other: UsernameChange): boolean =>
  change.username !== undefined && isSameName(change.username, other.previousUsername);

const isCaseOnly = (change: UsernameChange): boolean => reclaimsNameOf(change, change);

export function createChangeTracker(context: PluginContext): ChangeTracker {
  const { dibs } = context;
  const { adapter, logger } = context.auth;
  let recovery: Promise<void> | undefined;
  let recoveryTimer: NodeJS.Timeout | undefined;
  let recoveryDueAtMs = 0;

  /** Also renews a hold whose token was lost or replaced. */
  const acquireHold = ({ username, holder }: UsernameChange, duration: object) =>
    dibs.holdUsername({ username: username!, externalId: holder, ...duration });

  /** Returns false if a repeated request shares the hold and may yet write the account. */
  async function releaseHold(entry: JournalEntry, change: UsernameChange): Promise<boolean> {
    const listSharingEntries = async () =>
      (await journal.listRelatedEntries(adapter, entry)).filter(
        ({ value }) => value === entry.value,
      );
    const sharingEntries = await listSharingEntries();
    if (!sharingEntries.every(journal.isAbandoned)) {
      // Of two requests that fail together, at least one then sees that the other has ended.
      await journal.markAbandoned(adapter, entry);
      if (!(await listSharingEntries()).every(journal.isAbandoned)) return false;
    }
    if (change.holdToken && sharingEntries.length === 0) await dibs.releaseHold(change.holdToken);
    else {
      const { hold } = await acquireHold(change, { seconds: 1 });
      if (hold) await dibs.releaseHold(hold.token);
    }
    return true;
  }

  /** Copies the account, whether or not the change took effect. Returns false if it must be repeated. */
  async function applyChange(entry: JournalEntry, change: UsernameChange): Promise<boolean> {
    const { selector, username, holdToken } = change;
    const isNew = selector.field !== "id";
    const accountId = isNew ? (await findAccount(adapter, selector))?.id : selector.value;
    if (accountId !== undefined) {
      let copy = await copyAccount(context, accountId, {
        holdToken,
        assumedUser: isNew ? null : undefined,
      });
      if (copy.refusal?.code === "HELD" && copy.username === username) {
        const { hold } = await acquireHold(change, permanentHold);
        copy = await copyAccount(context, accountId, { holdToken: hold?.token });
      }
      if (copy.refusal?.code === "HELD") return false;
      if (copy.refusal)
        logger.error(`Dibs refused the username of account ${accountId}.`, copy.refusal);
      else if (copy.username === username) return true;
    }
    return username === undefined || releaseHold(entry, change);
  }

  /** An attached Dibs needs no copy. */
  const tryApplyChange = async (entry: JournalEntry, change: UsernameChange): Promise<boolean> =>
    (await applyChange(entry, change).catch(ignoreReadOnly)) ?? true;

  /** The account write stands, and recovery repeats whatever failed. */
  function logFailure(error: unknown): void {
    logger.error(`Could not update a username in Dibs: ${getErrorMessage(error)}`);
  }

  /** A timer exists only after a failure, so an unused instance can be garbage-collected. */
  function scheduleRecovery(): void {
    clearTimeout(recoveryTimer);
    recoveryTimer = setTimeout(recover, journal.abandonedAfterMs + 1_000).unref();
  }

  async function recoverEntries(): Promise<void> {
    for (const entry of await journal.listEntries(adapter)) {
      const change = journal.parseEntry(entry);
      const storedName = getStoredName(await findAccount(adapter, change.selector));
      if (storedName !== (change.username ?? null) && !journal.isAbandoned(entry)) continue;
      try {
        if (await tryApplyChange(entry, change)) await journal.removeEntry(adapter, entry);
        else scheduleRecovery();
      } catch (error) {
        scheduleRecovery();
        // Each remaining entry would wait for the same timeout.
        if ((error as DibsError).code === "UNAVAILABLE") throw error;
        logFailure(error);
      }
    }
  }

  function recover(): Promise<void> {
    recoveryDueAtMs = Date.now() + recoveryIntervalMs;
    return (recovery ??= recoverEntries()
      .catch(logFailure)
      .finally(() => (recovery = undefined)));
  }

  async function beginChange(
    change: UsernameChange,
    transaction: Transaction,
  ): Promise<ActiveChange> {
    const entry = await journal.addEntry(transaction ?? adapter, change);
    let holdCall: Promise<HoldUsernameResult | undefined> | undefined;

    /** Returns whether the entry is no longer needed. */
    async function completeChange(): Promise<boolean> {
      if (change.username === undefined) return tryApplyChange(entry, change);
      const [outcome] = await Promise.allSettled([holdCall]);
      if (outcome.status === "fulfilled") {
        const holdToken = outcome.value?.hold?.token;
        return holdToken === undefined || tryApplyChange(entry, { ...change, holdToken });
      }
      // The failed call may have stored the hold, or may yet: recovery must release it again.
      await tryApplyChange(entry, change);
      return false;
    }

    return {
      async assertNoConflict() {
        const entries = await journal.listRelatedEntries(transaction ?? adapter, entry);
        const others = entries.map(journal.parseEntry);
        if (others.some((other) => reclaimsNameOf(change, other) || isCaseOnly(other)))
          throw new DibsError(
            "UNAVAILABLE",
            `An earlier rename of account ${change.selector.value} is incomplete.`,
          );
      },
      async holdName() {
        holdCall = acquireHold(change, transaction ? expiringHold : permanentHold).catch(
          ignoreReadOnly,
        );
        const result = await holdCall;
        if (result) return result.refusal;
        if (isSameName(change.username!, change.previousUsername)) return null;
        return (await dibs.usernameAvailable(change.username!)).refusal;
      },
      async complete() {
        try {
          if (await completeChange()) return await journal.removeEntry(adapter, entry);
        } catch (error) {
          logFailure(error);
        }
        scheduleRecovery();
      },
    };
  }

  return { beginChange, recover, isRecoveryDue: () => Date.now() >= recoveryDueAtMs };
}
