import { hash } from "node:crypto";
import pg from "pg";
import { migrations } from "../../../generated/migrations.ts";

/**
 * The body of `dibs.fold_key`. The index does not call that function, because the application's
 * writes would then run code that Dibs's role can replace.
 */
function buildFoldSql(valueSql: string): string {
  const definition = /CREATE FUNCTION dibs\.fold_key\b.*\nRETURN ([^;]+);/;
  const body = definition.exec(migrations.postgres["0005_attach"]!)![1]!;
  return body.replace('value COLLATE "C"', () => valueSql);
}

export interface IndexSpec {
  /** The index is named `dibs_KIND_OID_HASH`, by which detach identifies it. */
  kind: "key" | "fold" | "equal";
  definition: string;
  /** A condition on pg_index that is true if the index serves the same lookups. */
  matchSql: string;
}

/** Dibs's index for this definition. A restore changes the OID in its name. */
const isOwnIndexSql = "relname ~ index_pattern";

/**
 * The expressions match those of `dibs.build_match_sql` and `dibs.build_candidates_sql`. An index entry
 * has a size limit, so longer values are excluded: they must not fail the application's write.
 */
export function listKeyIndexes(column: string, namespaceColumn: string | null): IndexSpec[] {
  const key = `lower(btrim(${pg.escapeIdentifier(column)}::text) COLLATE "C")`;
  const value = `(${pg.escapeIdentifier(column)}::text COLLATE "C")`;
  const namespace =
    namespaceColumn && `coalesce(${pg.escapeIdentifier(namespaceColumn)}::text COLLATE "C", '')`;
  const buildDefinition = (expression: string, predicate: string) =>
    namespace
      ? `(${expression}, ${namespace}) WHERE ${predicate} AND octet_length(${namespace}) <= 512`
      : `(${expression}) WHERE ${predicate}`;

  // An index follows a renamed column, and then no longer serves the column that has its old name.
  const isOnColumnsSql = [column, namespaceColumn ?? column]
    .map(
      (name) => `EXISTS (
        SELECT FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
        WHERE classid = 'pg_class'::REGCLASS AND objid = indexrelid AND attname = ${pg.escapeLiteral(name)})`,
    )
    .join(" AND ");
  const ownIndexSql = `${isOwnIndexSql} AND ${isOnColumnsSql}`;
  // The expression is compared without the parentheses and casts that vary with the column's type.
  const anyKeyIndexSql = `amname = 'btree' AND indcollation[0] = '"C"'::REGCOLLATION
    AND regexp_replace(pg_get_indexdef(indexrelid, 1, false), '::text|[()]', '', 'g')
      = regexp_replace(format('lower(btrim(%I) COLLATE "C")', ${pg.escapeLiteral(column)}), '::text|[()]', '', 'g')
    AND (indpred IS NULL OR pg_get_expr(indpred, indrelid) LIKE '(octet\\_length(lower(% <= 2000)')`;
  return [
    {
      kind: "key",
      definition: buildDefinition(key, `octet_length(${key}) <= 2000`),
      matchSql: namespace ? ownIndexSql : anyKeyIndexSql,
    },
    {
      // Partial: a row of printable ASCII has no entry, and costs a write only the predicate.
      kind: "fold",
      definition: buildDefinition(
        buildFoldSql(value),
        `${value} ~ '[^ -~]' AND octet_length(${value}) <= 2000`,
      ),
      matchSql: ownIndexSql,
    },
  ];
}

export interface Equality {
  /** Undefined if the table has an index that serves it. */
  missingIndex: IndexSpec | undefined;
  columnNames: string[];
}

/** The custom equalities of the column at `path`. Requires a migrated schema. */
export async function listEqualities(client: pg.Client, path: string[]): Promise<Equality[]> {
  const { rows } = await client.query<{ definition: string | null; columnNames: string[] }>(
    `SELECT DISTINCT CASE WHEN NOT is_indexed THEN index_definition END AS definition,
       column_names AS "columnNames"
     FROM dibs.list_custom_equalities($1)`,
    [path],
  );
  return rows.map(({ definition, columnNames }) => ({
    // "false": an index of Dibs's with this definition would have served the equality.
    missingIndex: definition ? { kind: "equal", definition, matchSql: "false" } : undefined,
    columnNames,
  }));
}

/** A table or partition, and the state of one `IndexSpec` on it. */
interface IndexState {
  table: string;
  index: string;
  qualifiedIndex: string;
  parentIndex: string | null;
  isLeaf: boolean;
  hasUsableIndex: boolean;
  /** Null if Dibs's index does not exist, and false if its build was interrupted. */
  isValid: boolean | null;
}

