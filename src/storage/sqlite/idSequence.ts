import type { Database } from "better-sqlite3";

/** AUTOINCREMENT keeps its counter in sqlite_sequence, which has no row before the first insert. */
export function createIdSequence(connection: Database) {
  const readLastId = () =>
    connection
      .prepare<[], number>("SELECT seq FROM sqlite_sequence WHERE name = 'claims'")
      .safeIntegers(false)
      .pluck()
      .get() ?? 0;
  const advanceLastId = connection.transaction((lastId: number) => {
    if (lastId <= readLastId()) return;
    connection.exec("DELETE FROM sqlite_sequence WHERE name = 'claims'");
    connection.prepare("INSERT INTO sqlite_sequence VALUES ('claims', ?)").run(BigInt(lastId));
  });
  return {
    readIdSequence: async () => readLastId(),
    advanceIdSequence: async (lastId: number) => advanceLastId.immediate(lastId),
  };
}
