import type { Policy, ValidationResult } from "../policy/policy.ts";
import { type Refusal, refusals } from "../policy/refusal.ts";
import type { Claim } from "../storage/claim.ts";
import type { ClaimQueryResult } from "../storage/claimRepository.ts";
import { ClaimIndex, getClaimState, type IndexedClaim, isSameSpelling } from "./claims.ts";

/** The credentials that exempt a caller from their own user, hold or cooldown. */
export interface Claimant {
  id?: number | null;
  externalId?: string | null;
  tokenHash?: string | null;
}

export interface RequestedName extends ValidationResult {
  /** Set if the name is stored even beside a look-alike. */
  allowedDuplicate?: "skeleton";
}

/** The claims that have the name's key, then those with its skeleton. Includes expired claims. */
export function findConflictingClaims(claims: ClaimIndex, name: RequestedName): Claim[] {
  const skeleton = name.allowedDuplicate ? null : name.skeleton;
  const lookalikes = claims.getAll("skeleton", skeleton).filter(({ key }) => key !== name.key);
  return [...claims.getAll("key", name.key), ...lookalikes];
}

/** The rule for checks and writes. Returns null if `claimant` may replace every conflicting claim. */
export function getRefusal(
  claims: ClaimIndex,
  name: RequestedName,
  claimant: Claimant,
): Refusal | null {
  for (const claim of findConflictingClaims(claims, name)) {
    const refusal = getRefusalForClaim(claim, claimant, claims.now);
    if (refusal) return claim.key === name.key ? refusal : refusals.lookalike;
  }
  return null;
}

/** The rule for an account, whose `user` is undefined until it has a name. Includes the policy's refusal. */
export function getAccountRefusal(
  claims: ClaimIndex,
  name: RequestedName,
  policy: Policy,
  { user, ...claimant }: Claimant & { user: Claim | undefined },
): Refusal | null {
  if (!user) return name.refusal ?? getRefusal(claims, name, claimant);
  if (user.username === name.username) return null;
  if (name.refusal && !isCaseOnlyChange(user, name, policy)) return name.refusal;
  if (keepsClaim(claims, name, policy, user)) return null;
  return getRefusal(claims, name, { ...claimant, id: user.id, externalId: user.externalId });
}

/** True if only the letter case changes, and the policy refuses both spellings for one reason. */
function isCaseOnlyChange({ username }: Claim, name: ValidationResult, policy: Policy): boolean {
  return (
    username.toLowerCase() === name.username.toLowerCase() &&
    policy.validateUsername(username).refusal === name.refusal
  );
}

/** Claims that already share the user's key or skeleton do not prevent a change of case. */
export function keepsClaim(
  claims: ClaimIndex,
  { username, key, skeleton }: ValidationResult,
  policy: Policy,
  user: Claim,
): boolean {
  const keepsSkeleton =
    skeleton === null || skeleton === policy.skeletonRule?.computeSkeleton(user.username, user.key);
  const hasDuplicateSpelling = claims
    .getAll("key", key)
    .some((claim) => claim.id !== user.id && isSameSpelling(claim.username, username));
  return key === user.key && keepsSkeleton && !hasDuplicateSpelling;
}

function getRefusalForClaim(claim: Claim, claimant: Claimant, now: number): Refusal | null {
  const { id, externalId, tokenHash } = claimant;
  const isOwner = externalId && claim.ownerExternalId === externalId;
  switch (getClaimState(claim, now)) {
    case "user":
      return claim.id === id ? null : refusals.taken;
    case "hold":
      return isOwner || (tokenHash && claim.tokenHash === tokenHash) ? null : refusals.held;
    case "cooldown":
      return isOwner || (id && claim.ownerId === id) ? null : refusals.coolingDown;
    case "expired":
      return null;
  }
}

/**
 * The rule for imported rows with one key. An earlier key function or direct SQL can have stored
 * both straße and STRASSE, but never two ASCII usernames.
 */
export function canShareKey(firstUsername: string, secondUsername: string): boolean {
  return firstUsername !== secondUsername && /\P{ASCII}/u.test(firstUsername + secondUsername);
}

/** Separates the claims that an import must respect from those that it must delete first. */
export function partitionByExpiry({ claims, now }: ClaimQueryResult) {
  const liveClaims = new ClaimIndex<IndexedClaim>({ claims: [], now });
  const expiredById = new Map<number, Claim>();
  for (const claim of claims) {
    if (getClaimState(claim, now) === "expired") expiredById.set(claim.id, claim);
    else liveClaims.add(claim);
  }
  return { liveClaims, expiredClaims: [...expiredById.values()] };
}