const getIndexSuffix = (definition: string) => hash("sha256", definition).slice(0, 8);

const buildIndexStateSql = ({ kind, definition, matchSql }: IndexSpec): string => `
  WITH tree AS (
    SELECT pg_class.oid, relkind, relnamespace, parentrelid::OID AS parent_oid, level,
      'dibs_${kind}_' || pg_class.oid || '_${getIndexSuffix(definition)}' AS index,
      '^dibs_${kind}_[0-9]+_${getIndexSuffix(definition)}$' AS index_pattern
    FROM pg_class LEFT JOIN pg_partition_tree($1::OID) ON relid = pg_class.oid
    WHERE pg_class.oid = $1::OID OR relid IS NOT NULL
  )
  SELECT oid::REGCLASS::TEXT AS table, index, relkind = 'r' AS "isLeaf",
    format('%s.%s', relnamespace::REGNAMESPACE, index) AS "qualifiedIndex",
    (SELECT format('%s.%s', relnamespace::REGNAMESPACE, index) FROM tree AS parent
      WHERE parent.oid = tree.parent_oid) AS "parentIndex",
    (SELECT indisvalid FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
      WHERE indrelid = tree.oid AND relname = index) AS "isValid",
    EXISTS (
      SELECT FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam
      WHERE indrelid = tree.oid AND indisvalid AND ${matchSql}
    ) AS "hasUsableIndex"
  FROM tree ORDER BY level, oid`;

/** Drops Dibs's indexes on the tables that have no source. Release 0.1.0 added no hash to the name. */
export const dropUnusedIndexesSql = wrapWithLockTimeout(`DO $$ DECLARE index_oid REGCLASS; BEGIN
  FOR index_oid IN
    SELECT oid FROM pg_class JOIN pg_index ON indexrelid = oid
    WHERE relname ~ '^dibs_(key|fold|equal)_[0-9]+(_[0-9a-f]{8})?$' AND NOT relispartition
      AND indrelid NOT IN (SELECT relid FROM dibs.sources, dibs.list_partition_tree(path))
  LOOP
    EXECUTE format('DROP INDEX %s', index_oid);
  END LOOP;
END $$`);

/** Returns the statements that build the missing indexes without blocking writes. */
export async function planIndexStatements(
  client: pg.Client,
  tableOid: number,
  specs: IndexSpec[],
): Promise<string[]> {
  const statements: string[] = [];
  for (const spec of specs) {
    const { rows: states } = await client.query<IndexState>(buildIndexStateSql(spec), [tableOid]);
    const root = states[0]!;
    const leaves = states.filter((state) => state.isLeaf);
    const areLeavesIndexed = leaves.length > 0 && leaves.every((leaf) => leaf.hasUsableIndex);
    if (root.hasUsableIndex || (areLeavesIndexed && root.isValid !== false)) continue;

    // Dibs's index is valid but not usable, so it is on a column that was attached before.
    if (root.isValid) {
      statements.push(wrapWithLockTimeout(`DROP INDEX ${root.qualifiedIndex}`));
      for (const state of states) state.isValid = null;
    }
    statements.push(...states.flatMap((state) => planIndexBuild(state, spec.definition)));
  }
  return statements;
}

/** A partitioned table cannot be indexed concurrently, so each partition is indexed and attached. */
function planIndexBuild(state: IndexState, definition: string): string[] {
  const { table, index, qualifiedIndex, parentIndex, isLeaf, isValid } = state;
  const steps: string[] = [];
  if (isLeaf && isValid === false) steps.push(`DROP INDEX CONCURRENTLY ${qualifiedIndex}`);
  if (isLeaf && !isValid)
    steps.push(`CREATE INDEX CONCURRENTLY ${index} ON ${table} ${definition}`);
  if (!isLeaf && isValid === null) {
    steps.push(wrapWithLockTimeout(`CREATE INDEX ${index} ON ONLY ${table} ${definition}`));
  }
  if (parentIndex) {
    steps.push(
      wrapWithLockTimeout(`ALTER INDEX ${parentIndex} ATTACH PARTITION ${qualifiedIndex}`),
    );
  }
  return steps;
}

/** Every writer queues behind a wait for the table's lock, so that wait is short. */
export function wrapWithLockTimeout(...statements: string[]): string {
  const begin = ["BEGIN ISOLATION LEVEL READ COMMITTED", "SET LOCAL lock_timeout = '250ms'"];
  return [...begin, ...statements, "COMMIT"].join(";\n");
}
