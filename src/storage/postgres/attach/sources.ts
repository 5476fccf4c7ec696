import pg from "pg";
import { attachedSetting } from "../../settingsRepository.ts";
import { schemaLockSql } from "../schema.ts";
import { claimsTriggersSql, dropOrphanedTriggersSql } from "../triggers.ts";
import { buildDoSql, buildSourceTriggersSql } from "./attachedTable.ts";
import { wrapWithLockTimeout } from "./indexes.ts";
import type { Target } from "./target.ts";

// The transactions that change dibs.sources. Each check sees all of one, or none of it.

/** Also waits for lookups in progress, which read the sources under their lock on dibs.claims. */
const blockClaimsSql = `ALTER TABLE dibs.claims DROP CONSTRAINT IF EXISTS stays_empty_while_attached,
ADD CONSTRAINT stays_empty_while_attached CHECK (false)`;

/**
 * Makes checks UNAVAILABLE until a source is attached, because an empty dibs.claims would report
 * every name available. It does nothing if Dibs already has a source or claims.
 */
export const suspendChecksSql = wrapWithLockTimeout(
  schemaLockSql,
  `DO $suspend$ BEGIN
IF NOT EXISTS (SELECT FROM dibs.claims)
  AND NOT EXISTS (SELECT FROM dibs.settings WHERE name = '${attachedSetting}')
THEN
${blockClaimsSql};
INSERT INTO dibs.settings (name, value) VALUES ('${attachedSetting}', '');
${claimsTriggersSql};
END IF;
END $suspend$`,
);

/** Dibs's role must own the generated functions, and the probe must have only its privileges. */
function runAsRole(role: string, ...statements: string[]): string[] {
  return [`SET LOCAL ROLE ${role}`, ...statements, "RESET ROLE"];
}

/** An identity column would give the first source another id after a detach. */
const unusedIdSql = `SELECT min(candidate) FROM (SELECT 1 UNION SELECT id + 1 FROM dibs.sources) AS ids (candidate)
    WHERE candidate NOT IN (SELECT id FROM dibs.sources)`;

const toLiteral = (text: string | null) => (text === null ? "NULL" : pg.escapeLiteral(text));

/**
 * Adds the source. It replaces the one with the same column and fixed namespace, or else one whose
 * trigger is on this table and whose table or column has been renamed or dropped.
 */
export function buildAddSourceSql({ source, tableLabel, role }: Target): string {
  const pathSql = `ARRAY[${source.path.map(toLiteral).join(", ")}]`;
  const namespaceSql = toLiteral(source.namespace);
  const isSameSourceSql = `path = ${pathSql} AND namespace = ${namespaceSql}`;
  const upsertSql = `INSERT INTO dibs.sources (id, path, predicate, namespace, namespace_column)
VALUES (
  coalesce(
    (SELECT id FROM dibs.sources WHERE ${isSameSourceSql}),
    (SELECT id FROM dibs.sources JOIN pg_trigger ON tgname = trigger_name
      WHERE tgrelid = ${toLiteral(tableLabel)}::REGCLASS AND NOT EXISTS (
        SELECT FROM dibs.list_partition_tree(path) JOIN pg_class ON oid = relid
          JOIN pg_attribute ON attrelid = relid
        WHERE relkind IN ('r', 'p') AND attname = path[3])
      ORDER BY path[3] <> ${toLiteral(source.path[2])}, namespace <> ${namespaceSql}, id LIMIT 1),
    (${unusedIdSql})),
  ${pathSql}, ${toLiteral(source.predicate)}, ${namespaceSql}, ${toLiteral(source.namespaceColumn)})
ON CONFLICT (id) DO UPDATE SET path = excluded.path, predicate = excluded.predicate,
  namespace = excluded.namespace, namespace_column = excluded.namespace_column, has_fold_index = true`;
  const probeSql = buildDoSql(`DECLARE
  problem TEXT := (SELECT dibs.probe_source(sources) FROM dibs.sources WHERE ${isSameSourceSql});
BEGIN
  IF problem IS NOT NULL THEN RAISE '%', problem; END IF;
END`);
  return wrapWithLockTimeout(
    schemaLockSql,
    blockClaimsSql,
    `INSERT INTO dibs.settings (name, value) VALUES ('${attachedSetting}', '') ON CONFLICT DO NOTHING`,
    ...runAsRole(role, upsertSql, "SELECT dibs.compile_sources()"),
    dropOrphanedTriggersSql,
    buildSourceTriggersSql(isSameSourceSql),
    ...runAsRole(role, probeSql),
  );
}

/** Removes the sources with these `ids`, or all. `useClaims` then switches to dibs.claims. */
export function buildRemoveSourcesSql(
  role: string,
  ids: number[] | undefined,
  useClaims: boolean,
): string {
  return wrapWithLockTimeout(
    schemaLockSql,
    useClaims
      ? `ALTER TABLE dibs.claims DROP CONSTRAINT IF EXISTS stays_empty_while_attached;
DELETE FROM dibs.settings WHERE name = '${attachedSetting}'`
      : blockClaimsSql,
    `DELETE FROM dibs.sources${ids ? ` WHERE id IN (${ids.join()})` : ""}`,
    dropOrphanedTriggersSql,
    ...runAsRole(role, "SELECT dibs.compile_sources()"),
    // New triggers change the fingerprint, so cursors from before the attach stay invalid.
    claimsTriggersSql,
  );
}
