import { randomUUID } from "node:crypto";
import { confusableRule, parseSkeletonRule, type SkeletonRule } from "../policy/skeletonRule.ts";
import {
  isLeaseName,
  type LookalikeLeaseName,
  lookalikeLeasePrefix,
  type Settings,
  skeletonLeasePrefix,
} from "../storage/settingsRepository.ts";
import type { SharedSettings } from "../storage/sharedSettings.ts";

// All stored skeletons must have one rule. A process therefore writes or recomputes skeletons only
// while it holds a lease on its rule, and leases on different rules exclude each other. An instance
// whose settings specify the rule upgrades its lease to a binding one, which the others then follow.

const leaseDurationMs = 20_000;
const renewalIntervalMs = 5_000;
/** Shorter than the lease, so that a write in flight ends before the lease does. */
const localValidityMs = 15_000;

function listLeases({ values, now }: Settings) {
  return Object.keys(values)
    .filter(isLeaseName)
    .map((name) => ({
      name,
      ruleVersion: name.split(":")[2] ?? confusableRule.version,
      isBinding: name.startsWith(lookalikeLeasePrefix),
      isLive: values[name]! > now,
    }));
}

/** Returns the rule of a live binding lease, or else `configuredRule`. */
export function selectSkeletonRule(
  settings: Settings,
  configuredRule: SkeletonRule | null,
): SkeletonRule | null {
  const lease = listLeases(settings).find(({ isLive, isBinding }) => isLive && isBinding);
  return lease && lease.ruleVersion !== configuredRule?.version
    ? parseSkeletonRule(lease.ruleVersion)
    : configuredRule;
}

export function createSkeletonLease(settings: SharedSettings) {
  const id = randomUUID();
  let leaseName: LookalikeLeaseName | undefined;
  let heldVersion: string | undefined;
  let validUntilMs = 0;

  const isHeld = (rule: SkeletonRule): boolean =>
    rule.version === heldVersion && performance.now() < validUntilMs;

  const hasConflict = (rule: SkeletonRule): boolean =>
    listLeases(settings).some(
      (lease) => lease.isLive && lease.name !== leaseName && lease.ruleVersion !== rule.version,
    );

  async function release(): Promise<void> {
    heldVersion = undefined;
    if (leaseName) await settings.write(leaseName, null);
    leaseName = undefined;
  }

  /** Acquires or renews the lease, unless another rule has one. Call it after a refresh of `settings`. */
  async function hold(rule: SkeletonRule, isBinding = false): Promise<void> {
    const prefix = isBinding ? lookalikeLeasePrefix : skeletonLeasePrefix;
    const name: LookalikeLeaseName = `${prefix}${id}:${rule.version}`;
    const wasHeld = isHeld(rule);
    const remainingMs = (settings.values[name] ?? 0) - settings.now;
    if (wasHeld && remainingMs > leaseDurationMs - renewalIntervalMs) return;
    if (!wasHeld && hasConflict(rule)) return release();

    const startedAtMs = performance.now();
    const obsoleteLeases = listLeases(settings).filter(
      (lease) => lease.name !== name && (!lease.isLive || lease.name === leaseName),
    );
    await settings.write((leaseName = name), settings.now + leaseDurationMs);
    for (const lease of obsoleteLeases) await settings.write(lease.name, null);
    // Of two processes that acquire concurrently, at least one sees the other's lease here.
    if (!wasHeld && hasConflict(rule)) return release();
    heldVersion = rule.version;
    validUntilMs = startedAtMs + localValidityMs;
  }

  return { isHeld, hold, release };
}
