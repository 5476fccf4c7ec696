import { hash, randomUUID } from "node:crypto";
import { SetupError } from "../errors.ts";
import { migrations } from "../generated/migrations.ts";

export interface AppliedMigration {
  name: string;
  checksum: string;
}

export interface MigrationConnection {
  /** The rows of the history table; none if there is no such table yet. */
  readApplied(): Promise<AppliedMigration[]>;
  /** Runs `work` in a transaction that blocks every other migrating instance. */
  runExclusive(work: () => Promise<void>): Promise<void>;
  /** Runs any number of statements. Unqualified table names must resolve to Dibs's tables. */
  run(sql: string): Promise<unknown>;
}

type Database = "sqlite" | "postgres";

/** Verifies the `applied` migrations, and returns the names of the others, in order. */
export function getPendingMigrations(database: Database, applied: AppliedMigration[]): string[] {
  const sqlByName = migrations[database];
  for (const migration of applied) verifyMigration(migration, sqlByName[migration.name]);
  return Object.keys(sqlByName).filter((name) => !applied.some((row) => row.name === name));
}

/** Replaces `applyMigrations` for a command that must not modify the database. */
export function assertMigrated(database: Database, applied: AppliedMigration[]): void {
  const pending = getPendingMigrations(database, applied);
  if (pending.length === 0) return;
  throw new SetupError(
    `The database needs the migrations ${pending.join(", ")}, which this command does not apply. ` +
      "Back it up and run dibs serve to upgrade it, or run this command on an upgraded copy.",
  );
}

/** Applies Prisma's migration files and keeps Prisma's history, so users need no Prisma CLI. */
export async function applyMigrations(
  database: Database,
  connection: MigrationConnection,
): Promise<void> {
  const readPending = async () => getPendingMigrations(database, await connection.readApplied());
  // A database that is up to date opens without a lock, and on a full disk.
  if ((await readPending()).length === 0) return;
  await connection.runExclusive(async () => {
    await connection.run(getHistoryTableSql(database === "sqlite" ? "DATETIME" : "TIMESTAMPTZ"));
    for (const name of await readPending()) {
      const sql = migrations[database][name]!;
      await connection.run(sql);
      await connection.run(`
        INSERT INTO _prisma_migrations (id, checksum, migration_name, finished_at, applied_steps_count)
        VALUES ('${randomUUID()}', '${hash("sha256", sql)}', '${name}', CURRENT_TIMESTAMP, 1)`);
    }
  });
}

function verifyMigration({ name, checksum }: AppliedMigration, sql: string | undefined): void {
  if (sql === undefined) {
    throw new SetupError(
      `The database has the migration ${name}, which this release of Dibs does not know. ` +
        "Upgrade Dibs or, if the database is another application's, give Dibs one of its own.",
    );
  }
  const expected = hash("sha256", sql);
  // Release 0.1.0 hashed the file as checked out, which may be with CRLF line endings.
  if (checksum === expected || checksum === hash("sha256", sql.replaceAll("\n", "\r\n"))) return;
  throw new SetupError(
    `The migration ${name} was applied with checksum ${checksum}, but its file has checksum ` +
      `${expected}. Reinstall Dibs, or run the build that migrated this database.`,
  );
}

function getHistoryTableSql(timeType: string): string {
  return `
    CREATE TABLE IF NOT EXISTS _prisma_migrations (
      id TEXT PRIMARY KEY NOT NULL,
      checksum TEXT NOT NULL,
      finished_at ${timeType},
      migration_name TEXT NOT NULL,
      logs TEXT,
      rolled_back_at ${timeType},
      started_at ${timeType} NOT NULL DEFAULT CURRENT_TIMESTAMP,
      applied_steps_count INTEGER NOT NULL DEFAULT 0
    )`;
}
