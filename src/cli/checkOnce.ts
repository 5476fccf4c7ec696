import { SetupError } from "../errors.ts";
import { selectSkeletonRule } from "../maintenance/skeletonLease.ts";
import { createPolicy, type PolicyOptions } from "../policy/policy.ts";
import { Replica } from "../replica/replica.ts";
import { assertDatabaseExists, type DatabaseOptions, openStore } from "../storage/open.ts";
import { requireAttachedSource } from "../storage/requireAttached.ts";
import { SharedSettings } from "../storage/sharedSettings.ts";
import { AvailabilityService, maxNamesPerCall } from "../registry/availabilityService.ts";
import { ClaimReader } from "../registry/claimReader.ts";
import { PolicyCache } from "../registry/policyCache.ts";
import { attachIncompatibleMessage, createPolicySelector } from "../registry/policySelector.ts";
import type { Availability } from "../registry/types.ts";

export type CheckOnceOptions = DatabaseOptions & PolicyOptions & { requireAttached: boolean };

/** Checks names as an instance with these options would, but with no filter, lease or write. */
export async function checkOnce(
  namespace: string,
  usernames: string[],
  options: CheckOnceOptions,
): Promise<Availability[]> {
  const configuredPolicy = createPolicy(options);
  await assertDatabaseExists(options);
  await using resources = new AsyncDisposableStack();
  const store = await openStore({ ...options, canMigrate: false });
  resources.defer(() => store.close());
  if (options.requireAttached) store.keySource = requireAttachedSource(store.keySource);

  const settings = new SharedSettings(store.settings, options.requireAttached);
  await settings.refresh();
  const policies = new PolicyCache(configuredPolicy, store.policies);
  const { canAttach, getPolicy } = createPolicySelector(policies, settings);
  if (settings.attached && !canAttach) throw new SetupError(attachIncompatibleMessage);
  const skeletonRule = selectSkeletonRule(settings, configuredPolicy.skeletonRule);
  policies.setSkeletonRule(skeletonRule);
  await policies.refresh(settings.values.policyVersion ?? "0");

  const outdatedError = new SetupError(
    "The stored keys or skeletons must be recomputed for these settings, which dibs check does not do. " +
      "Run dibs serve with the same settings until it is ready, then retry.",
  );
  const claimReader = new ClaimReader({
    store,
    settings,
    getSkeletonRule: () => skeletonRule,
    // The comparison of skeletonVersion below replaces the lease.
    isLeaseHeld: () => true,
    backfill: () => Promise.reject(outdatedError),
    onDrained() {},
  });
  // A replica with no filter sends every name to the database.
  const replica = new Replica(claimReader.feed, 0);
  const availability = new AvailabilityService(store, claimReader, replica, getPolicy);

  const { skeletonVersion } = settings.values;
  const results: Availability[] = [];
  for (let start = 0; start < usernames.length; start += maxNamesPerCall) {
    const batch = usernames.slice(start, start + maxNamesPerCall);
    const batchResults = await availability
      .checkUsernames(namespace, batch)
      .catch((error: Error) => {
        throw error.cause === outdatedError ? outdatedError : error;
      });
    results.push(...batchResults);
  }
  await settings.refresh();
  if (skeletonRule && settings.values.skeletonVersion !== skeletonVersion) throw outdatedError;
  return results;
}
