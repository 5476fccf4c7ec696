import { getErrorMessage, SetupError } from "../errors.ts";
import { getClaimState, type IndexedClaim } from "../registry/claims.ts";
import { canShareKey, partitionByExpiry } from "../registry/conflictRules.ts";
import type { RejectedRow } from "../registry/importer.ts";
import type { PolicyCache } from "../registry/policyCache.ts";
import { restorePolicies } from "../registry/policyService.ts";
import type { UpdatePolicyInput } from "../registry/policyTypes.ts";
import { retryWithBisection } from "../registry/retryWithBisection.ts";
import type { Claim } from "../storage/claim.ts";
import type { NewClaim, ClaimRepository } from "../storage/claimRepository.ts";
import { createClaimSelector } from "../storage/claimSelector.ts";
import type { SettingsRepository } from "../storage/settingsRepository.ts";
import { createBatchSpool } from "./batchSpool.ts";
import { parseDumpRecord } from "./formats/dumpFormat.ts";
import type { JsonRecord } from "./formats/jsonRecords.ts";
import { createMalformedRow } from "./userRecord.ts";

export interface RestoreTarget {
  claims: Pick<ClaimRepository, "findClaims" | "commit" | "advanceIdSequence">;
  settings: SettingsRepository;
}

export interface DumpRestorer {
  /** Applies the header, settings and policies, and buffers holds and cooldowns for `restoreClaims`. */
  consumeRecords: (records: JsonRecord[]) => Promise<void>;
  /**
   * Yields the holds and cooldowns that conflict with the target's rows. Call it after the users are
   * stored: a restored cooldown would reject a user that shares its key.
   */
  restoreClaims(): AsyncGenerator<RejectedRow[]>;
  /** Holds and cooldowns stored. Undefined unless the input is from `export --all`. */
  readonly restoredCount: number | undefined;
  /** Throws if the input had a header but no end marker. */
  assertComplete(): void;
}

interface ClaimRecord {
  claim: Claim;
  source: JsonRecord;
}

const commitSize = 500;

const isSameClaim = (first: IndexedClaim, second: Claim) =>
  first.username === second.username &&
  first.heldUntil === second.heldUntil &&
  first.coolingUntil === second.coolingUntil;

/** Restores what `export --all` writes beside users. Restoring it twice changes nothing. */
export function createDumpRestorer(
  target: RestoreTarget,
  policies: PolicyCache,
  resources: AsyncDisposableStack,
): DumpRestorer {
  const spool = createBatchSpool<ClaimRecord>(resources);
  let restoredCount: number | undefined;
  let isEndPending = false;
  const pendingEntries: string[] = [];

  /** Returns the records that conflict with a live claim. */
  async function attemptInsert(records: readonly ClaimRecord[]): Promise<RejectedRow[]> {
    const { liveClaims, expiredClaims } = partitionByExpiry(
      await target.claims.findClaims(
        createClaimSelector(
          records.map(({ claim: { id, key, namespace } }) => ({ id, key, namespace })),
        ),
      ),
    );
    const rejected: RejectedRow[] = [];
    const add: NewClaim[] = [];
    for (const record of records) {
      const { claim } = record;
      if (getClaimState(claim, liveClaims.now) === "expired") continue;
      const sameKeyClaims = liveClaims.selectNamespace(claim.namespace).getAll("key", claim.key);
      if (sameKeyClaims.some((other) => isSameClaim(other, claim))) continue;
      if (!sameKeyClaims.every((other) => canShareKey(other.username, claim.username))) {
        rejected.push(rejectClaim(record, "the name is already claimed."));
        continue;
      }
      const added: NewClaim = {
        ...claim,
        allowedDuplicate: sameKeyClaims.length > 0 ? "key" : "skeleton",
      };
      // Nothing refers to the id of a hold or cooldown, so the database may assign a new one.
      if (liveClaims.getBy("id", claim.id)) delete added.id;
      add.push(added);
    }
    if (add.length > 0) await target.claims.commit({ remove: expiredClaims, add });
    restoredCount = (restoredCount ?? 0) + add.length;
    return rejected;
  }

  async function insertClaims(batch: ClaimRecord[]): Promise<RejectedRow[]> {
    const rejected: RejectedRow[] = [];
    await retryWithBisection(
      batch,
      async (records) => void rejected.push(...(await attemptInsert(records))),
      (record, error) =>
        rejected.push(
          rejectClaim(record, getErrorMessage(error) || "it conflicts with another row."),
        ),
    );
    return rejected;
  }

  async function consumeRecords(sources: JsonRecord[]): Promise<void> {
    const claimRecords: ClaimRecord[] = [];
    const policyInputs: UpdatePolicyInput[] = [];
    // Every record is validated before the first write.
    for (const [index, record] of sources.map(parseDumpRecord).entries()) {
      if (record.dibsRecord === "policy") {
        const { reserved, ...overrides } = record.policy;
        for (const entry of reserved) pendingEntries.push(entry);
        if (!record.hasMore)
          policyInputs.push({ ...overrides, addReserved: pendingEntries.splice(0) });
      }
      if (record.dibsRecord === "claim") {
        const policy = policies.getPolicy(record.claim.namespace);
        const { username, key, skeleton } = policy.withSkeleton(
          policy.validateUsername(record.claim.username),
        );
        claimRecords.push({
          claim: { ...record.claim, username, key, skeleton },
          source: sources[index]!,
        });
      }
      if (record.dibsRecord === "header") {
        await target.claims.advanceIdSequence(record.lastId);
        restoredCount ??= 0;
        isEndPending = true;
      }
      if (record.dibsRecord === "setting") await target.settings.write(record.name, record.value);
      if (record.dibsRecord === "end") isEndPending = false;
    }
    for (let start = 0; start < policyInputs.length; start += commitSize) {
      await restorePolicies(policies, policyInputs.slice(start, start + commitSize)).catch(
        (error: unknown) => {
          throw new SetupError(`Cannot restore a policy. ${getErrorMessage(error)}`, {
            cause: error,
          });
        },
      );
    }
    for (let start = 0; start < claimRecords.length; start += commitSize) {
      await spool.writeBatch(claimRecords.slice(start, start + commitSize));
    }
  }

  return {
    consumeRecords,
    async *restoreClaims() {
      for await (const records of spool.readBatches()) yield await insertClaims(records);
    },
    get restoredCount() {
      return restoredCount;
    },
    assertComplete() {
      if (!isEndPending) return;
      throw new SetupError("The export is truncated: it has no end record. Export it again.");
    },
  };
}

function rejectClaim({ claim, source }: ClaimRecord, cause: string): RejectedRow {
  const reason = `Cannot restore the hold or cooldown of ${JSON.stringify(claim.username)}: ${cause}`;
  return createMalformedRow(source.line, JSON.stringify(source.object), reason);
}
