import type { Database } from "better-sqlite3";
import type { Cursor, ChangeFeedResult } from "../keySource.ts";

/**
 * `schemaVersion` changes on DROP TRIGGER, `.restore` and VACUUM. `token` is the random value in the
 * change row at `position`, which distinguishes histories that reuse a position.
 */
export function parseCursor(cursor: Cursor) {
  const [schemaVersion = NaN, position = NaN, token = NaN] = cursor.split(" ").map(Number);
  return { schemaVersion, position, token };
}

/** The caller holds a transaction, so that the rows and the cursor come from one snapshot. */
export function createFeedReader(connection: Database) {
  const schemaVersion = connection.prepare<[], number>("PRAGMA schema_version").pluck();
  const selectLastChange = connection
    .prepare<[], number[]>("SELECT position, token FROM changes ORDER BY position DESC LIMIT 1")
    .raw();
  const selectToken = connection.prepare("SELECT token FROM changes WHERE position = ?").pluck();
  // The driver returns one JSON string several times faster than the equivalent rows.
  const selectChanges = connection
    .prepare<[number], [string, string]>(
      `SELECT json_group_array(key) FILTER (WHERE delta > 0), json_group_array(key) FILTER (WHERE delta < 0)
       FROM changes WHERE position > ?`,
    )
    .raw();

  const readLatestCursor = (): Cursor =>
    [schemaVersion.get(), ...(selectLastChange.get() ?? [])].join(" ");

  function readChanges(cursor: Cursor, maxRows: number): ChangeFeedResult {
    const latestCursor = readLatestCursor();
    if (latestCursor === cursor) return { cursor, added: [], removed: [] };
    const [from, to] = [parseCursor(cursor), parseCursor(latestCursor)];
    if (from.schemaVersion !== to.schemaVersion) {
      return { resyncReason: "the database's schema changed, or it was vacuumed or restored" };
    }
    if (selectToken.get(from.position) !== from.token) {
      return { resyncReason: "the feed was pruned past the cursor, or has another history" };
    }
    if (to.position - from.position >= maxRows) {
      return { resyncReason: "the backlog is too large to apply at once" };
    }
    const [added, removed] = selectChanges.get(from.position)!;
    return { cursor: latestCursor, added: JSON.parse(added), removed: JSON.parse(removed) };
  }

  return { readLatestCursor, readChanges };
}

/** `data_version` changes only when another connection commits, so most reads run no other query. */
export function createCachedFeedReader(connection: Database) {
  const dataVersion = connection.prepare<[], number>("PRAGMA data_version").pluck();
  const readChanges = connection.transaction(createFeedReader(connection).readChanges);
  let lastRead: { version: number | undefined; cursor: Cursor } | undefined;
  return (cursor: Cursor, maxRows: number): ChangeFeedResult => {
    const version = dataVersion.get();
    if (lastRead?.cursor === cursor && lastRead.version === version)
      return { cursor, added: [], removed: [] };
    const result = readChanges(cursor, maxRows);
    if ("cursor" in result) lastRead = { version, cursor: result.cursor };
    return result;
  };
}
