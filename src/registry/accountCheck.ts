import type { Policy } from "../policy/policy.ts";
import { createClaimSelector } from "../storage/claimSelector.ts";
import type { SharedSettings } from "../storage/sharedSettings.ts";
import type { AvailabilityService } from "./availabilityService.ts";
import type { ClaimReader } from "./claimReader.ts";
import { hashToken } from "./claims.ts";
import { getAccountRefusal } from "./conflictRules.ts";
import type { Availability, CheckOptions } from "./types.ts";
import { toLookupKey, validateExternalId } from "./validation.ts";

/** Returns a check that applies the rule of `setUsername` and `holdUsername` for an account. */
export function createAccountCheck(
  availability: AvailabilityService,
  claimReader: ClaimReader,
  settings: SharedSettings,
  getPolicy: (namespace: string) => Policy,
) {
  return async (
    namespace: string,
    username: string,
    { externalId, holdToken }: CheckOptions,
  ): Promise<Availability> => {
    const owner = validateExternalId(externalId);
    const result = (await availability.checkUsernames(namespace, [username], holdToken))[0]!;
    if (result.available || !owner || settings.attached || toLookupKey(username) === null)
      return result;

    const policy = getPolicy(namespace);
    const name = policy.withSkeleton(policy.validateUsername(username));
    const values = { namespace, key: name.key, skeleton: name.skeleton, externalId: owner };
    const allClaims = await claimReader.findClaims(createClaimSelector([values]));
    // The refusal may be from a table that was attached since the settings were read.
    if (allClaims.isEmpty) return result;
    const claims = allClaims.selectNamespace(namespace);
    const refusal = getAccountRefusal(claims, name, policy, {
      user: claims.findUser({ externalId: owner }),
      externalId: owner,
      tokenHash: hashToken(holdToken),
    });
    return refusal === result.refusal
      ? result
      : { ...result, available: refusal === null, refusal, answeredBy: "DATABASE" };
  };
}
