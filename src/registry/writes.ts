import { randomBytes } from "node:crypto";
import type { Policy, ValidationResult } from "../policy/policy.ts";
import { refusals } from "../policy/refusal.ts";
import type { Claim } from "../storage/claim.ts";
import {
  type ClaimIndex,
  getClaimState,
  hashToken,
  isSameSpelling,
  toUser,
  type UserFilter,
} from "./claims.ts";
import { findConflictingClaims, getRefusal } from "./conflictRules.ts";
import type { PlannedClaim, WritePlan, Write } from "./groupCommit.ts";
import type { HoldUsernameResult, RegisterUserResult, UserResult } from "./types.ts";

// The caller has validated `name` against the policy, except where the write can rename.

export function createRegisterWrite(
  namespace: string,
  name: ValidationResult,
  externalId: string | null,
  tokenHash: string | null,
): Write<RegisterUserResult> {
  const { username, key, skeleton } = name;
  const claimant = { externalId, tokenHash };
  return {
    readSet: { namespace, key, skeleton, externalId },
    isInsert: true,
    planWrite(claims) {
      const existingUser = claims.getBy("externalId", externalId);
      if (existingUser?.key === key)
        return planNoChange({ user: toUser(existingUser), created: false, refusal: null });
      const refusal = existingUser ? refusals.externalIdInUse : getRefusal(claims, name, claimant);
      if (refusal) return planNoChange({ user: null, created: false, refusal });
      return {
        ...replaceConflictingClaims(claims, name, {
          namespace,
          username,
          key,
          skeleton,
          externalId,
        }),
        getResult(getInserted) {
          const { id, createdAt } = getInserted(namespace, key);
          const user = toUser({ id, username, externalId, createdAt, namespace });
          return { user, created: true, refusal: null };
        },
      };
    },
  };
}

export function createDeleteWrite(
  namespace: string,
  userFilter: UserFilter,
  cooldownMs: number,
): Write<UserResult> {
  return {
    readSet: { namespace, ...userFilter },
    planWrite(claims) {
      const user = claims.findUser(userFilter);
      // straße and STRASSE can share a key, and a retry for one must not delete the other.
      if (!user || !isSameSpelling(user.username, userFilter.username ?? user.username))
        return planNoChange(userNotFoundResult);
      return {
        remove: [user],
        add: cooldownMs > 0 ? [createCooldownClaim(user, claims.now + cooldownMs)] : [],
        getResult: () => ({ user: toUser(user), refusal: null }),
      };
    },
  };
}

export function createRenameWrite(
  namespace: string,
  userFilter: UserFilter,
  targetName: ValidationResult,
  policy: Policy,
  tokenHash: string | null,
  cooldownMs: number,
): Write<UserResult> {
  const name = policy.withSkeleton(targetName);
  const { username, key } = name;
  return {
    readSet: { namespace, key, skeleton: name.skeleton, ...userFilter },
    planWrite(claims) {
      const user = claims.findUser(userFilter);
      if (name.refusal && !(user && isCaseOnlyChange(user, name, policy)))
        return planNoChange({ user: null, refusal: name.refusal });
      if (!user) return planNoChange(userNotFoundResult);
      // Claims that already share the user's key or skeleton do not prevent a change of case.
      const keepsKey = key === user.key;
      const keepsSkeleton =
        name.skeleton === null ||
        name.skeleton === policy.skeletonRule?.computeSkeleton(user.username, user.key);
      const renamedUser = { ...user, username, key, skeleton: name.skeleton };
      const getResult = () => ({ user: toUser(renamedUser), refusal: null });
      const hasDuplicateSpelling = claims
        .getAll("key", key)
        .some((claim) => claim.id !== user.id && isSameSpelling(claim.username, username));
      if (keepsKey && keepsSkeleton && !hasDuplicateSpelling) {
        return { remove: [user], add: [{ ...renamedUser, mayShare: "key" }], getResult };
      }

      const claimant = { id: user.id, externalId: user.externalId, tokenHash };
      const refusal = getRefusal(claims, name, claimant);
      if (refusal) return planNoChange({ user: null, refusal });
      const changeSet = replaceConflictingClaims(claims, name, renamedUser);
      if (!changeSet.remove.some((claim) => claim.id === user.id)) changeSet.remove.push(user);
      if (cooldownMs > 0 && !keepsKey)
        changeSet.add.push(createCooldownClaim(user, claims.now + cooldownMs));
      return { ...changeSet, getResult };
    },
  };
}

