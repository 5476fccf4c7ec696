import { existsSync, realpathSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { SetupError } from "../../errors.ts";

const dibsTables = ["_prisma_migrations", "claims", "settings", "changes"];

/** Throws unless the database at `path` is empty or has the Dibs schema. Never modifies the file. */
export function assertNotForeignFile(path: string, timeoutMs: number): void {
  // The target of a dangling symbolic link is about to be created.
  if (!existsSync(path)) return;
  // On close, a writable connection checkpoints an existing WAL; a read-only one leaves a new WAL behind.
  const readonly = existsSync(`${realpathSync(path)}-wal`);
  const connection = new Sqlite(path, { readonly, timeout: timeoutMs });
  try {
    const tables = connection
      .prepare<[], string>(
        "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'",
      )
      .pluck()
      .all();
    if (tables.length === 0 || dibsTables.every((table) => tables.includes(table))) return;
    throw new SetupError(
      `${path} is not a Dibs database (it has the tables ${tables.slice(0, 5).join(", ")}) and was ` +
        "not modified. Give Dibs a file of its own, and load existing names with dibs import.",
    );
  } finally {
    connection.close();
  }
}
