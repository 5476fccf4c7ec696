import type pg from "pg";
import {
  type AttachedColumn,
  buildSourceTriggersSql,
  createAttachedTable,
} from "./attach/attachedTable.ts";
import { claimsTable, type KeyTable } from "./keyTable.ts";
import { claimsTriggersSql, dropOrphanedTriggersSql, orphanedTriggersSql } from "./triggers.ts";

/** A restored dump has another server's transaction ids, which this server may assign again. */
const foreignChangesSql = `dibs.changes
  WHERE xid >= pg_snapshot_xmax(pg_current_snapshot())
    OR xid = ANY (ARRAY(SELECT pg_snapshot_xip(pg_current_snapshot())))`;

export const newEpochSql = `DELETE FROM ${foreignChangesSql};
DELETE FROM dibs.epoch;
INSERT INTO dibs.epoch (database) SELECT oid FROM pg_database WHERE datname = current_database()`;

export interface FeedState {
  isEpochValid: boolean;
  areTriggersValid: boolean;
}

/**
 * A query for whether the rows of `dibs.list_tracked_columns()` that match `conditionSql` have valid
 * triggers. In tgtype, 1 is FOR EACH ROW, and 4, 8 and 16 are INSERT, DELETE and UPDATE.
 */
export const buildTriggersValidSql = (conditionSql: string): string => `
  SELECT bool_and(relid IS NOT NULL AND NOT is_detach_pending AND relkind IN ('r', 'p') AND ARRAY(
    SELECT tgtype::INT FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
    WHERE tgrelid = relid AND starts_with(tgname, 'dibs_feed') AND tgenabled = 'A'
      AND pronamespace = 'dibs'::REGNAMESPACE AND proname = coalesce(source.function_name, 'feed_claims')
      AND tgqual IS NULL AND tgattr = ''
    ORDER BY tgtype
  ) = CASE WHEN source_id IS NULL THEN ARRAY[4, 8, 16] ELSE ARRAY[29] END)
  FROM dibs.list_tracked_columns() AS tracked LEFT JOIN dibs.sources AS source ON source.id = source_id
    LEFT JOIN LATERAL dibs.list_partition_tree(tracked.path) ON true LEFT JOIN pg_class ON pg_class.oid = relid
  WHERE ${conditionSql}`;

export const feedStateSql = `
  SELECT
    EXISTS (SELECT FROM dibs.current_epoch()) AND NOT EXISTS (SELECT FROM ${foreignChangesSql})
      AS "isEpochValid",
    NOT EXISTS (SELECT FROM ${orphanedTriggersSql}) AND (${buildTriggersValidSql("true")})
      AS "areTriggersValid"`;

export async function readFeedState(client: pg.Client): Promise<FeedState> {
  return (await client.query<FeedState>(feedStateSql)).rows[0]!;
}

/** One for each source, or else dibs.claims. */
export async function readKeyTables(client: pg.Client): Promise<KeyTable[]> {
  const { rows } = await client.query<{ path: AttachedColumn; entrySql: string }>(
    `SELECT path, dibs.build_entry_sql(sources) AS "entrySql" FROM dibs.sources ORDER BY id`,
  );
  const tables = rows.map(({ path, entrySql }) => createAttachedTable(path, entrySql));
  return tables.length > 0 ? tables : [claimsTable];
}

/** Valid triggers are not replaced, which would lock their tables. */
const needsRepairSql = (sourceIdSql: string) =>
  `NOT (${buildTriggersValidSql(`source_id IS NOT DISTINCT FROM ${sourceIdSql}`)})`;

// PostgreSQL would report the same problems, but only after blocking writers to acquire its lock.
const repairPreconditionSql = `
  SELECT format('%I.%I: it is no longer a table. Attach its new name.', path[1], path[2]) AS problem
  FROM dibs.list_tracked_columns() WHERE NOT EXISTS (
    SELECT FROM dibs.list_partition_tree(path) JOIN pg_class ON oid = relid WHERE relkind IN ('r', 'p'))
  UNION ALL
  SELECT oid::REGCLASS || ': the connected role does not own it. Have an administrator run dibs attach again.'
  FROM pg_class WHERE NOT pg_has_role(relowner, 'USAGE') AND oid IN (
    SELECT relid FROM dibs.list_tracked_columns() AS broken, dibs.list_partition_tree(path)
    WHERE ${needsRepairSql("broken.source_id")}
    UNION SELECT tgrelid FROM ${orphanedTriggersSql})`;

export async function repairTriggers(client: pg.Client): Promise<void> {
  const { rows } = await client.query<{ problem: string }>(repairPreconditionSql);
  if (rows[0]) throw new Error(`Cannot repair the triggers of ${rows[0].problem}`);
  const isAttached = (await readKeyTables(client))[0] !== claimsTable;
  await client.query(dropOrphanedTriggersSql);
  await client.query(
    isAttached ? buildSourceTriggersSql(needsRepairSql("sources.id")) : claimsTriggersSql,
  );
  if (!(await readFeedState(client)).areTriggersValid) {
    throw new Error("Cannot repair the triggers: they cannot cover every child table.");
  }
}
