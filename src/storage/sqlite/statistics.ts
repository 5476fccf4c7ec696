import type { Database } from "better-sqlite3";

// ANALYZE's statistics never expire. If collected while a table was small, as the feed is after
// pruning, they turn lookups into full table scans. Without statistics, every query uses its index.

function listStatisticsSources(connection: Database): string[] {
  return connection
    .prepare<[], string>("SELECT name FROM sqlite_schema WHERE name GLOB 'sqlite_stat[14]'")
    .pluck()
    .all()
    .map((table) => `FROM ${table} WHERE tbl IN ('claims', 'changes')`)
    .filter((source) => connection.prepare(`SELECT 1 ${source}`).get());
}

export const hasStatistics = (connection: Database) => listStatisticsSources(connection).length > 0;

/** Open connections keep using the deleted statistics until the schema next changes. */
export function deleteStatistics(connection: Database): void {
  for (const source of listStatisticsSources(connection)) connection.exec(`DELETE ${source}`);
}
