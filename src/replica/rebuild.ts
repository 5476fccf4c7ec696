import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { CountingBloomFilter } from "../filter/index.ts";
import {
  applyChanges,
  type Backlog,
  type FilterState,
  type Replica,
  counterUnderflowReason,
} from "./replica.ts";
import { type SizingPlan, assertMemoryAvailable } from "./sizing.ts";
import type { Snapshot } from "./snapshot.ts";

export interface RebuildOptions {
  /** `liveState` is set if the live filter is valid. Returning its plan requests a comparison. */
  selectPlan(keyCount: number, liveState: FilterState | undefined): SizingPlan;
  save(snapshot: Snapshot): Promise<void>;
  signal: AbortSignal;
}

export interface RebuildResult {
  keys: number;
  countersTooLow: number;
  countersTooHigh: number;
}

/** The cursor became invalid during a rebuild. The rebuild can be retried. */
export class RebuildInterruptedError extends Error {}

const bytesPerComparison = 2 ** 19;

/**
 * Rebuilds the filter for start-up, invalidation, resizing and reconciliation: scan the table, apply
 * the backlog, save, compare and swap. No step blocks the event loop for more than about 1 ms.
 */
export async function rebuildFilter(
  replica: Replica,
  options: RebuildOptions,
): Promise<RebuildResult> {
  await using scanHandle = await replica.openScan();
  const { scan, backlog } = scanHandle;
  await using scanCleanup = new AsyncDisposableStack();
  scanCleanup.use(scan);

  async function yieldOrAbort(): Promise<void> {
    await yieldToEventLoop();
    options.signal.throwIfAborted();
    if (backlog.invalidationReason) throw new RebuildInterruptedError(backlog.invalidationReason);
  }

  const liveState = replica.validState;
  const plan = options.selectPlan(liveState?.filter.size ?? (await scan.estimateKeys()), liveState);
  const comparisonFilter = plan === liveState?.plan ? liveState.filter : undefined;
  assertMemoryAvailable(plan.counters / 2);
  const { counters, hashes } = plan;
  const filter = CountingBloomFilter.create({
    counters,
    hashes,
    ...(comparisonFilter && { seed: comparisonFilter.seed }),
  });
  using cleanupOnError = new DisposableStack();
  cleanupOnError.use(filter);

  for await (const keys of scan.batches()) {
    // Removals are deferred, since the scan may not have reached their keys yet.
    for (const added of [keys, ...backlog.added.splice(0)]) filter.addEach(added);
    await yieldOrAbort();
  }
  await scanCleanup.disposeAsync();
  const builtAtMs = Date.now();

  const applyPendingChanges = (): Snapshot => {
    applyBacklog(filter, backlog);
    return { filter, plan, builtAtMs, cursor: replica.cursor! };
  };
  await options.save(applyPendingChanges());

  const drift = { countersTooLow: 0, countersTooHigh: 0 };
  for (
    let start = 0;
    comparisonFilter && replica.validState && start < comparisonFilter.byteLength;
    start += bytesPerComparison
  ) {
    applyPendingChanges();
    const { tooLow, tooHigh } = comparisonFilter.compare(filter, start, start + bytesPerComparison);
    drift.countersTooLow += tooLow;
    drift.countersTooHigh += tooHigh;
    await yieldOrAbort();
  }

  await replica.withFeedLock(() => replica.install(applyPendingChanges()));
  cleanupOnError.move();
  return { keys: filter.size, ...drift };
}

function applyBacklog(filter: CountingBloomFilter, backlog: Backlog): void {
  if (backlog.invalidationReason) throw new RebuildInterruptedError(backlog.invalidationReason);
  if (!applyChanges(filter, backlog.added.splice(0).flat(), backlog.removed.splice(0).flat())) {
    throw new RebuildInterruptedError(counterUnderflowReason);
  }
}
