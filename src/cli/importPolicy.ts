import { SetupError } from "../errors.ts";
import { backfillClaims } from "../maintenance/backfill.ts";
import { createSkeletonLease, selectSkeletonRule } from "../maintenance/skeletonLease.ts";
import type { Policy } from "../policy/policy.ts";
import type { SkeletonRule } from "../policy/skeletonRule.ts";
import { PolicyCache } from "../registry/policyCache.ts";
import { SharedSettings } from "../storage/sharedSettings.ts";
import type { Store } from "../storage/store.ts";

const leaseCheckIntervalMs = 1_000;

/** Loads the stored policies, under the skeleton rule that the running instances use. */
export async function loadPolicies(
  configuredPolicy: Policy,
  target: Pick<Store, "policies" | "settings">,
  notify: (message: string) => void,
): Promise<PolicyCache> {
  const policies = new PolicyCache(configuredPolicy, target.policies);
  const rule = selectSkeletonRule(await target.settings.read(), configuredPolicy.skeletonRule);
  if (rule !== configuredPolicy.skeletonRule) {
    policies.setSkeletonRule(rule);
    notify("A running instance refuses look-alikes, so its rule applies to the imported names.");
  }
  await policies.refresh();
  return policies;
}

/** Holds a lease on `rule` until `resources` are disposed, and aborts the import if it is lost. */
export async function prepareSkeletons(
  store: Store,
  rule: SkeletonRule,
  resources: AsyncDisposableStack,
  abortController: AbortController,
): Promise<void> {
  const settings = new SharedSettings(store.settings);
  const lease = createSkeletonLease(settings);
  async function holdLease(): Promise<void> {
    await settings.refresh();
    await lease.hold(rule);
    if (lease.isHeld(rule)) return;
    throw new SetupError(
      "Another process uses other values of DIBS_LOOKALIKES and DIBS_IGNORED_CHARACTERS. Use the same values, or retry when it has ended.",
    );
  }
  let renewal = holdLease();
  const timer = setInterval(() => {
    renewal = renewal.then(holdLease).catch((error: unknown) => abortController.abort(error));
  }, leaseCheckIntervalMs);
  resources.defer(async () => {
    clearInterval(timer);
    // If this write fails, the lease expires.
    await renewal.then(lease.release).catch(() => {});
  });
  await renewal;
  // Spares the next server a table scan, during which it would be unavailable.
  await backfillClaims(store, rule, abortController.signal);
}
