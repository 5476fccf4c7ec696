import { Mutex } from "async-mutex";
import type { Log } from "../log.ts";
import type { SkeletonRule } from "../policy/skeletonRule.ts";
import type { SharedSettings } from "../storage/sharedSettings.ts";
import type { Store } from "../storage/store.ts";
import { backfillClaims } from "./backfill.ts";
import { createSkeletonLease, selectSkeletonRule } from "./skeletonLease.ts";

/** Keeps an instance's skeleton rule equal to that of the other instances on the database. */
export function createSkeletonRuleCoordinator(
  configuredRule: SkeletonRule | null,
  settings: SharedSettings,
  log: Log,
  onChange: (rule: SkeletonRule | null) => void,
) {
  const lease = createSkeletonLease(settings);
  const mutex = new Mutex();
  let rule = configuredRule;
  let hasBackfilled = false;

  function setRule(newRule: SkeletonRule | null): void {
    onChange((rule = newRule));
    hasBackfilled = false;
    if (rule === configuredRule) {
      log.warn({}, "no other instance requires a look-alike rule, so this one's settings apply");
    } else {
      const { mapsConfusables, ignoredCharacters } = rule!;
      log.warn(
        { lookalikes: mapsConfusables ? "refuse" : "allow", ignoredCharacters },
        "another instance refuses look-alikes by a rule that overrides DIBS_LOOKALIKES and DIBS_IGNORED_CHARACTERS",
      );
    }
  }

  async function synchronize(): Promise<void> {
    const selectedRule = selectSkeletonRule(settings, configuredRule);
    const isChanged = selectedRule?.version !== rule?.version;
    // The lease on the old rule is kept until the next call, for the operations in flight.
    if (isChanged && rule && lease.isHeld(rule)) return setRule(selectedRule);
    const isBinding = hasBackfilled && !isChanged && selectedRule === configuredRule;
    await (selectedRule ? lease.hold(selectedRule, isBinding) : lease.release());
    if (isChanged) setRule(selectedRule);
  }

  /** False while this instance must not use stored skeletons of `usedRule`. */
  const isLeaseHeld = (usedRule: SkeletonRule | null): boolean =>
    usedRule === null || (usedRule === rule && lease.isHeld(usedRule));

  /** Makes the lease binding. Before the backfill, that would make the other instances unavailable. */
  const recordBackfill = (backfilledRule: SkeletonRule | null): Promise<void> =>
    mutex.runExclusive(async () => {
      if (hasBackfilled || !rule || backfilledRule !== rule) return;
      hasBackfilled = true;
      if (rule === configuredRule) await lease.hold(rule, true);
    });

  async function runBackfill(
    store: Store,
    usedRule: SkeletonRule | null,
    signal: AbortSignal,
  ): Promise<void> {
    if (!isLeaseHeld(usedRule)) {
      throw new Error("Waiting for other processes to stop using another look-alike rule.");
    }
    const stopSignal = {
      get aborted() {
        return signal.aborted || !isLeaseHeld(usedRule);
      },
    };
    await backfillClaims(store, usedRule, stopSignal);
    if (!stopSignal.aborted) await recordBackfill(usedRule);
  }

  return {
    getRule: (): SkeletonRule | null => rule,
    isLeaseHeld,
    /** True until a backfill under the current rule has been recorded. */
    needsBackfill: (): boolean => rule !== null && !hasBackfilled,
    /** Call after each periodic refresh of `settings`. */
    synchronize: (): Promise<void> => mutex.runExclusive(synchronize),
    recordBackfill,
    runBackfill,
    // If this write fails, the lease expires.
    release: (): Promise<void> => mutex.runExclusive(lease.release).catch(() => {}),
  };
}
