import { randomInt } from "node:crypto";
import type { Database } from "better-sqlite3";
import { getSqliteFilterKeySql, pendingMarker, pendingSkeletonMarker } from "../keyCodec.ts";
import { nonAsciiSql, requiresSkeletonsSql } from "./computedColumns.ts";
import { hasStatistics } from "./statistics.ts";

const getDelta = (row: "old" | "new") => (row === "new" ? 1 : -1);

function getKeyChangeSql(row: "old" | "new"): string {
  return `INSERT INTO changes (key, delta) VALUES (${getSqliteFilterKeySql("key", row)}, ${getDelta(row)});`;
}

function getSkeletonChangeSql(row: "old" | "new"): string {
  return `INSERT INTO changes (key, delta) SELECT ${getSqliteFilterKeySql("skeleton", row)}, ${getDelta(row)}
    WHERE ${row}.skeleton IS NOT NULL;`;
}

const isNewNonAsciiSql = nonAsciiSql.replaceAll("username", "new.username");
const pendingChangeSql = `INSERT INTO changes (key, delta)
    SELECT iif(${isNewNonAsciiSql}, '${pendingMarker}', '${pendingSkeletonMarker}'), 1
    WHERE new.pending AND (${isNewNonAsciiSql} OR ${requiresSkeletonsSql});`;

const hasOldKeySql = "key = old.key AND namespace = old.namespace";
const isMovedSql = "old.namespace <> new.namespace";

/** While any row has a key, one has tiebreaker 0, so the unique index rejects a new row with it. */
const promoteSuccessorSql = `UPDATE claims SET key_tiebreaker = 0 WHERE ${hasOldKeySql}
    AND key_tiebreaker = (SELECT nullif(min(key_tiebreaker), 0) FROM claims WHERE ${hasOldKeySql});`;

const triggers = Object.entries({
  claims_feed_insert: `AFTER INSERT ON claims BEGIN ${getKeyChangeSql("new")} END`,
  claims_feed_insert_skeleton: `AFTER INSERT ON claims WHEN new.skeleton IS NOT NULL OR new.pending
    BEGIN ${getSkeletonChangeSql("new")} ${pendingChangeSql} END`,
  claims_feed_delete: `AFTER DELETE ON claims
    BEGIN ${getKeyChangeSql("old")} ${getSkeletonChangeSql("old")} ${promoteSuccessorSql} END`,
  claims_feed_update: `AFTER UPDATE ON claims WHEN old.key <> new.key OR ${isMovedSql}
    BEGIN ${getKeyChangeSql("new")} ${getKeyChangeSql("old")} ${promoteSuccessorSql} END`,
  claims_feed_update_skeleton: `AFTER UPDATE ON claims WHEN old.skeleton IS NOT new.skeleton OR ${isMovedSql}
    BEGIN ${getSkeletonChangeSql("new")} ${getSkeletonChangeSql("old")} END`,
  claims_feed_update_pending: `AFTER UPDATE ON claims WHEN new.pending BEGIN ${pendingChangeSql} END`,
  // Direct SQL cannot compute the skeleton of a new username, and the old one would block free
  // names. A row that it moves to another key must conflict with that key's first row.
  claims_forget_skeleton: `AFTER UPDATE OF username, key, namespace ON claims
    WHEN old.username <> new.username OR ${isMovedSql} OR (old.key <> new.key AND NOT old.pending)
    BEGIN UPDATE claims SET skeleton = NULL, pending = 1,
      key_tiebreaker = key_tiebreaker * (old.key = new.key OR old.username = new.username)
        * (old.namespace = new.namespace)
      WHERE id = new.id; END`,
  // Dibs replaces the key that direct SQL supplies for a non-ASCII username, so a repeated insert
  // would find no conflict. A trigger cannot modify `new`, so the stored row takes the supplied key
  // and becomes pending again. That restores the conflict, for every ON CONFLICT clause.
  claims_match_username: `BEFORE INSERT ON claims
    WHEN new.pending AND ${isNewNonAsciiSql} AND new.key_tiebreaker = 0
    BEGIN UPDATE claims SET key = new.key, key_tiebreaker = 0
      WHERE id = (SELECT id FROM claims
        WHERE username = new.username AND namespace = new.namespace AND ${nonAsciiSql})
      AND NOT EXISTS (SELECT 1 FROM claims WHERE key = new.key AND namespace = new.namespace); END`,
  // A cursor is valid only while its own change row exists. Deleting all earlier rows therefore
  // invalidates every cursor that has not consumed the edited row. Pruning has no earlier rows.
  changes_guard_delete: `AFTER DELETE ON changes
    BEGIN DELETE FROM changes WHERE position < old.position; END`,
  changes_guard_update: `AFTER UPDATE ON changes
    BEGIN DELETE FROM changes WHERE position <= max(old.position, new.position); END`,
}).map(([name, body]) => ({ name, sql: `CREATE TRIGGER ${name} ${body}` }));

// A dump or `.backup` resets the schema version, so an edited copy could match an old cursor.
// Dibs therefore starts the version at a random value above this one.
const minSchemaVersion = 2 ** 24;

/** True if the triggers are unmodified, and the schema version and last row can form a cursor. */
export function isFeedValid(connection: Database): boolean {
  const installedSql = connection
    .prepare("SELECT sql FROM sqlite_schema WHERE type = 'trigger'")
    .pluck()
    .all();
  return (
    triggers.every(({ sql }) => installedSql.includes(sql)) &&
    Number(connection.pragma("schema_version", { simple: true })) >= minSchemaVersion &&
    connection.prepare("SELECT 1 FROM changes LIMIT 1").get() !== undefined
  );
}

export function needsRepair(connection: Database): boolean {
  return !isFeedValid(connection) || hasStatistics(connection);
}

/** The caller holds the transaction. */
export function installFeed(connection: Database): void {
  for (const { name, sql } of triggers) connection.exec(`DROP TRIGGER IF EXISTS ${name}; ${sql}`);
  connection.exec("INSERT INTO changes (key, delta) VALUES ('', 0)");
  // The driver ignores this pragma in its safe mode.
  connection.unsafeMode(true).pragma(`schema_version = ${randomInt(minSchemaVersion, 2 ** 30)}`);
  connection.unsafeMode(false);
}
