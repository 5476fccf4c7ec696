import type { Policy } from "../policy/policy.ts";
import { createClaimSelector } from "../storage/claimSelector.ts";
import type { SharedSettings } from "../storage/sharedSettings.ts";
import type { AvailabilityService } from "./availabilityService.ts";
import type { ClaimReader } from "./claimReader.ts";
import { hashToken } from "./claims.ts";
import type { Availability, CheckOptions } from "./types.ts";
import { toLookupKey, validateExternalId } from "./validation.ts";
import { createSetUsernameWrite } from "./writes.ts";

/** Returns a check that plans `setUsername` without committing it, so that the two always agree. */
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
    const name = policy.validateUsername(username);
    const write = createSetUsernameWrite(namespace, owner, name, policy, hashToken(holdToken), 0);
    const claims = await claimReader.findClaims(createClaimSelector([write.readSet]));
    // The refusal may be from a table that was attached since the settings were read.
    if (claims.isEmpty) return result;
    const plan = write.planWrite(claims.selectNamespace(namespace));
    // A plan that adds no claim never calls `getInserted`.
    const refusal = plan.add ? null : plan.getResult(undefined as never).refusal;
    return refusal === result.refusal
      ? result
      : { ...result, available: refusal === null, refusal, answeredBy: "DATABASE" };
  };
}
