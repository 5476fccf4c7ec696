import type pg from "pg";
import { SetupError } from "../../../errors.ts";
import type { Source } from "./attachedTable.ts";
import { parsePredicate } from "./predicate.ts";

export interface SourceOptions {
  /** With or without its schema and quotes. */
  table: string;
  column: string;
  /** A boolean SQL expression. Only the rows for which it is true occupy their names. */
  where?: string | undefined;
  namespace?: string | undefined;
  /** Its value, as text, is the row's namespace. NULL is the default namespace. */
  namespaceColumn?: string | undefined;
}

/** A column that can be attached, and the privileges on its table. */
export interface Target {
  oid: number;
  source: Source;
  /** The columns that the source's definition reads. */
  columnNames: string[];
  /** Such as `public."User"`. */
  tableLabel: string;
  /** Such as `public."User".username`. */
  label: string;
  /** The service's role, quoted for SQL. An administrator may be connected instead. */
  role: string;
  /** The columns that `role` can read. */
  readableColumnNames: string[];
  hasSchemaUsage: boolean;
  owner: string;
  /** Whether the connected role owns the table. */
  isOwned: boolean;
}

interface CatalogObject {
  name: string;
  schema?: string;
  label: string;
  /** Whether it is on the search path. */
  isVisible?: boolean;
}

const tablesSql = `
  SELECT pg_class.oid, nspname AS schema, relname AS name, format('%I.%I', nspname, relname) AS label,
    pg_table_is_visible(pg_class.oid) AS "isVisible", relispartition AS "isPartition"
  FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_.*|information_schema|dibs)$'
  ORDER BY label`;

const columnsSql = `
  SELECT attname AS name, quote_ident(attname) AS label, format_type(atttypid, NULL) AS type,
    typcategory = 'S' AS "isText", attgenerated = 'v' AS "isVirtual"
  FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
  WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
  ORDER BY attnum`;

const serviceRoleSql = `
  SELECT rolname, quote_ident(rolname) AS role, rolsuper OR rolbypassrls AS bypasses_row_security
  FROM pg_roles WHERE oid = coalesce(
    (SELECT relowner FROM pg_class WHERE relnamespace = to_regnamespace('dibs') AND relname = 'claims'),
    (SELECT nspowner FROM pg_namespace WHERE nspname = 'dibs' AND pg_has_role(nspowner, 'USAGE')),
    quote_ident(current_user)::REGROLE)`;

/** Returns `Target.role`, which does not depend on the table. */
export async function findServiceRole(client: pg.Client): Promise<string> {
  return (await client.query<{ role: string }>(serviceRoleSql)).rows[0]!.role;
}

const tableMetadataSql = `
  WITH service AS (${serviceRoleSql})
  SELECT role, relowner::REGROLE::TEXT AS owner,
    pg_has_role(relowner, 'USAGE') AS "isOwned",
    ARRAY(
      SELECT attname::TEXT FROM pg_attribute
      WHERE attrelid = oid AND has_column_privilege(rolname, oid, attnum, 'SELECT')
    ) AS "readableColumnNames",
    has_schema_privilege(rolname, relnamespace, 'USAGE') AS "hasSchemaUsage",
    CASE
      WHEN relkind NOT IN ('r', 'p') THEN 'it is a view or a foreign table. Attach the underlying table.'
      WHEN relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = $1)
        THEN 'other tables inherit from it, and its triggers would miss their rows.'
      WHEN EXISTS (
        SELECT FROM pg_partition_tree($1) JOIN pg_foreign_table ON ftrelid = relid
      ) THEN 'it has a foreign partition, which can change without firing a trigger.'
      WHEN relrowsecurity AND NOT bypasses_row_security
        AND (relforcerowsecurity OR NOT pg_has_role(rolname, relowner, 'USAGE'))
        THEN format('row-level security hides its rows from Dibs. Run: ALTER ROLE %I BYPASSRLS', rolname)
    END AS problem
  FROM service, pg_class WHERE oid = $1::OID`;

type Table = Required<CatalogObject> & { oid: number; isPartition: boolean };
type Column = CatalogObject & { type: string; isText: boolean; isVirtual: boolean };

