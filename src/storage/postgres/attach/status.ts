import type pg from "pg";
import type { FilterMode } from "../../keySource.ts";
import { buildTriggersValidSql } from "../feedState.ts";
import type { Source } from "./attachedTable.ts";
import { listKeyIndexes, planIndexStatements } from "./indexes.ts";
import { findServiceRole, readIndexedNamespaceColumn } from "./target.ts";

export interface SourceStatus extends Omit<Source, "path"> {
  /** Qualified, and quoted where SQL requires it. */
  table: string;
  column: string;
  /** If any source has `bypass`, every check is a database lookup. */
  filterMode: FilterMode;
  /** Null if the source is healthy. */
  problem: string | null;
  remedy: string | null;
}

interface SourceRow extends Omit<SourceStatus, "problem" | "remedy">, Source {
  oid: number | null;
  lookupError: string | null;
  areTriggersValid: boolean;
  hasFoldIndex: boolean;
}

const sourcesSql = `
  SELECT path, format('%I.%I', path[1], path[2]) AS table, path[3] AS column, predicate, namespace,
    namespace_column AS "namespaceColumn", dibs.get_source_filter_mode(sources) AS "filterMode",
    (SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND relname = path[2]
      AND relnamespace = to_regnamespace(quote_ident(path[1]))),
    dibs.probe_source(sources) AS "lookupError", has_fold_index AS "hasFoldIndex",
    (${buildTriggersValidSql("source_id = sources.id")}) AS "areTriggersValid"
  FROM dibs.sources ORDER BY id`;

/** Probes each source with the privileges of Dibs's role. Requires a migrated schema. */
export async function readSourceStatuses(client: pg.Client): Promise<SourceStatus[]> {
  await client.query(`BEGIN READ ONLY; SET LOCAL ROLE ${await findServiceRole(client)}`);
  const statuses: SourceStatus[] = [];
  for (const row of (await client.query<SourceRow>(sourcesSql)).rows) {
    const { table, column, predicate, namespace, namespaceColumn, filterMode } = row;
    const [problem = null, remedy = null] = await diagnoseSource(client, row);
    const definition = { table, column, predicate, namespace, namespaceColumn };
    statuses.push({ ...definition, filterMode, problem, remedy });
  }
  await client.query("ROLLBACK");
  return statuses;
}

async function diagnoseSource(
  client: pg.Client,
  row: SourceRow,
): Promise<[problem?: string, remedy?: string]> {
  const command = formatAttachCommand(row);
  if (row.oid === null) {
    return [
      `Lookups fail: ${row.table} is no longer a table.`,
      `Attach its new name, or run: dibs detach --table ${quoteArgument(row.table)}`,
    ];
  }
  if (row.lookupError !== null) {
    const [error, remedy] = row.lookupError.split(/\. (?=Run: )/);
    return [
      `Lookups fail: ${error}.`,
      remedy ?? `As the table's owner, with the current column names, run: ${command}`,
    ];
  }
  const remedy = `As the table's owner, run: ${command}`;
  if (!row.areTriggersValid) {
    return ["A trigger is missing or disabled, so every check is a database lookup.", remedy];
  }
  const namespaceColumn = await readIndexedNamespaceColumn(client, row.oid, row.namespaceColumn);
  const indexes = listKeyIndexes(row.column, namespaceColumn);
  if (!row.hasFoldIndex || (await planIndexStatements(client, row.oid, indexes)).length > 0) {
    return ["An index is missing, so lookups are slow and may time out.", remedy];
  }
  return [];
}

function formatAttachCommand(row: SourceRow): string {
  const { table, column, predicate: where, namespace, namespaceColumn } = row;
  const flags = { table, column, where, namespace, "namespace-column": namespaceColumn };
  const commandArguments = Object.entries(flags).flatMap(([flag, value]) =>
    value ? [`--${flag}`, quoteArgument(value)] : [],
  );
  return `dibs attach ${commandArguments.join(" ")}`;
}

/** For a POSIX shell. */
function quoteArgument(text: string): string {
  return /^[\w.]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
