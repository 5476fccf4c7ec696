import type { Reconciliation } from "../replica/types.ts";
import { getCauseMessage } from "../errors.ts";
import type { FeedMaintenanceOptions } from "./feedMaintenance.ts";

const maxRetryDelayMs = 60_000;

/**
 * A reconciliation is due `intervalMs` after the database's last one, so that restarts do not
 * postpone it, or after this instance's last one, since every instance has its own filter.
 */
export function createReconciliationSchedule(options: FeedMaintenanceOptions) {
  const { filterManager, settings, log, reconcileIntervalMs: intervalMs } = options;
  const createdAtMs = Date.now();
  let retryAtMs = 0;

  async function startInterval(lastReport: Reconciliation | null): Promise<void> {
    await settings.refresh();
    await settings.write("reconciliation", { intervalStartMs: settings.now, lastReport });
  }

  async function reconcile(): Promise<Reconciliation> {
    const report = await filterManager.reconcile(options.beforeReconcile);
    await startInterval(report).catch((error: unknown) => {
      log.warn({ reason: getCauseMessage(error) }, "could not record the reconciliation");
    });
    return report;
  }

  async function reconcileIfDue(): Promise<void> {
    const record = settings.values.reconciliation;
    const agesMs = [
      Date.now() - (filterManager.verifiedAtMs ?? createdAtMs),
      record ? settings.now - record.intervalStartMs : 0,
    ];
    // An age is negative after the clock is set back.
    const isDue = agesMs.some((ageMs) => Math.abs(ageMs) >= intervalMs);
    if (isDue && performance.now() >= retryAtMs) {
      // A failure must not cause a full table scan on every call.
      retryAtMs = performance.now() + Math.min(intervalMs, maxRetryDelayMs);
      await reconcile();
    } else if (!record) {
      await startInterval(null);
    }
  }

  return { reconcile, reconcileIfDue };
}