export async function findTarget(client: pg.Client, options: SourceOptions): Promise<Target> {
  const { where, namespace = "" } = options;
  if (options.namespace !== undefined && options.namespaceColumn !== undefined) {
    throw new SetupError("Use --namespace or --namespace-column, not both.");
  }
  if (namespace.length > 128) {
    throw new SetupError(`--namespace has ${namespace.length} characters. The limit is 128.`);
  }
  const { rows: tables } = await client.query<Table>(tablesSql);
  const table = resolveIdentifier(tables, options.table, "table");
  if (!table) {
    const labels = formatLabels(tables.filter(({ isPartition }) => !isPartition));
    throw new SetupError(`There is no table ${options.table}. The database has: ${labels}.`);
  }

  const { rows: columns } = await client.query<Column>(columnsSql, [table.oid]);
  const column = resolveColumn(table, columns, options.column);
  const label = `${table.label}.${column.label}`;
  if (!column.isText) {
    const labels = formatLabels(columns.filter(({ isText }) => isText));
    throw new SetupError(`${label} is ${column.type}, not text. The text columns are: ${labels}.`);
  }
  const namespaceColumn =
    options.namespaceColumn === undefined
      ? null
      : resolveColumn(table, columns, options.namespaceColumn).name;

  type Metadata = Omit<Target, "oid" | "source" | "columnNames" | "tableLabel" | "label"> & {
    problem: string | null;
  };
  const { problem, ...metadata } = (await client.query<Metadata>(tableMetadataSql, [table.oid]))
    .rows[0]!;
  if (problem) throw new SetupError(`Cannot attach ${table.label}: ${problem}`);
  const predicate = where === undefined ? null : await parsePredicate(client, table.oid, where);
  const source: Source = {
    path: [table.schema, table.name, column.name],
    predicate: predicate?.sql ?? null,
    namespace,
    namespaceColumn,
  };
  const columnNames = [column.name, namespaceColumn ?? [], predicate?.columnNames ?? []].flat();
  return { oid: table.oid, source, columnNames, tableLabel: table.label, label, ...metadata };
}

function resolveColumn(table: Table, columns: Column[], identifier: string): Column {
  const column = resolveIdentifier(columns, identifier, "column");
  if (!column) {
    throw new SetupError(
      `${table.label} has no column ${identifier}. It has: ${formatLabels(columns)}.`,
    );
  }
  if (column.isVirtual) {
    throw new SetupError(
      `Cannot attach ${table.label}.${column.label}: it is a virtual generated column, which has no ` +
        "index and which a trigger cannot read. Make it STORED, or attach the column that it is computed from.",
    );
  }
  return column;
}

/** Returns `namespaceColumn` if its cast to text is immutable, as an index requires. */
export async function readIndexedNamespaceColumn(
  client: pg.Client,
  tableOid: number,
  namespaceColumn: string | null,
): Promise<string | null> {
  const { rowCount } = await client.query(
    `SELECT FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
     WHERE attrelid = $1 AND attname = $2 AND (typcategory = 'S'
       OR coalesce(nullif(typbasetype, 0), oid) = ANY ('{int2,int4,int8,numeric,uuid}'::REGTYPE[]))`,
    [tableOid, namespaceColumn],
  );
  return rowCount === 1 ? namespaceColumn : null;
}

// A source keeps its old table name after a rename. Its trigger identifies the new one.
const sourceTablesSql = `
  SELECT schema, name, format('%I.%I', schema, name) AS label, array_agg(id) AS ids,
    schema = ANY (current_schemas(false)) AS "isVisible"
  FROM (
    SELECT id, path[1] AS schema, path[2] AS name FROM dibs.sources
    UNION SELECT id, nspname::TEXT, relname::TEXT
    FROM dibs.sources JOIN pg_trigger ON tgname = trigger_name AND tgparentid = 0
      JOIN pg_class ON pg_class.oid = tgrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE NOT EXISTS (SELECT FROM dibs.list_partition_tree(path))
  ) AS names GROUP BY schema, name ORDER BY label`;

/** Returns the ids of the sources on `table`, which may no longer exist. */
export async function findSourceIds(client: pg.Client, table: string): Promise<number[]> {
  const { rows } = await client.query<CatalogObject & { ids: number[] }>(sourceTablesSql);
  const match = resolveIdentifier(rows, table, "table");
  if (match) return match.ids;
  throw new SetupError(`${table} is not attached. The attached tables are: ${formatLabels(rows)}.`);
}

/** Accepts `identifier` with or without its schema and quotes, and prefers an exact-case match. */
function resolveIdentifier<Item extends CatalogObject>(
  items: Item[],
  identifier: string,
  kind: string,
): Item | undefined {
  const unquoted = identifier.replaceAll(/"((?:[^"]|"")*)"/g, (_, inner: string) =>
    inner.replaceAll('""', '"'),
  );
  for (const fold of [(text: string) => text, (text: string) => text.toLowerCase()]) {
    const matches = items.filter(({ schema, name }) =>
      [name, `${schema}.${name}`].map(fold).includes(fold(unquoted)),
    );
    const visible = matches.filter((item) => item.isVisible);
    const candidates = visible.length > 0 ? visible : matches;
    if (candidates.length > 1) {
      throw new SetupError(
        `The ${kind} ${identifier} is ambiguous. It matches: ${formatLabels(candidates)}.`,
      );
    }
    if (candidates[0]) return candidates[0];
  }
  return undefined;
}

function formatLabels(items: CatalogObject[]): string {
  const shown = items.slice(0, 50).map((item) => item.label);
  if (items.length > shown.length) shown.push(`and ${items.length - shown.length} more`);
  return shown.join(", ") || "none";
}