/** A rename if `externalId` has a user, else a registration. */
export function createSetUsernameWrite(
  namespace: string,
  externalId: string,
  name: ValidationResult,
  policy: Policy,
  tokenHash: string | null,
  cooldownMs: number,
): Write<RegisterUserResult> {
  const register = createRegisterWrite(namespace, name, externalId, tokenHash);
  const rename = createRenameWrite(namespace, { externalId }, name, policy, tokenHash, cooldownMs);
  return {
    readSet: rename.readSet,
    ...(!name.refusal && { isInsert: true }),
    planWrite(claims) {
      const user = claims.findUser({ externalId });
      if (user?.username === name.username)
        return planNoChange({ user: toUser(user), created: false, refusal: null });
      if (!user && !name.refusal) return register.planWrite(claims);
      const plan = rename.planWrite(claims);
      return {
        ...plan,
        getResult: (getInserted) => ({ ...plan.getResult(getInserted), created: false }),
      };
    },
  };
}

/** True if only the letter case changes, and the policy refuses both spellings for one reason. */
function isCaseOnlyChange({ username }: Claim, name: ValidationResult, policy: Policy): boolean {
  return (
    username.toLowerCase() === name.username.toLowerCase() &&
    policy.validateUsername(username).refusal === name.refusal
  );
}

export function createHoldWrite(
  namespace: string,
  name: ValidationResult,
  seconds: number,
  externalId: string | null,
): Write<HoldUsernameResult> {
  const { username, key, skeleton } = name;
  const token = randomBytes(24).toString("base64url");
  const tokenHash = hashToken(token);
  return {
    readSet: { namespace, key, skeleton },
    planWrite(claims) {
      const refusal = getRefusal(claims, name, { externalId });
      if (refusal) return planNoChange({ hold: null, refusal });
      const heldUntil = claims.now + seconds * 1000;
      const cooldown = claims
        .getAll("key", key)
        .map((claim) => getActiveCooldown(claims, claim))
        .find((claim) => claim !== undefined);
      const ownerFields = { ownerExternalId: externalId, ...cooldown, mayShare: undefined };
      return {
        ...replaceConflictingClaims(claims, name, {
          ...ownerFields,
          namespace,
          username,
          key,
          skeleton,
          heldUntil,
          tokenHash,
        }),
        getResult: () => ({
          hold: { username, token, expiresAt: new Date(heldUntil) },
          refusal: null,
        }),
      };
    },
  };
}

export function createReleaseWrite(tokenHash: string | null): Write<boolean> {
  return {
    // The token identifies the hold, whatever its namespace.
    readSet: { namespace: "", tokenHash },
    readsAllNamespaces: true,
    planWrite(claims) {
      const claim = claims.getBy("tokenHash", tokenHash);
      if (!claim || getClaimState(claim, claims.now) !== "hold") return planNoChange(false);
      const cooldown = getActiveCooldown(claims, claim);
      return { remove: [claim], add: cooldown ? [cooldown] : [], getResult: () => true };
    },
  };
}

/** Also removes an expired claim, so that the name is no longer stored. */
export function createReleaseUsernameWrite(namespace: string, key: string): Write<boolean> {
  return {
    readSet: { namespace, key },
    planWrite(claims) {
      const getState = (claim: Claim) => getClaimState(claim, claims.now);
      const remove = claims.getAll("key", key).filter((claim) => getState(claim) !== "user");
      return { remove, getResult: () => remove.some((claim) => getState(claim) !== "expired") };
    },
  };
}

export const userNotFoundResult: UserResult = Object.freeze({
  user: null,
  refusal: refusals.notFound,
});

function planNoChange<Result>(result: Result): WritePlan<Result> {
  return { getResult: () => result };
}

/** The cooldowns of conflicting look-alikes are inserted again, after `claim`. */
function replaceConflictingClaims(
  claims: ClaimIndex,
  name: ValidationResult,
  claim: PlannedClaim,
): { remove: Claim[]; add: PlannedClaim[] } {
  const conflictingClaims = findConflictingClaims(claims, name);
  const cooldowns = conflictingClaims
    .filter(({ key }) => key !== name.key)
    .flatMap((lookalike) => getActiveCooldown(claims, lookalike) ?? []);
  return { remove: conflictingClaims, add: [claim, ...cooldowns] };
}

function createCooldownClaim(user: Claim, coolingUntil: number): PlannedClaim {
  return toCooldown({ ...user, coolingUntil, ownerId: user.id, ownerExternalId: user.externalId });
}

/** The claim's unexpired cooldown, without any overlapping hold. */
function getActiveCooldown({ now }: ClaimIndex, claim: Claim): PlannedClaim | undefined {
  return claim.coolingUntil && claim.coolingUntil > now ? toCooldown(claim) : undefined;
}

function toCooldown(claim: Claim): PlannedClaim {
  const { namespace, username, key, skeleton, coolingUntil, ownerId, ownerExternalId } = claim;
  return {
    namespace,
    username,
    key,
    skeleton,
    coolingUntil,
    ownerId,
    ownerExternalId,
    mayShare: "key",
  };
}
