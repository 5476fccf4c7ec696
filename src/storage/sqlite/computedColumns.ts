import type { Database } from "better-sqlite3";
import type { ClaimRepository } from "../claimRepository.ts";
import { skeletonVersionSetting } from "../settingsRepository.ts";

/** Must equal the condition of `claims_pending_key_idx`. */
export const nonAsciiSql = "length(username) < length(CAST(username AS BLOB))";

/** SQL that is true if a row without a skeleton must be stored as pending. */
export const requiresSkeletonsSql = `EXISTS (SELECT 1 FROM settings WHERE name = '${skeletonVersionSetting}')`;

/** SQL for the next unused tiebreaker among a namespace's rows whose `column` equals the parameter of that name. */
export function getNextTiebreakerSql(column: "key" | "skeleton", namespaceSql: string): string {
  // Without the unary plus, SQLite prepares the statement again for every bound value.
  return `(SELECT coalesce(max(${column}_tiebreaker) + 1, 0) FROM claims AS other
    WHERE ${column} = +@${column} AND namespace = ${namespaceSql})`;
}

export function prepareComputedUpdate(connection: Database): ClaimRepository["updateComputed"] {
  const update = connection.prepare(`
    UPDATE claims SET
      key = @key,
      key_tiebreaker = iif(key = @key, key_tiebreaker, ${getNextTiebreakerSql("key", "claims.namespace")}),
      skeleton = @skeleton,
      skeleton_tiebreaker =
        iif(skeleton = @skeleton, skeleton_tiebreaker, ${getNextTiebreakerSql("skeleton", "claims.namespace")}),
      pending = false
    WHERE id = @id AND username = @username`);
  return async (rows) =>
    connection
      .transaction(() => rows.reduce((count, row) => count + update.run(row).changes, 0))
      .immediate();
}
