import { getErrorMessage } from "../errors.ts";
import type { Policy, ValidationResult } from "../policy/policy.ts";
import type { Claim } from "../storage/claim.ts";
import type { ClaimQueryResult, ClaimRepository, NewUser } from "../storage/claimRepository.ts";
import { createClaimSelector } from "../storage/claimSelector.ts";
import { WriteConflictError } from "../storage/errors.ts";
import type { SettingsRepository } from "../storage/settingsRepository.ts";
import { type ClaimIndex, getClaimState, type IndexedClaim } from "./claims.ts";
import { canShareKey, partitionByExpiry } from "./conflictRules.ts";
import { retryWithBisection } from "./retryWithBisection.ts";

/** A row's line number and unparsed fields, for the report of rejected rows. */
interface RowSource {
  line: number;
  /** Null is an empty field, and undefined an absent one. */
  rawFields: Record<string, string | null | undefined>;
}

/** A row whose values are storable. It has not been checked for conflicts. */
export interface ValidRow extends RowSource, Omit<NewUser, "key" | "skeleton"> {
  namespace: string;
}

export interface RejectedRow extends RowSource {
  reason: string;
}

export type ImportRow = ValidRow | RejectedRow;

export interface ImportCounts {
  imported: number;
  /** The imported users whose registration would be refused. */
  offPolicy: number;
  existing: number;
  /** The existing users that had no externalId, and now have their row's. */
  externalIdsAdded: number;
  rejected: number;
}

export interface BatchOutcome extends Omit<ImportCounts, "rejected"> {
  rejected: RejectedRow[];
}

export interface ImportTarget {
  claims: Pick<ClaimRepository, "findClaims" | "commit" | "insertUsers" | "addExternalIds">;
  settings: SettingsRepository;
}

export interface ImportOptions {
  target: ImportTarget;
  getPolicy: (namespace: string) => Policy;
  /** For a target whose `insertUsers` detects fewer conflicts than its `findClaims`. */
  alwaysCheckConflictsFirst?: boolean;
  /** Called in order, after each batch is committed. */
  onBatch: (outcome: BatchOutcome) => Promise<void>;
}

interface Candidate {
  row: ValidRow;
  name: ValidationResult;
}

interface ImportPlan extends BatchOutcome {
  users: NewUser[];
  /** Stored users, each with the externalId to add. `externalIdsAdded` does not count them. */
  updatedUsers: Claim[];
}

export function createEmptyOutcome(): BatchOutcome {
  return { imported: 0, offPolicy: 0, existing: 0, externalIdsAdded: 0, rejected: [] };
}

/** Inserts one batch at a time, so the first spelling takes precedence, while it reads the next. */
export async function importRows(
  batches: AsyncIterable<ImportRow[]>,
  { target, getPolicy, alwaysCheckConflictsFirst = false, onBatch }: ImportOptions,
): Promise<void> {
  // Most batches have no conflict, but one that follows a conflict probably has one too.
  let checkConflictsFirst = alwaysCheckConflictsFirst;

  async function importBatch(batch: Candidate[], rejected: RejectedRow[]): Promise<void> {
    const outcome: BatchOutcome = { ...createEmptyOutcome(), rejected };
    await retryWithBisection(
      batch,
      async (candidates) => {
        const isOptimistic = !checkConflictsFirst;
        checkConflictsFirst = true;
        const plan = isOptimistic
          ? planOptimistically(candidates)
          : await resolveConflicts(target, candidates);
        if (plan.updatedUsers.length > 0) {
          // Counted at once, because a retry finds that these users have their ids.
          const updatedCount = await target.claims.addExternalIds(plan.updatedUsers);
          outcome.externalIdsAdded += updatedCount;
          if (updatedCount < plan.updatedUsers.length) throw new WriteConflictError();
        }
        if (plan.users.length > 0) await target.claims.insertUsers(plan.users);
        outcome.imported += plan.imported;
        outcome.offPolicy += plan.offPolicy;
        outcome.existing += plan.existing;
        outcome.externalIdsAdded += plan.externalIdsAdded;
        for (const row of plan.rejected) rejected.push(row);
      },
      ({ row }, error) => {
        const cause = getErrorMessage(error) || "it conflicts with another row";
        rejected.push(rejectRow(row, `The database refused it: ${cause}`));
      },
    );
    checkConflictsFirst = alwaysCheckConflictsFirst || outcome.imported < batch.length;
    rejected.sort((first, second) => first.line - second.line);
    await onBatch(outcome);
  }

  let pendingImport = Promise.resolve();
  try {
    for await (const rows of batches) {
      const candidates: Candidate[] = [];
      const rejected: RejectedRow[] = [];
      for (const row of rows) {
        if ("reason" in row) {
          rejected.push(row);
          continue;
        }
        const policy = getPolicy(row.namespace);
        candidates.push({ row, name: policy.withSkeleton(policy.validateUsername(row.username)) });
      }
      await pendingImport;
      pendingImport = importBatch(candidates, rejected);
      // The next `await pendingImport` throws its error.
      pendingImport.catch(() => {});
    }
  } finally {
    await pendingImport;
  }
}

