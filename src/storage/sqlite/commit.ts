import type { Database } from "better-sqlite3";
import { claimColumns, claimColumnsSql, claimFields, comparedFields } from "../claim.ts";
import type { InsertedClaim, NewClaim, ClaimRepository } from "../claimRepository.ts";
import { WriteConflictError } from "../errors.ts";
import { retryOnBusy } from "./busy.ts";
import { getNextTiebreakerSql, requiresSkeletonsSql } from "./computedColumns.ts";

/** The group commit. It uses the driver, since Prisma would double the cost of a registration. */
export function prepareCommit(
  connection: Database,
  lockTimeoutMs: number,
): ClaimRepository["commit"] {
  const isUnchangedSql = comparedFields.map((field) => `${claimColumns[field]} IS ?`).join(" AND ");
  const removeClaim = connection.prepare(`DELETE FROM claims WHERE ${isUnchangedSql}`);
  const insertClaim = connection.prepare(`
    INSERT INTO claims (${claimColumnsSql}, key_tiebreaker, skeleton_tiebreaker, pending)
    VALUES (${claimFields.map(() => "?").join()}, ?, ?, ?)`);
  const prepareScalar = (sql: string) =>
    connection.prepare<unknown[], number>(`SELECT ${sql}`).pluck();
  const nextKeyTiebreaker = prepareScalar(getNextTiebreakerSql("key", "+@namespace"));
  const nextSkeletonTiebreaker = prepareScalar(getNextTiebreakerSql("skeleton", "+@namespace"));
  const requiresSkeletons = prepareScalar(requiresSkeletonsSql);

  function addClaim(claim: NewClaim, now: number, isSkeletonRequired: boolean): InsertedClaim {
    const { key, skeleton = null, namespace = "", allowedDuplicate } = claim;
    const createdAt = claim.createdAt ?? now;
    const { lastInsertRowid } = insertClaim.run(
      claimFields.map((field) =>
        field === "createdAt" ? createdAt : field === "namespace" ? namespace : claim[field],
      ),
      allowedDuplicate === "key" ? nextKeyTiebreaker.get({ key, namespace }) : 0,
      allowedDuplicate ? nextSkeletonTiebreaker.get({ skeleton, namespace }) : 0,
      Number(isSkeletonRequired && skeleton === null),
    );
    return { id: Number(lastInsertRowid), key, createdAt, namespace };
  }

  return async ({ remove, add }) => {
    connection.exec("PRAGMA busy_timeout = 0");
    try {
      await retryOnBusy(lockTimeoutMs, () => connection.exec("BEGIN IMMEDIATE"));
    } finally {
      connection.exec(`PRAGMA busy_timeout = ${lockTimeoutMs}`);
    }
    for (const claim of remove) {
      const { changes } = removeClaim.run(comparedFields.map((field) => claim[field]));
      if (changes === 0) throw new WriteConflictError();
    }
    const now = Date.now();
    const isSkeletonRequired = Boolean(requiresSkeletons.get());
    const added = add.map((claim) => addClaim(claim, now, isSkeletonRequired));
    connection.exec("COMMIT");
    return added;
  };
}
