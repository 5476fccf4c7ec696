import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { openSession } from "../../src/storage/postgres/connections.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { describePostgres, createPostgresDatabase } from "../harness/databases.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { findPostgres, startPostgres } from "../harness/postgresServer.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { createClaim, openTestStore } from "../storage/helpers.ts";
import { connect, getInsertSql, setDefault, waitUntilBlockedOnLock } from "./connect.ts";
import { pgBouncerPath, startPgBouncer } from "./pgbouncer.ts";

const unavailableError = { code: "UNAVAILABLE" };
const standbyWaitSql = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

function waitUntilNoActiveStatement(database) {
  const activeSql = `SELECT FROM pg_stat_activity WHERE datname = current_database()
    AND backend_type = 'client backend' AND state <> 'idle' AND pid <> pg_backend_pid()`;
  return waitUntil(async () => (await database.sql(activeSql)).length === 0, 10_000);
}

/** A store whose commits wait for a synchronous standby that never connects. */
async function openStoreWithAbsentStandby(route = (database) => database) {
  const server = await startPostgres();
  registerCleanup(server.remove);
  const database = { url: server.url, sql: await connect(server) };
  await setDefault(database, "client_min_messages = error");
  const store = await openTestStore(await route(database));
  await database.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
  server.stop();
  server.start();
  database.sql = await connect(server);
  await waitUntil(() => store.settings.read().catch(() => false));
  return { database, store };
}

for (const { routeName, route, isInstalled } of [
  { routeName: "directly", route: (database) => database, isInstalled: true },
  { routeName: "through PgBouncer", route: startPgBouncer, isInstalled: pgBouncerPath },
]) {
  const describeRoute = describeIfAvailable(
    isInstalled && findPostgres(),
    "PostgreSQL and PgBouncer",
  );
  describeRoute(`a statement sent to PostgreSQL ${routeName}`, () => {
    test("stops waiting for a lock when its client times out", async () => {
      const database = await createPostgresDatabase();
      const store = await openTestStore(await route(database));
      const sql = await connect(database);
      await sql("BEGIN; LOCK dibs.claims, dibs.settings");
      await Promise.all(
        [store.claims.listUsers(0, 1), store.settings.write("a", "b"), store.settings.read()].map(
          (call) => expect(call).rejects.toMatchObject(unavailableError),
        ),
      );
      await waitUntilNoActiveStatement({
        sql: (text) => sql(`SELECT pg_stat_clear_snapshot()`).then(() => sql(text)),
      });
    });

    test("stops waiting for a synchronous standby when its client times out", async () => {
      const { database, store } = await openStoreWithAbsentStandby(route);
      await Promise.all(
        [
          store.claims.commit({ remove: [], add: [createClaim("ada")] }),
          store.settings.write("a", "b"),
        ].map((call) => expect(call).rejects.toMatchObject(unavailableError)),
      );
      await waitUntilNoActiveStatement(database);
    });

    test("is cancelled when its session is disposed", async () => {
      const database = await createPostgresDatabase();
      const sql = await connect(database);
      await sql("SELECT pg_advisory_lock(1)");
      const session = await openSession((await route(database)).url, 0);
      const query = session.query("SELECT pg_advisory_xact_lock(1)");
      query.catch(() => {});
      await waitUntilBlockedOnLock(database);
      session[Symbol.dispose]();
      await expect(query).rejects.toThrow();
      await waitUntilNoActiveStatement(database);
    });
  });
}

describeIfAvailable(findPostgres(), "PostgreSQL's server programs")(
  "a PostgreSQL commit wait",
  () => {
    test("is not acknowledged after an administrator cancels it", async () => {
      const { database, store } = await openStoreWithAbsentStandby();
      const result = store.claims
        .commit({ remove: [], add: [createClaim("ada")] })
        .catch((error) => error);
      const cancelSql = `SELECT pg_cancel_backend(pid) FROM (${standbyWaitSql}) AS waiting`;
      await waitUntil(async () => (await database.sql(cancelSql)).length > 0);
      expect(await result).toMatchObject(unavailableError);
    });
  },
);

describePostgres("expiry on PostgreSQL", () => {
  test("skips a locked row and deletes the others", async () => {
    const database = await createPostgresDatabase();
    const store = await openTestStore(database);
    const add = ["locked", "other"].map((name) => ({
      ...createClaim(name),
      heldUntil: 1,
      tokenHash: name,
    }));
    await store.claims.commit({ remove: [], add });
    const sql = await connect(database);
    await sql("BEGIN; SELECT FROM dibs.claims WHERE key = 'locked' FOR UPDATE");
    expect(await store.claims.deleteExpired(Date.now(), 100)).toBe(1);
    expect(await sql("SELECT key FROM dibs.claims")).toEqual([{ key: "locked" }]);
  });
});

/** Sets each of the timeouts that this server version has. */
async function setServerTimeouts(database, timeoutMs) {
  const settings = await database.sql(`SELECT name FROM pg_settings
    WHERE name IN ('statement_timeout', 'transaction_timeout', 'lock_timeout')`);
  for (const { name } of settings) await setDefault(database, `${name} = ${timeoutMs}`);
}

describePostgres("a PostgreSQL server's own timeouts", () => {
  test("do not end a scan", async () => {
    const database = await createPostgresDatabase();
    const store = await openTestStore(database);
    await database.sql(getInsertSql("ada"));
    await setServerTimeouts(database, 1000);
    await using scan = await store.keySource.feed.scan(undefined, 1000);
    await sleep(1200);
    expect((await Array.fromAsync(scan.batches())).flat()).toEqual(["ada"]);
  });

  test("do not end a start-up that waits for another instance's migration", async () => {
    const database = await createPostgresDatabase();
    const sql = await connect(database);
    await sql("BEGIN; SELECT pg_advisory_xact_lock(x'64696273'::INT, 0)");
    await setServerTimeouts(database, 1000);
    const [store] = await Promise.all([
      openTestStore(database),
      sql("SELECT pg_sleep(1.5); COMMIT"),
    ]);
    expect(await store.claims.listUsers(0, 1)).toEqual([]);
  });
});