function planOptimistically(candidates: readonly Candidate[]): ImportPlan {
  const plan = createEmptyPlan();
  for (const candidate of candidates) addUser(plan, candidate, undefined);
  return plan;
}

/** Deletes the expired claims that conflict with `candidates`, and plans around the live ones. */
async function resolveConflicts(
  target: ImportTarget,
  candidates: readonly Candidate[],
): Promise<ImportPlan> {
  const { liveClaims, expiredClaims } = partitionByExpiry(await findConflicts(target, candidates));
  if (expiredClaims.length > 0) await target.claims.commit({ remove: expiredClaims, add: [] });
  const plan = createEmptyPlan();
  for (const candidate of candidates) planCandidate(plan, candidate, liveClaims);
  return plan;
}

function findConflicts(
  target: ImportTarget,
  candidates: readonly Candidate[],
): Promise<ClaimQueryResult> {
  const values = candidates.map(
    ({ name: { key, skeleton }, row: { namespace, externalId, id } }) => ({
      namespace,
      key,
      skeleton,
      externalId,
      id,
    }),
  );
  return target.claims.findClaims(createClaimSelector(values));
}

/** Adds an accepted user to `claims`, so that later rows of the batch conflict with it. */
function planCandidate(
  plan: ImportPlan,
  candidate: Candidate,
  claims: ClaimIndex<IndexedClaim>,
): void {
  const { row, name } = candidate;
  const namespaceClaims = claims.selectNamespace(row.namespace);
  const sameKeyClaims = namespaceClaims.getAll("key", name.key);
  // Only a row with an id of its own, as in an export, can be a second user with that key.
  const isDistinctUser = (claim: IndexedClaim) =>
    getClaimState(claim, claims.now) === "user" &&
    row.id !== null &&
    row.id !== claim.id &&
    canShareKey(claim.username, name.username);
  const existingClaim =
    sameKeyClaims.findLast(({ username }) => username === name.username) ??
    sameKeyClaims.find((claim) => !isDistinctUser(claim));
  const hasNewExternalId = row.externalId !== null && row.externalId !== existingClaim?.externalId;
  const reason =
    (existingClaim && getMismatchReason(existingClaim, candidate, claims.now)) ??
    (hasNewExternalId
      ? getOwnerReason("externalId", namespaceClaims.getBy("externalId", row.externalId))
      : null) ??
    (existingClaim ? null : getOwnerReason("dibsId", claims.getBy("id", row.id)));
  if (reason) plan.rejected.push(rejectRow(row, reason));
  else if (existingClaim) {
    plan.existing++;
    if (hasNewExternalId) claims.add(addExternalId(plan, existingClaim, row.externalId));
  } else if (sameKeyClaims.length > 0) claims.add(addUser(plan, candidate, "key"));
  else
    claims.add(
      addUser(plan, candidate, namespaceClaims.getBy("skeleton", name.skeleton) && "skeleton"),
    );
}

/** Returns null if `claim` is the user that the row describes. */
function getMismatchReason(
  claim: IndexedClaim,
  { row, name }: Candidate,
  now: number,
): string | null {
  const state = getClaimState(claim, now);
  if (state === "hold") return "The name is held for a sign-up.";
  if (state === "cooldown") return "The name is cooling down.";
  if (claim.username !== name.username) {
    return `The name is taken, spelled ${JSON.stringify(claim.username)}.`;
  }
  if (row.externalId !== null && row.externalId !== (claim.externalId ?? row.externalId)) {
    return "The name is taken by a user with another externalId.";
  }
  if (row.id !== null && row.id !== claim.id) {
    return "The name is taken by a user with another dibsId.";
  }
  return null;
}

function getOwnerReason(field: string, owner: IndexedClaim | undefined): string | null {
  return owner ? `The ${field} belongs to ${JSON.stringify(owner.username)}.` : null;
}

/** An imported look-alike is already a user of the application, so it is accepted as off policy. */
function addUser(
  plan: ImportPlan,
  candidate: Candidate,
  allowedDuplicate: NewUser["allowedDuplicate"],
): NewUser {
  const { username, key, skeleton, refusal } = candidate.name;
  const { externalId, id, createdAt, namespace } = candidate.row;
  const user = { username, key, skeleton, allowedDuplicate, externalId, id, createdAt, namespace };
  plan.users.push(user);
  plan.imported++;
  if (refusal || allowedDuplicate) plan.offPolicy++;
  return user;
}

const isStored = (claim: IndexedClaim): claim is Claim => "heldUntil" in claim;

/** Modifies `user`, so that later rows of the batch read its externalId. */
function addExternalId(
  plan: ImportPlan,
  user: IndexedClaim,
  externalId: string | null,
): IndexedClaim {
  user.externalId = externalId;
  if (isStored(user)) plan.updatedUsers.push(user);
  else plan.externalIdsAdded++;
  return user;
}

function createEmptyPlan(): ImportPlan {
  return { ...createEmptyOutcome(), users: [], updatedUsers: [] };
}

function rejectRow({ line, rawFields }: RowSource, reason: string): RejectedRow {
  return { line, rawFields, reason };
}
