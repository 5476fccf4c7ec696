import { Mutex } from "async-mutex";
import { DibsError, getCauseMessage } from "../errors.ts";
import { expectedFalsePositiveRate } from "../filter/index.ts";
import type { Log } from "../log.ts";
import { type PeriodicTaskScheduler } from "../concurrency/scheduler.ts";
import type { SharedSettings } from "../storage/sharedSettings.ts";
import type { Cursor, ChangeFeed } from "../storage/keySource.ts";
import { rebuildFilter, RebuildInterruptedError, type RebuildResult } from "./rebuild.ts";
import type { FilterState, Replica } from "./replica.ts";
import { restoreFromSnapshot } from "./restoreSnapshot.ts";
import {
  automaticSizeConfig,
  validateSizeConfig,
  computeSizingPlan,
  type SerializedSizeConfig,
  sizeSetting,
} from "./sizing.ts";
import { saveSnapshot, type Snapshot } from "./snapshot.ts";
import type { FilterSizeInput, FilterStatus, Reconciliation } from "./types.ts";

export interface FilterManagerDependencies {
  replica: Replica;
  feed: ChangeFeed;
  settings: SharedSettings;
  scheduler: PeriodicTaskScheduler;
  log: Log;
  snapshotPath: string;
  /** If false, only the change feed is maintained, since other instances may depend on it. */
  isFilterEnabled: boolean;
}

const pollIntervalMs = 50;
const maxRetryDelayMs = 5_000;
const sizeConfigChangedReason = "the size configuration changed";

/** Drives the replica: restores it at start-up, polls the feed, and rebuilds the filter as needed. */
export class FilterManager {
  readonly #dependencies: FilterManagerDependencies;
  readonly #mutex = new Mutex();
  #isRebuildScheduled = false;
  #failureCount = 0;
  #retryAtMs = 0;
  #pendingReconciliation: Promise<Reconciliation> | undefined;
  #lastReconciliation: Reconciliation | null = null;

  constructor(dependencies: FilterManagerDependencies) {
    this.#dependencies = dependencies;
    const { replica, scheduler, isFilterEnabled } = dependencies;
    if (!isFilterEnabled) return;
    void this.#mutex.runExclusive(() => this.#restoreSnapshot());
    this.#scheduleRebuildIfNeeded();
    scheduler.scheduleTask(pollIntervalMs, "read the feed", () => {
      this.#scheduleRebuildIfNeeded();
      return replica.pollFeedIfIdle();
    });
  }

  /** True until the first build succeeds or fails. Meanwhile checks query the database. */
  get isInitializing(): boolean {
    return (
      this.#dependencies.isFilterEnabled &&
      !this.#dependencies.replica.currentState &&
      this.#failureCount === 0
    );
  }

  /** The end of this process's last reconciliation, or else of the scan that built its filter. */
  get verifiedAtMs(): number | undefined {
    return (
      this.#lastReconciliation?.finishedAt.getTime() ??
      this.#dependencies.replica.currentState?.builtAtMs
    );
  }

