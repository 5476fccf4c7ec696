import { DibsError } from "../errors.ts";
import type { Policy } from "../policy/policy.ts";
import type { SharedSettings } from "../storage/sharedSettings.ts";
import type { PolicyCache } from "./policyCache.ts";

export const attachIncompatibleMessage =
  "An attached table cannot be served with DIBS_LOOKALIKES=refuse (the default under " +
  "DIBS_ALPHABET=unicode), DIBS_IGNORED_CHARACTERS or DIBS_COOLDOWN_SECONDS. Set " +
  "DIBS_LOOKALIKES=allow and unset the others, or run " +
  "dibs detach --use-claims and unset DIBS_REQUIRE_ATTACHED.";

/** Selects a namespace's policy, provided that the current source can honour the settings. */
export function createPolicySelector(policies: PolicyCache, settings: SharedSettings) {
  const canAttach = policies.configuredPolicy.skeletonRule === null;
  return {
    canAttach,
    getPolicy: (namespace: string): Policy => {
      if (canAttach || !settings.attached) return policies.getPolicy(namespace);
      throw new DibsError("UNAVAILABLE", attachIncompatibleMessage);
    },
  };
}
