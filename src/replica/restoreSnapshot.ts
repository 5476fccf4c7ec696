import type { ChangeFeed } from "../storage/keySource.ts";
import { applyChanges, type Replica, counterUnderflowReason } from "./replica.ts";
import { loadSnapshot } from "./snapshot.ts";

/** No check waits for the replay, so its limit is higher than that of a live feed read. */
const maxReplayRows = 500_000;

/**
 * Loads the snapshot, replays the feed onto it and installs it.
 * Returns false if there is no snapshot. Throws if it is corrupt or its cursor is invalid.
 */
export async function restoreFromSnapshot(
  replica: Replica,
  feed: ChangeFeed,
  snapshotPath: string,
): Promise<boolean> {
  const snapshot = await loadSnapshot(snapshotPath);
  if (!snapshot) return false;
  using cleanupOnError = new DisposableStack();
  cleanupOnError.use(snapshot.filter);
  const feedResult = await feed.read(snapshot.cursor, maxReplayRows);
  if ("resyncReason" in feedResult) throw new Error(feedResult.resyncReason);
  if (!applyChanges(snapshot.filter, feedResult.added, feedResult.removed))
    throw new Error(counterUnderflowReason);
  await replica.withFeedLock(() => replica.install({ ...snapshot, cursor: feedResult.cursor }));
  cleanupOnError.move();
  return true;
}
