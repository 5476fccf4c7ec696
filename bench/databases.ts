import { copyFileSync, existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { openStore } from "../src/storage/open.ts";
import { type Context, openContext, createTempDirectory } from "./context.ts";
import { nameSql } from "./names.ts";
import { getPostgresServer, executeSql, listDatabases } from "./postgres.ts";
import { getSeedCachePath } from "./seedCache.ts";

export const databaseKinds = ["SQLite", "PostgreSQL"] as const;
export type DatabaseKind = (typeof databaseKinds)[number];

export interface Database {
  url: string;
  /** The number of stored names, and their common prefix. */
  nameCount: number;
  prefix?: string;
  /** The number of namespaces that the names are distributed over, if any. */
  namespaceCount?: number;
}

/** Applies the migrations and installs the change-feed triggers. */
async function migrateAndInstallTriggers(databaseUrl: string): Promise<void> {
  const store = await openStore({ databaseUrl });
  await store.keySource.feed.repair();
  await store.close();
}

/** Returns the path of a seeded file without triggers, cached until the migrations change. */
async function getSqliteSeed(context: Context, nameCount: number): Promise<string> {
  const path = getSeedCachePath("sqlite", `${nameCount}.db`);
  if (existsSync(path)) return path;

  await using seedContext = openContext(context);
  const temporaryPath = join(createTempDirectory(seedContext), "seed.db");
  await migrateAndInstallTriggers(`file:${temporaryPath}`);
  const connection = new Sqlite(temporaryPath);
  const triggers = connection.prepare<[], string>(
    "SELECT name FROM sqlite_schema WHERE type = 'trigger'",
  );
  for (const name of triggers.pluck().all()) connection.exec(`DROP TRIGGER ${name}`);
  connection.exec(`
    PRAGMA journal_mode = MEMORY;
    WITH RECURSIVE numbers (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM numbers LIMIT ${nameCount})
    INSERT INTO claims (username, key) SELECT ${nameSql} AS name, ${nameSql} FROM numbers ORDER BY name;
    PRAGMA journal_mode = WAL`);
  connection.close();
  renameSync(temporaryPath, path);
  return path;
}

async function createPostgresDatabase(name: string, template = "template1"): Promise<string> {
  const { url } = await getPostgresServer();
  await executeSql(url, `CREATE DATABASE ${name} TEMPLATE ${template} STRATEGY FILE_COPY`);
  return new URL(name, url).href;
}

/** Returns the name of a seeded template database with its triggers disabled, cached between runs. */
async function getPostgresSeed(nameCount: number): Promise<string> {
  const name = `seed_${nameCount}`;
  const server = await getPostgresServer();
  if ((await listDatabases(server)).includes(name)) return name;
  const url = await createPostgresDatabase(`temporary_${name}`);
  await migrateAndInstallTriggers(url);
  await executeSql(
    url,
    "ALTER TABLE dibs.claims DISABLE TRIGGER USER",
    "SET work_mem = '1GB'",
    `INSERT INTO dibs.claims (username, key) SELECT name, name
     FROM (SELECT ${nameSql} AS name FROM generate_series(0::bigint, ${nameCount - 1}) i) names ORDER BY name`,
    "VACUUM FREEZE ANALYZE",
  );
  await executeSql(server.url, `ALTER DATABASE temporary_${name} RENAME TO ${name}`);
  return name;
}

let copyCount = 0;

/** Dibs's tables with `nameCount` names and no triggers: a comparison server has no change feed. */
export async function createComparisonDatabase(
  context: Context,
  kind: DatabaseKind,
  nameCount: number,
): Promise<Database> {
  if (kind === "SQLite") {
    const path = join(createTempDirectory(context), "dibs.db");
    copyFileSync(await getSqliteSeed(context, nameCount), path);
    return { url: `file:${path}`, nameCount };
  }
  const name = `temporary_${++copyCount}`;
  const url = await createPostgresDatabase(name, await getPostgresSeed(nameCount));
  context.defer(async () =>
    executeSql((await getPostgresServer()).url, `DROP DATABASE ${name} WITH (FORCE)`),
  );
  return { url, nameCount };
}

export async function createDibsDatabase(
  context: Context,
  kind: DatabaseKind,
  nameCount: number,
): Promise<Database> {
  const database = await createComparisonDatabase(context, kind, nameCount);
  await migrateAndInstallTriggers(database.url);
  return database;
}
