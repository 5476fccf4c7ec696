import type { PeriodicTaskScheduler } from "../concurrency/scheduler.ts";
import { getCauseMessage, SetupError } from "../errors.ts";
import type { Log } from "../log.ts";
import { ClaimReader } from "../registry/claimReader.ts";
import type { PolicyCache } from "../registry/policyCache.ts";
import {
  attachIncompatibleMessage,
  type createPolicySelector,
} from "../registry/policySelector.ts";
import type { Replica } from "../replica/replica.ts";
import { unknownHints } from "../storage/settingsRepository.ts";
import type { SharedSettings } from "../storage/sharedSettings.ts";
import type { Store } from "../storage/store.ts";
import { deleteExpiredClaims } from "./expiry.ts";
import { createSkeletonRuleCoordinator } from "./skeletonRuleCoordinator.ts";

const taskIntervalMs = 1_000;

interface ClaimMaintenanceDependencies {
  store: Store;
  settings: SharedSettings;
  scheduler: PeriodicTaskScheduler;
  log: Log;
  policies: PolicyCache;
  policySelector: ReturnType<typeof createPolicySelector>;
  cooldownMs: number;
  /** Called when no row needs a backfill any more. */
  onDrained: () => void;
}

/** Keeps the shared settings, the policies, the skeleton rule and the stored keys and skeletons current. */
export function createClaimMaintenance(dependencies: ClaimMaintenanceDependencies) {
  const { store, settings, scheduler, log, policies, policySelector, cooldownMs, onDrained } =
    dependencies;
  const skeletons = createSkeletonRuleCoordinator(
    policies.configuredPolicy.skeletonRule,
    settings,
    log,
    (rule) => policies.setSkeletonRule(rule),
  );
  const claimReader = new ClaimReader({
    store,
    settings,
    getSkeletonRule: skeletons.getRule,
    isLeaseHeld: skeletons.isLeaseHeld,
    backfill: (rule) => skeletons.runBackfill(store, rule, scheduler.signal),
    onDrained,
  });
  const expireClaims = () => deleteExpiredClaims(store.claims, settings.now, scheduler.signal);

  return {
    claimReader,
    releaseLease: skeletons.release,

    /** Reads the state that checks depend on. Closes the store and throws if that fails. */
    async initialize(): Promise<void> {
      try {
        await policies.refresh();
        await settings.refresh();
        if (settings.attached && (!policySelector.canAttach || cooldownMs > 0)) {
          throw new SetupError(attachIncompatibleMessage);
        }
        await skeletons.synchronize();
        await claimReader.refresh();
        if (claimReader.isReady) await skeletons.recordBackfill(skeletons.getRule());
      } catch (error) {
        await skeletons.release();
        await store.close();
        if (error instanceof SetupError) throw error;
        throw new SetupError(`Cannot use the database: ${getCauseMessage(error)}`);
      }
    },

    /** One poll tells the other tasks, and the replica, whether they need to query the database. */
    scheduleTasks(replica: Replica): void {
      let hints = unknownHints;
      scheduler.scheduleTask(taskIntervalMs, "read the shared settings", async () => {
        const { cursor } = replica;
        hints = await settings.poll(cursor, skeletons.getRule() !== null);
        replica.recordPoll(cursor, hints.equivalentCursor);
        await skeletons.synchronize();
        await policies.refresh(settings.values.policyVersion);
      });
      const backfill = () => claimReader.backfill();
      const needsBackfill = () =>
        hints.mayHavePendingRows ||
        claimReader.mayHavePendingRows ||
        !claimReader.isReady ||
        skeletons.needsBackfill();
      scheduler.scheduleTask(
        taskIntervalMs,
        "delete expired claims",
        () => hints.mayHaveExpiredClaims && expireClaims(),
      );
      scheduler.scheduleTask(
        taskIntervalMs,
        "recompute keys and skeletons",
        () => needsBackfill() && backfill(),
      );
      // The periodic task retries and logs a failure.
      if (claimReader.mayHavePendingRows) backfill().catch(() => {});
    },

    async expireAndBackfill(): Promise<void> {
      await settings.refresh();
      await expireClaims();
      await claimReader.backfill();
    },

    /** True if no backfill is pending, the database responds, and the policy supports the source. */
    async canServeChecks(): Promise<boolean> {
      if (!claimReader.isReady) return false;
      return store.keySource.findClaimedKeys([]).then(
        ({ isAttached }) => policySelector.canAttach || !(isAttached || settings.attached),
        () => false,
      );
    },
  };
}
