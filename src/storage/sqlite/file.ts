import { statSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { type AppliedMigration, assertMigrated, applyMigrations } from "../migrate.ts";
import { retryOnBusy } from "./busy.ts";
import { assertNotForeignFile } from "./foreignFile.ts";
import { createPrivateFile, revokeWorldAccess } from "./permissions.ts";
import { deleteStatistics } from "./statistics.ts";
import { installFeed } from "./triggers.ts";

const startupTimeoutMs = 10_000;

/** Creates and migrates the database file as needed. Safe to run in concurrent processes. */
export async function prepareFile(path: string, canMigrate = true): Promise<void> {
  createPrivateFile(path);
  assertNotForeignFile(path, startupTimeoutMs);
  const connection = new Sqlite(path, { timeout: startupTimeoutMs });
  try {
    revokeWorldAccess(path);
    if (!canMigrate) assertMigrated("sqlite", readAppliedMigrations(connection));
    await applyMigrations("sqlite", {
      readApplied: async () => readAppliedMigrations(connection),
      async runExclusive(work) {
        connection.exec("BEGIN IMMEDIATE");
        await work();
        installFeed(connection);
        connection.exec("COMMIT");
      },
      run: async (sql) => connection.exec(sql),
    });
    await retryOnBusy(startupTimeoutMs, () => connection.pragma("journal_mode = WAL"));
    try {
      deleteStatistics(connection);
    } catch {
      // A full disk or a lock must not prevent checks. The next feed repair retries.
    }
  } finally {
    connection.close();
  }
}

export function readAppliedMigrations(connection: Sqlite.Database): AppliedMigration[] {
  if (connection.prepare("PRAGMA table_info(_prisma_migrations)").get() === undefined) return [];
  const sql = "SELECT migration_name AS name, checksum FROM _prisma_migrations";
  return connection.prepare<[], AppliedMigration>(sql).all();
}

export interface DatabaseFile {
  path: string;
  inode: number;
}

/** SQLite keeps writing to a renamed or unlinked file, which would lose acknowledged writes. */
export function hasMoved({ path, inode }: DatabaseFile): boolean {
  return statSync(path, { throwIfNoEntry: false })?.ino !== inode;
}

export function createFileMovedError({ path }: DatabaseFile): Error {
  return new Error(`${path} was moved or replaced. Restore it, or restart Dibs.`);
}
