import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { describe } from "@jest/globals";
import Sqlite from "better-sqlite3";
import pg from "pg";
import { registerCleanup, createTempDirectory } from "./cleanup.ts";
import { describeIfAvailable } from "./prerequisites.ts";

/** Creates an empty database for one test. `sql` runs one statement on a separate connection. */
export async function createSqliteDatabase() {
  const path = join(createTempDirectory(), "dibs.db");
  return {
    kind: "sqlite",
    url: `file:${path}`,
    path,
    async sql(text) {
      const connection = new Sqlite(path);
      try {
        const statement = connection.prepare(text);
        return statement.reader ? statement.all() : (statement.run(), []);
      } finally {
        connection.close();
      }
    },
  };
}

async function runQuery(url, text) {
  const client = new pg.Client({ connectionString: url, options: "-c search_path=public,dibs" });
  await client.connect();
  try {
    return (await client.query(text)).rows;
  } finally {
    await client.end();
  }
}

export async function createPostgresDatabase(serverUrl = process.env.DIBS_TEST_POSTGRES_URL) {
  const name = `dibs_test_${randomBytes(6).toString("hex")}`;
  await runQuery(serverUrl, `CREATE DATABASE ${name}`);
  registerCleanup(() => runQuery(serverUrl, `DROP DATABASE ${name} WITH (FORCE)`));
  const url = Object.assign(new URL(serverUrl), { pathname: name }).href;
  return { kind: "postgres", url, sql: (text) => runQuery(url, text) };
}

/** CI selects the tests to repeat on another server version by "PostgreSQL" in their title. */
export function describePostgres(name, tests) {
  const prerequisite = "PostgreSQL's server programs or DIBS_TEST_POSTGRES_URL";
  const title = name.includes("PostgreSQL") ? name : `${name} on PostgreSQL`;
  describeIfAvailable(process.env.DIBS_TEST_POSTGRES_URL, prerequisite)(title, tests);
}

/** Declares the same tests for both databases. `tests` receives a database factory. */
export function describeEachDatabase(name, tests) {
  describe(`${name} on SQLite`, () => tests(createSqliteDatabase));
  describePostgres(name, () => tests(createPostgresDatabase));
}
