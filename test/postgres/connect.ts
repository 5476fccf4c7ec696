import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import pg from "pg";
import { registerCleanup } from "../harness/cleanup.ts";
import { findPostgres } from "../harness/postgresServer.ts";
import { waitUntil } from "../harness/waitUntil.ts";

/** A direct SQL client that keeps its connection, and so its transaction, between statements. */
export async function connect(database) {
  const client = new pg.Client(database.url).on("error", () => {});
  await client.connect();
  registerCleanup(() => client.end());
  return async (text) => (await client.query(text)).rows;
}

export const getInsertSql = (...names) =>
  `INSERT INTO dibs.claims (username, key) VALUES ${names.map((name) => `('${name}', '${name}')`).join()}`;

export const getBulkInsertSql = (count, prefix = "user") =>
  `INSERT INTO dibs.claims (username, key)
   SELECT '${prefix}' || n, '${prefix}' || n FROM generate_series(1, ${count}) AS n`;

/** Changes a setting for the new connections. */
export const setDefault = (database, setting) =>
  database.sql(`ALTER DATABASE ${new URL(database.url).pathname.slice(1)} SET ${setting}`);

/** Creates a role with no privileges, and returns its name and connection URL. */
export async function createRole(database) {
  const role = `dibs_test_${randomBytes(6).toString("hex")}`;
  await database.sql(`CREATE ROLE ${role} LOGIN PASSWORD 'secret'`);
  registerCleanup(() => database.sql(`DROP OWNED BY ${role} CASCADE; DROP ROLE ${role}`));
  const url = Object.assign(new URL(database.url), { username: role, password: "secret" }).href;
  return { role, url };
}

export async function waitUntilBlockedOnLock(database) {
  const lockWaitersSql = `SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock'`;
  await waitUntil(async () => (await database.sql(lockWaitersSql)).length > 0);
}

/** SQL that commits once it blocks `backendCount` backends. Polling from here would race their timeouts. */
export const getCommitWhenBlockingSql = (backendCount) => `
  DO $$ BEGIN
    WHILE (SELECT count(*) FROM pg_locks
           WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))) < ${backendCount}
    LOOP PERFORM pg_sleep(0.005); END LOOP;
  END $$; COMMIT`;

/** Runs one of PostgreSQL's client programs, and returns its output. */
export const runProgram = (name, args, input) =>
  execFileSync(join(findPostgres(name), name), args, { input, encoding: "utf8", stdio: "pipe" });
