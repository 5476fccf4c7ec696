import type pg from "pg";
import { getErrorMessage, SetupError } from "../../../errors.ts";

export interface Predicate {
  /** Independent of the search path. */
  sql: string;
  columnNames: string[];
}

const createTableSql = `
  SELECT format('CREATE TEMPORARY TABLE %I (%s', relname,
    string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ')) AS sql
  FROM pg_class JOIN pg_attribute ON attrelid = oid
  WHERE oid = $1 AND attnum > 0 AND NOT attisdropped GROUP BY relname`;

const constraintSql = `
  SELECT pg_get_expr(conbin, conrelid) AS sql, 0 = ANY (conkey) AS "readsWholeRow", ARRAY(
    SELECT attname::TEXT FROM pg_attribute WHERE attrelid = conrelid AND attnum > 0 AND attnum = ANY (conkey)
  ) AS "columnNames"
  FROM pg_constraint WHERE connamespace = pg_my_temp_schema() AND contype = 'c'`;

/**
 * Has PostgreSQL parse `where` as the CHECK constraint of a temporary table with the same columns,
 * which needs no privilege on the application's table. The transaction is rolled back.
 */
export async function parsePredicate(
  client: pg.Client,
  tableOid: number,
  where: string,
): Promise<Predicate> {
  const { rows: tables } = await client.query<{ sql: string }>(createTableSql, [tableOid]);
  await client.query("BEGIN");
  try {
    // The extended protocol accepts only one statement. The newline ends a trailing comment.
    const statement = { text: `${tables[0]!.sql}, CHECK (${where}\n))`, queryMode: "extended" };
    await client.query(statement);
    await client.query("SET LOCAL search_path = pg_catalog");
    const { rows } = await client.query<Predicate & { readsWholeRow: boolean | null }>(
      constraintSql,
    );
    if (rows.length !== 1) throw new Error("it has unbalanced parentheses");
    // That would need SELECT on every column, including those that are added later.
    if (rows[0]!.readsWholeRow) throw new Error("it refers to the whole row. Name each column");
    return rows[0]!;
  } catch (error) {
    throw new SetupError(
      `--where must be a boolean SQL expression over one row, with no subquery: ${getErrorMessage(error)}.`,
    );
  } finally {
    await client.query("ROLLBACK");
  }
}
