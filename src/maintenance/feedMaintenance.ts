import type { Log } from "../log.ts";
import type { FilterManager } from "../replica/filterManager.ts";
import type { PeriodicTaskScheduler } from "../concurrency/scheduler.ts";
import type { SharedSettings } from "../storage/sharedSettings.ts";
import type { ChangeFeed } from "../storage/keySource.ts";
import { enforceFeedRetention } from "./feedRetention.ts";
import { createReconciliationSchedule } from "./reconciliationSchedule.ts";

export interface FeedMaintenanceOptions {
  filterManager: FilterManager;
  feed: ChangeFeed;
  settings: SharedSettings;
  scheduler: PeriodicTaskScheduler;
  log: Log;
  reconcileIntervalMs: number;
  /** Runs at the start of each reconciliation. */
  beforeReconcile: () => Promise<void>;
}

const pollIntervalMs = 1_000;

/** Schedules reconciliation and feed pruning. Returns a function that reconciles immediately. */
export function scheduleFeedMaintenance(options: FeedMaintenanceOptions) {
  const { scheduler, reconcileIntervalMs } = options;
  const { reconcile, reconcileIfDue } = createReconciliationSchedule(options);
  const dueCheckIntervalMs = Math.min(pollIntervalMs, reconcileIntervalMs);
  scheduler.scheduleTask(dueCheckIntervalMs, "reconcile", reconcileIfDue);
  scheduler.scheduleTask(pollIntervalMs, "prune the feed", () => enforceFeedRetention(options));
  return reconcile;
}
