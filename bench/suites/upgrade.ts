import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { openStore } from "../../src/storage/open.ts";
import { type Context, createTempDirectory, openContext } from "../context.ts";
import { type DatabaseKind, databaseKinds } from "../databases.ts";
import { measureSeconds } from "../measure.ts";
import { nameSql } from "../names.ts";
import { executeSql, getPostgresServer } from "../postgres.ts";
import { formatCompact, type Row, type Table } from "../report.ts";
import { startDibs } from "../servers.ts";

/** Small databases that release 0.1.0 wrote. */
const fixtureDirectory = join(import.meta.dirname, "../../test/fixtures/release/0.1.0");

function createSqliteRelease(context: Context): string {
  const path = join(createTempDirectory(context), "dibs.db");
  copyFileSync(join(fixtureDirectory, "sqlite.db"), path);
  const connection = new Sqlite(path);
  // The migration replaces the triggers. Without them, the feed stays empty, as if it were pruned.
  const triggers = connection.prepare<[], string>(
    "SELECT name FROM sqlite_schema WHERE type = 'trigger'",
  );
  for (const name of triggers.pluck().all()) connection.exec(`DROP TRIGGER ${name}`);
  connection.exec(`
    PRAGMA journal_mode = MEMORY;
    PRAGMA cache_size = -1000000;
    DELETE FROM claims;
    DELETE FROM settings;
    WITH RECURSIVE numbers (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM numbers LIMIT ${context.largeNames})
    INSERT INTO claims (id, username, key, external_id)
    SELECT i + 1, ${nameSql}, ${nameSql}, 'account-' || i FROM numbers;
    PRAGMA journal_mode = WAL`);
  connection.close();
  return `file:${path}`;
}

async function createPostgresRelease(context: Context): Promise<string> {
  const { url: serverUrl } = await getPostgresServer();
  const name = "temporary_upgrade";
  await executeSql(serverUrl, `CREATE DATABASE ${name}`);
  context.defer(() => executeSql(serverUrl, `DROP DATABASE ${name} WITH (FORCE)`));
  const url = new URL(name, serverUrl).href;
  await executeSql(url, readFileSync(join(fixtureDirectory, "postgres.sql"), "utf8"));
  await executeSql(
    url,
    "TRUNCATE dibs.claims, dibs.settings",
    "ALTER TABLE dibs.claims DISABLE TRIGGER dibs_feed_insert",
    `INSERT INTO dibs.claims (id, username, key, external_id)
     SELECT i + 1, ${nameSql}, ${nameSql}, 'account-' || i
     FROM generate_series(0::bigint, ${context.largeNames - 1}) i`,
    "ALTER TABLE dibs.claims ENABLE ALWAYS TRIGGER dibs_feed_insert",
    "VACUUM FREEZE ANALYZE",
  );
  return url;
}

async function measureUpgrade(parent: Context, kind: DatabaseKind): Promise<Row[]> {
  await using context = openContext(parent);
  const url =
    kind === "SQLite" ? createSqliteRelease(context) : await createPostgresRelease(context);
  const migrationSeconds = await measureSeconds(async () =>
    (await openStore({ databaseUrl: url })).close(),
  );
  const startupSeconds = await measureSeconds(() =>
    startDibs(context, { url, nameCount: context.largeNames }),
  );
  return [
    { workload: `Migration on ${kind}`, unit: "s", dibs: migrationSeconds },
    { workload: `Then ready on ${kind}`, unit: "s", dibs: startupSeconds },
  ];
}

/** One upgrade on each database. Every user has an external id, and the names are in random order. */
export async function* runUpgradeSuite(context: Context): AsyncGenerator<Table> {
  const rows: Row[] = [];
  for (const kind of databaseKinds) rows.push(...(await measureUpgrade(context, kind)));
  yield { title: `Upgrade from 0.1.0 with ${formatCompact(context.largeNames)} names`, rows };
}
