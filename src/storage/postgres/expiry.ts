import type pg from "pg";
import { failAsUnavailable, queryTimeoutMs, runInTransaction } from "./connections.ts";

const nowSql = "TIMESTAMP 'epoch' + $1::BIGINT * INTERVAL '1 millisecond'";

/** Prisma has no SKIP LOCKED, without which one locked row would block every other row's expiry. */
function getDeleteSql(column: string): string {
  return `
    WITH deleted AS (
      DELETE FROM dibs.claims WHERE id = ANY (ARRAY(
        SELECT id FROM dibs.claims
        WHERE ${column} <= ${nowSql} AND greatest(held_until, cooling_until) <= ${nowSql}
        ORDER BY ${column} LIMIT $2 FOR UPDATE SKIP LOCKED))
      RETURNING id
    )
    SELECT count(*)::INT AS "rowCount" FROM deleted`;
}

export async function deleteExpired(pool: pg.Pool, now: number, limit: number): Promise<number> {
  let deletedCount = 0;
  for (const column of ["held_until", "cooling_until"]) {
    const rows = await runInTransaction<{ rowCount: number }>(pool, queryTimeoutMs, {
      text: getDeleteSql(column),
      values: [now, limit - deletedCount],
    }).catch(failAsUnavailable);
    deletedCount += rows[0]!.rowCount;
  }
  return deletedCount;
}
