// A change has four steps: add a journal entry, hold the new name, write the account, and copy it to
// Dibs. The hold does not expire, so the name is never free in between, and the entry ensures that
// some instance either registers or releases it.
import type { DBTransactionAdapter } from "better-auth";
import { type DibsError, getErrorMessage } from "../../errors.ts";
import type { Refusal } from "../../policy/refusal.ts";
import type { HoldUsernameResult } from "../../registry/types.ts";
import {
  copyAccount,
  findAccount,
  getStoredName,
  ignoreReadOnly,
  type PluginContext,
} from "./accounts.ts";
import {
  addEntry,
  type JournalEntry,
  listEntries,
  removeEntry,
  type UsernameChange,
} from "./journal.ts";

export interface ActiveChange {
  /** Returns undefined while Dibs is attached, and so cannot hold the name. */
  holdName(): Promise<Refusal | null | undefined>;
  /** Call after the account's transaction, whether or not it committed. Never rejects. */
  complete(): Promise<void>;
}

export interface ChangeTracker {
  beginChange(
    change: UsernameChange,
    transaction: DBTransactionAdapter | undefined,
  ): Promise<ActiveChange>;
  /** Completes the changes that were interrupted on any instance. Never rejects. */
  recover(): Promise<void>;
  isRecoveryDue(): boolean;
}

const recoveryIntervalMs = 30_000;
/** A younger entry may belong to a request that is still running. */
const abandonedAfterMs = 60_000;

const isAbandoned = (entry: JournalEntry) => Date.now() - +entry.createdAt > abandonedAfterMs;

export function createChangeTracker(context: PluginContext): ChangeTracker {
  const { dibs } = context;
  const { adapter, logger } = context.auth;
  let recovery: Promise<void> | undefined;
  let recoveryTimer: NodeJS.Timeout | undefined;
  let recoveryDueAtMs = 0;

  /** Without `untilReleased`, this only obtains a token for a release. */
  const holdName = ({ username, holder }: UsernameChange, untilReleased: boolean) =>
    dibs.holdUsername({ username: username!, externalId: holder, untilReleased, seconds: 1 });

  /** Copies the account, whether or not the change took effect. Returns false if it must be repeated. */
  async function applyChange(
    change: UsernameChange,
    entries: JournalEntry[],
    holdToken: string | undefined,
  ): Promise<boolean> {
    const { selector, username } = change;
    const isNew = selector.field !== "id";
    const accountId = isNew ? (await findAccount(adapter, selector))?.id : selector.value;
    if (accountId !== undefined) {
      let copy = await copyAccount(context, accountId, {
        holdToken,
        assumedUser: isNew ? null : undefined,
      });
      if (copy.refusal?.code === "HELD" && copy.username === username) {
        // The token was lost, or a repeated request replaced it.
        holdToken = (await holdName(change, true)).hold?.token;
        copy = await copyAccount(context, accountId, { holdToken });
      }
      if (copy.refusal?.code === "HELD") return false;
      if (copy.refusal)
        logger.error(`Dibs refused the username of account ${accountId}.`, copy.refusal);
      else if (copy.username === username) return true;
    }
    if (username === undefined) return true;

    // A repeated request shares the hold, and may yet write the account.
    const isOwnEntry = ({ id }: JournalEntry) => entries.some((entry) => entry.id === id);
    const equalEntries = await listEntries(adapter, change);
    if (!equalEntries.every((entry) => isOwnEntry(entry) || isAbandoned(entry))) return false;
    holdToken ??= (await holdName(change, false)).hold?.token;
    if (holdToken) await dibs.releaseHold(holdToken);
    return true;
  }

  /** The account write stands, and recovery repeats whatever failed. */
  function logFailure(error: unknown): void {
    logger.error(`Could not update a username in Dibs: ${getErrorMessage(error)}`);
  }

  /** A timer exists only after a failure, so an unused instance can be garbage-collected. */
  function scheduleRecovery(): void {
    clearTimeout(recoveryTimer);
    recoveryTimer = setTimeout(recover, abandonedAfterMs + 1_000).unref();
  }

  async function recoverEntries(): Promise<void> {
    const entries = await listEntries(adapter);
    for (const entry of entries) {
      const change: UsernameChange & { holdToken?: string } = JSON.parse(entry.value);
      const storedName = getStoredName(await findAccount(adapter, change.selector));
      if (storedName !== (change.username ?? null) && !isAbandoned(entry)) continue;
      try {
        const isComplete = await applyChange(change, [entry], change.holdToken).catch(
          ignoreReadOnly,
        );
        if (isComplete !== false) await removeEntry(adapter, entry);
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
    transaction: DBTransactionAdapter | undefined,
  ): Promise<ActiveChange> {
    // The transaction's entry commits with the account, and the other survives a rollback. That one
    // is not awaited here, because it may need the transaction's connection.
    const outerEntry = transaction && addEntry(adapter, change).catch(logFailure);
    const entry = await addEntry(transaction ?? adapter, change);
    let holdCall: Promise<HoldUsernameResult | undefined> | undefined;

    async function completeChange(): Promise<boolean> {
      const entries = [entry, await outerEntry].filter((added) => added !== undefined);
      // A call that failed may have stored the hold, or may yet: recovery must release it again.
      const result = await holdCall?.catch(() => null);
      const isVoid = change.username !== undefined && result !== null && !result?.hold;
      const isComplete =
        isVoid ||
        (await applyChange(change, entries, result?.hold?.token).catch(ignoreReadOnly)) !== false;
      if (!isComplete || result === null) return false;
      for (const added of entries) await removeEntry(adapter, added);
      return true;
    }

    return {
      async holdName() {
        holdCall = holdName(change, true).catch(ignoreReadOnly);
        return (await holdCall)?.refusal;
      },
      async complete() {
        if (!(await completeChange().catch(logFailure))) scheduleRecovery();
      },
    };
  }

  return { beginChange, recover, isRecoveryDue: () => Date.now() >= recoveryDueAtMs };
}