  /** Returns a recent cursor, even when the filter is off. */
  async getFeedCursor(): Promise<Cursor> {
    const { replica, feed } = this.#dependencies;
    return (
      replica.cursor ??
      this.#mutex.runExclusive(async () => {
        await this.#repairFeed();
        await using scan = await feed.scan(undefined, 0);
        return scan.cursor;
      })
    );
  }

  async getStatus(): Promise<FilterStatus | null> {
    const { replica } = this.#dependencies;
    // A failed read is reported as `inUse: false`.
    await replica.syncFromFeed().catch(() => {});
    if (!replica.currentState) return null;
    const { filter, plan } = replica.currentState;
    return {
      inUse: replica.inUse,
      keys: filter.size,
      capacity: plan.capacity,
      counters: filter.counters,
      hashes: filter.hashes,
      bytes: filter.byteLength,
      saturatedCounters: filter.saturatedCounters,
      fill: filter.fill,
      targetFalsePositiveRate: plan.targetFalsePositiveRate,
      expectedFalsePositiveRate: expectedFalsePositiveRate(plan, filter.size),
      lastReconciliation: this.#lastReconciliation,
    };
  }

  /** Concurrent calls share one run, which includes `beforeRebuild`. */
  reconcile(beforeRebuild: () => Promise<void>): Promise<Reconciliation> {
    const { isFilterEnabled, log } = this.#dependencies;
    const runReconciliation = async (): Promise<Reconciliation> => {
      const startedAt = performance.now();
      await beforeRebuild();
      const rebuildResult = await this.#mutex.runExclusive(() =>
        isFilterEnabled ? this.#rebuildFilter() : this.#inspectFeed(),
      );
      const report = {
        finishedAt: new Date(),
        milliseconds: performance.now() - startedAt,
        ...rebuildResult,
      };
      log[rebuildResult.countersTooLow > 0 ? "warn" : "info"](report, "reconciled");
      return (this.#lastReconciliation = report);
    };
    return (this.#pendingReconciliation ??= runReconciliation().finally(
      () => (this.#pendingReconciliation = undefined),
    ));
  }

  async reconfigure(input: FilterSizeInput): Promise<FilterStatus> {
    const { replica, settings, isFilterEnabled } = this.#dependencies;
    if (!isFilterEnabled)
      throw new DibsError("BAD_USER_INPUT", "The filter is off on this instance.");
    await this.#mutex.runExclusive(async () => {
      const { size = 0, byteLength = 0 } = replica.currentState?.filter ?? {};
      await settings.write(sizeSetting, validateSizeConfig(input, size, byteLength));
      await this.#rebuildFilter(sizeConfigChangedReason);
    });
    return (await this.getStatus())!;
  }

  /** Saves a snapshot. Stop the scheduler first, which aborts a rebuild in progress. */
  close(): Promise<void> {
    const { replica } = this.#dependencies;
    return this.#mutex.runExclusive(async () => {
      await replica.syncFromFeed().catch(() => {});
      await replica.withFeedLock(async () => {
        const { validState, cursor } = replica;
        if (validState) await this.#saveSnapshot({ ...validState, cursor: cursor! });
      });
    });
  }

  get #sizeConfig(): SerializedSizeConfig {
    return this.#dependencies.settings.values[sizeSetting] ?? automaticSizeConfig;
  }

  #getResizeReason({ filter, plan }: FilterState): string | undefined {
    if (plan.sizeConfig !== this.#sizeConfig) return sizeConfigChangedReason;
    return filter.size > (plan.resizeThreshold ?? Infinity)
      ? "the key count exceeds the resize threshold"
      : undefined;
  }

  /** Retries a failed rebuild with exponential backoff. */
  #scheduleRebuildIfNeeded(): void {
    const { replica, log, scheduler } = this.#dependencies;
    const getRebuildReason = (): string | undefined =>
      replica.invalidationReason ?? this.#getResizeReason(replica.currentState!);
    if (this.#isRebuildScheduled || !getRebuildReason() || performance.now() < this.#retryAtMs)
      return;
    this.#isRebuildScheduled = true;
    void this.#mutex.runExclusive(async () => {
      try {
        const reason = getRebuildReason();
        if (reason) await this.#rebuildFilter(reason);
        this.#failureCount = 0;
      } catch (error) {
        if (this.#failureCount === 0 && !scheduler.signal.aborted) {
          log.warn({ reason: getCauseMessage(error) }, "could not rebuild the filter; retrying");
        }
        this.#retryAtMs =
          performance.now() + Math.min(maxRetryDelayMs, 100 * 2 ** this.#failureCount++);
      } finally {
        this.#isRebuildScheduled = false;
      }
    });
  }

  /** Without `reason` this is a reconciliation, which keeps the plan so as to compare counters. */
  async #rebuildFilter(reason?: string, remainingAttempts = 3): Promise<RebuildResult> {
    const { replica, log, scheduler } = this.#dependencies;
    try {
      scheduler.signal.throwIfAborted();
      await this.#repairFeed();
      const result = await rebuildFilter(replica, {
        selectPlan: (keyCount, liveState) =>
          liveState && !reason ? liveState.plan : computeSizingPlan(this.#sizeConfig, keyCount),
        save: (snapshot) => this.#saveSnapshot(snapshot),
        signal: scheduler.signal,
      });
      if (reason) log.info({ reason, keys: result.keys }, "built the filter");
      return result;
    } catch (error) {
      if (error instanceof RebuildInterruptedError && remainingAttempts > 1)
        return this.#rebuildFilter(reason, remainingAttempts - 1);
      if (error instanceof DibsError) throw error;
      const message = "The filter could not be rebuilt. See the server log for the cause.";
      throw new DibsError("UNAVAILABLE", message, { cause: error });
    }
  }

  async #inspectFeed(): Promise<RebuildResult> {
    await this.#repairFeed();
    await using scan = await this.#dependencies.feed.scan(undefined, 0);
    const keys = await scan.estimateKeys();
    return { keys, countersTooLow: 0, countersTooHigh: 0 };
  }

  async #repairFeed(): Promise<void> {
    if (await this.#dependencies.feed.repair())
      this.#dependencies.log.warn({}, "repaired the feed");
  }

  /** A snapshot is only a cache: after any error, the filter is rebuilt. */
  async #restoreSnapshot(): Promise<void> {
    const { replica, feed, log, snapshotPath } = this.#dependencies;
    try {
      if (await restoreFromSnapshot(replica, feed, snapshotPath))
        log.info({}, "loaded the snapshot");
    } catch (error) {
      log.warn({ reason: getCauseMessage(error) }, "discarded the snapshot");
    }
  }

  async #saveSnapshot(snapshot: Snapshot): Promise<void> {
    await saveSnapshot(this.#dependencies.snapshotPath, snapshot).catch((error) => {
      this.#dependencies.log.warn({ reason: getCauseMessage(error) }, "could not save the filter");
    });
  }
}
