import { randomBytes } from "node:crypto";
import type { Policy } from "../policy/policy.ts";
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
import {
  findConflictingClaims,
  getAccountRefusal,
  getRefusal,
  keepsClaim,
  type RequestedName,
} from "./conflictRules.ts";
import type { PlannedClaim, WritePlan, Write } from "./groupCommit.ts";
import type { HoldUsernameResult, RegisterUserResult, UserResult } from "./types.ts";
import { toLookupKey } from "./validation.ts";

/** The policy may have refused `name`, which is still accepted if it is the account's own. */
export interface NameRequest {
  namespace: string;
  name: RequestedName;
  policy: Policy;
}

export interface RenameRequest extends NameRequest {
  tokenHash: string | null;
  /** Trimmed. Empty expects no user, and null any name. */
  expectedUsername: string | null;
  cooldownMs: number;
}

/** The expiry time of a hold that lasts until it is released. */
const maxTimeMs = Date.UTC(9999, 11, 31);

/** The policy must have accepted `name`. */
export function createRegisterWrite(
  namespace: string,
  name: RequestedName,
  externalId: string | null,
  tokenHash: string | null,
): Write<RegisterUserResult> {
  const { username, key, skeleton, allowedDuplicate } = name;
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
          allowedDuplicate,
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
  userFilter: UserFilter,
  request: RenameRequest,
): Write<UserResult> {
  const { namespace, name, policy, tokenHash, cooldownMs } = request;
  const { username, key, skeleton, allowedDuplicate } = name;
  return {
    readSet: { namespace, key, skeleton, ...userFilter },
    planWrite(claims) {
      const user = claims.findUser(userFilter);
      if (!user) return planNoChange({ user: null, refusal: name.refusal ?? refusals.notFound });
      const refusal = hasExpectedName(user, request)
        ? getAccountRefusal(claims, name, policy, { user, tokenHash })
        : refusals.usernameChanged;
      if (refusal) return planNoChange({ user: null, refusal });

      const renamedUser = { ...user, username, key, skeleton, allowedDuplicate };
      const getResult = () => ({ user: toUser(renamedUser), refusal: null });
      if (user.username === username) return { getResult };
      if (keepsClaim(claims, name, policy, user)) {
        return { remove: [user], add: [{ ...renamedUser, allowedDuplicate: "key" }], getResult };
      }
      const changeSet = replaceConflictingClaims(claims, name, renamedUser);
      if (!changeSet.remove.some((claim) => claim.id === user.id)) changeSet.remove.push(user);
      if (cooldownMs > 0 && key !== user.key)
        changeSet.add.push(createCooldownClaim(user, claims.now + cooldownMs));
      return { ...changeSet, getResult };
    },
  };
}

function hasExpectedName(user: Claim, { name, expectedUsername }: RenameRequest): boolean {
  if (expectedUsername === null) return true;
  if ([expectedUsername, name.username].includes(user.username.trim())) return true;
  // Only the exact spelling can show whether a change of case is outdated.
  return name.key !== user.key && toLookupKey(expectedUsername) === user.key;
}

/** A rename if `externalId` has a user, else a registration. */
export function createSetUsernameWrite(
  externalId: string,
  request: RenameRequest,
): Write<RegisterUserResult> {
  const { namespace, name, tokenHash, expectedUsername } = request;
  const register = createRegisterWrite(namespace, name, externalId, tokenHash);
  const rename = createRenameWrite({ externalId }, request);
  const registerRefusal = expectedUsername ? refusals.usernameChanged : name.refusal;
  return {
    readSet: rename.readSet,
    ...(!registerRefusal && { isInsert: true }),
    planWrite(claims) {
      if (!claims.findUser({ externalId })) {
        return registerRefusal
          ? planNoChange({ user: null, created: false, refusal: registerRefusal })
          : register.planWrite(claims);
      }
      const plan = rename.planWrite(claims);
      return {
        ...plan,
        getResult: (getInserted) => ({ ...plan.getResult(getInserted), created: false }),
      };
    },
  };
}

/** `seconds` may be infinite. */
export function createHoldWrite(
  externalId: string | null,
  seconds: number,
  { namespace, name, policy }: NameRequest,
): Write<HoldUsernameResult> {
  const { username, key, skeleton } = name;
  const token = randomBytes(24).toString("base64url");
  const tokenHash = hashToken(token);
  return {
    readSet: { namespace, key, skeleton, externalId },
    planWrite(claims) {
      const user = externalId === null ? undefined : claims.findUser({ externalId });
      const sameKeyClaims = claims.getAll("key", key);
      // Otherwise a change of the policy would leave a hold whose token was lost in place.
      const isRenewal = sameKeyClaims.some(
        (claim) =>
          externalId !== null &&
          claim.ownerExternalId === externalId &&
          getClaimState(claim, claims.now) === "hold",
      );
      const requestedName = isRenewal ? { ...name, refusal: null } : name;
      const refusal = getAccountRefusal(claims, requestedName, policy, { user, externalId });
      if (refusal) return planNoChange({ hold: null, refusal });

      const heldUntil = Math.min(claims.now + seconds * 1000, maxTimeMs);
      const result = { hold: { username, token, expiresAt: new Date(heldUntil) }, refusal: null };
      if (user?.key === key) return planNoChange(result);
      const cooldown = sameKeyClaims
        .map((claim) => getActiveCooldown(claims, claim))
        .find((claim) => claim !== undefined);
      const { remove, add } = replaceConflictingClaims(claims, name, {
        ownerExternalId: externalId,
        ...cooldown,
        namespace,
        username,
        key,
        skeleton,
        // The account's user stays beside a hold on its look-alike.
        allowedDuplicate: skeleton !== null && user?.skeleton === skeleton ? "skeleton" : undefined,
        heldUntil,
        tokenHash,
      });
      return { remove: remove.filter((claim) => claim !== user), add, getResult: () => result };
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
  name: RequestedName,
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
    allowedDuplicate: "key",
  };
}
