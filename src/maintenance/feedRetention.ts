import type { FeedMaintenanceOptions } from "./feedMaintenance.ts";

const minRetentionMs = 3_600_000;
const checkpointsPerRetentionPeriod = 12;

/**
 * Prunes the changes older than `retentionMs`, so a more recent cursor or snapshot stays valid.
 * Change rows have no commit time, so cursors are stored periodically and pruned up to when they
 * expire. Instances may overwrite each other's list: losing a checkpoint only delays pruning.
 */
export async function enforceFeedRetention(options: FeedMaintenanceOptions): Promise<void> {
  const { feed, settings, filterManager, reconcileIntervalMs } = options;
  const { signal } = options.scheduler;
  // After a crash, an instance's snapshot is as old as its last reconciliation.
  const retentionMs = Math.max(minRetentionMs, reconcileIntervalMs);
  const { now, values } = settings;
  const stored = values.feedCheckpoints ?? [];
  // Checkpoints from the future remain after the clock is set back.
  const checkpoints = stored.filter(({ recordedAtMs }) => recordedAtMs <= now);
  const lastRecordedAtMs = checkpoints.at(-1)?.recordedAtMs ?? -Infinity;
  if (now - lastRecordedAtMs < retentionMs / checkpointsPerRetentionPeriod) return;

  const expiredIndex = checkpoints.findLastIndex(
    ({ recordedAtMs }) => now - recordedAtMs >= retentionMs,
  );
  if (expiredIndex >= 0) await feed.prune(checkpoints[expiredIndex]!.cursor, signal);
  // The expired checkpoint stays stored, so the next process finishes the pruning.
  if (signal.aborted) return;

  const cursor = await filterManager.getFeedCursor();
  await settings.refresh();
  const retained = [...checkpoints.slice(expiredIndex + 1), { cursor, recordedAtMs: settings.now }];
  await settings.write("feedCheckpoints", retained);
}
