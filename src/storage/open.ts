import { existsSync, statSync } from "node:fs";
import { resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { databaseOptions, type OptionsInput } from "../config/options.ts";
import { SetupError } from "../errors.ts";
import { type Log, silentLog } from "../log.ts";
import type { DatabaseStatus } from "./status.ts";
import type { Store } from "./store.ts";

export type DatabaseOptions = OptionsInput<typeof databaseOptions>;

export type DatabaseLocation = { kind: "sqlite"; path: string } | { kind: "postgres"; url: string };

export function locateDatabase(options: DatabaseOptions): DatabaseLocation {
  const { dataDir = databaseOptions.dataDir.default, databaseUrl: url } = options;
  if (url === undefined) {
    // Without the annotation, next build copies any dibs.db in the project into its output.
    return { kind: "sqlite", path: resolve(/* turbopackIgnore: true */ dataDir, "dibs.db") };
  }
  if (/^postgres(ql)?:\/\//.test(url)) return { kind: "postgres", url };
  if (url.startsWith("file:///")) return { kind: "sqlite", path: fileURLToPath(url) };
  if (/^file:[^?]/.test(url)) return { kind: "sqlite", path: resolveSqlitePath(url) };
  throw new SetupError("The database URL must be file:PATH or postgresql://…");
}

/**
 * Ignores the query string, which Prisma URLs often have. Release 0.1.0 made it part of the file
 * name, so a file with that name may contain users.
 */
function resolveSqlitePath(url: string): string {
  const pathWithQuery = resolve(url.slice("file:".length));
  const path = resolve(url.slice("file:".length).split("?")[0]!);
  if (pathWithQuery === path || !existsSync(pathWithQuery)) return path;
  if (!existsSync(path)) return pathWithQuery;
  throw new SetupError(
    `The database URL matches two files, "${path}" and "${pathWithQuery}". Stop every instance, ` +
      "and move the file that does not hold your Dibs users to another directory.",
  );
}

/** Next.js's standalone server makes its own directory the working directory. */
function assertOutsideBuildOutput(path: string): void {
  if (!path.includes(`${sep}.next${sep}`)) return;
  throw new SetupError(
    `The SQLite file ${path} is inside .next, which next build deletes. ` +
      "Set dataDir or databaseUrl to an absolute path outside it.",
  );
}

/** Loads only the driver that it needs. Unless `canMigrate`, a pending migration is an error. */
export async function openStore(
  options: DatabaseOptions & { log?: Log | undefined; canMigrate?: boolean },
): Promise<Store> {
  const { log = silentLog, canMigrate = true } = options;
  const location = locateDatabase(options);
  if (location.kind === "sqlite") {
    assertOutsideBuildOutput(location.path);
    const { openSqliteStore } = await import("./sqlite/sqliteStore.ts");
    return openSqliteStore(location.path, canMigrate);
  }
  const { openPostgresStore } = await import("./postgres/postgresStore.ts");
  return openPostgresStore(location.url, log, canMigrate);
}

/** Unlike `openStore`, it works while a migration is pending or lookups fail, and loads no Prisma. */
export async function readDatabaseStatus(options: DatabaseOptions): Promise<DatabaseStatus> {
  const location = locateDatabase(options);
  return location.kind === "sqlite"
    ? (await import("./sqlite/status.ts")).readSqliteStatus(location.path)
    : (await import("./postgres/status.ts")).readPostgresStatus(location.url);
}

/** False if `openStore` would create the database. */
export async function databaseExists(options: DatabaseOptions): Promise<boolean> {
  const location = locateDatabase(options);
  if (location.kind === "sqlite")
    return Boolean(statSync(location.path, { throwIfNoEntry: false })?.size);
  const { readAppliedMigrations, openCheckedSession } = await import("./postgres/schema.ts");
  using session = await openCheckedSession(location.url, 10_000);
  return (await readAppliedMigrations(session)).length > 0;
}

/** For a command that reads: an empty database at a mistyped location would give wrong results. */
export async function assertDatabaseExists(options: DatabaseOptions): Promise<void> {
  if (await databaseExists(options)) return;
  const location = locateDatabase(options);
  const label = location.kind === "sqlite" ? location.path : "DIBS_DATABASE_URL";
  throw new SetupError(`There is no Dibs database at ${label}.`);
}
