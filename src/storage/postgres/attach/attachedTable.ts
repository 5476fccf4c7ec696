import pg from "pg";
import type { KeyTable } from "../keyTable.ts";

/** Unquoted identifiers. */
export type AttachedColumn = [schema: string, table: string, column: string];

/** The definition of a source, as stored in dibs.sources. */
export interface Source {
  path: AttachedColumn;
  predicate: string | null;
  namespace: string;
  namespaceColumn: string | null;
}

export function buildTableSql([schema, table]: AttachedColumn): string {
  return `${pg.escapeIdentifier(schema)}.${pg.escapeIdentifier(table)}`;
}

/** `entrySql` is the result of `dibs.build_entry_sql`. */
export function createAttachedTable(path: AttachedColumn, entrySql: string): KeyTable {
  const tableSql = buildTableSql(path);
  return {
    tableSql,
    // The alias has the same purpose as in dibs.build_rows_sql.
    selectKeysSql: `SELECT key FROM (SELECT ${entrySql} AS key FROM ${tableSql} AS dibs_table OFFSET 0) AS keys
      WHERE key IS NOT NULL`,
    countKeysSql: `count(${entrySql})`,
  };
}

/**
 * Creates the triggers of the rows of dibs.sources that match `conditionSql`. They are row triggers,
 * which partitions inherit. They have no OF or WHEN: OF misses a change made by the application's own
 * BEFORE trigger, and both would block its ALTER COLUMN TYPE.
 */
export function buildSourceTriggersSql(conditionSql: string): string {
  return buildDoSql(`DECLARE selected dibs.sources; BEGIN
  FOR selected IN SELECT * FROM dibs.sources WHERE ${conditionSql} LOOP
    EXECUTE format('CREATE OR REPLACE TRIGGER %1$I AFTER INSERT OR UPDATE OR DELETE ON %2$I.%3$I
      FOR EACH ROW EXECUTE FUNCTION dibs.%4$I(); ALTER TABLE %2$I.%3$I ENABLE ALWAYS TRIGGER %1$I',
      selected.trigger_name, selected.path[1], selected.path[2], selected.function_name);
  END LOOP;
END`);
}

/** Chooses a quoting tag that `body` does not contain, since an identifier may contain any. */
export function buildDoSql(body: string): string {
  let tag = "$dibs$";
  while (body.includes(tag)) tag = tag.replace("$", "$_");
  return `DO ${tag} ${body} ${tag}`;
}
