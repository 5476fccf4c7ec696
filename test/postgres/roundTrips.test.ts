import { expect, test } from "@jest/globals";
import { unknownHints } from "../../src/storage/settingsRepository.ts";
import { createPostgresDatabase, describePostgres } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { generateNames } from "../harness/random.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { openTestStore, scanKeys } from "../storage/helpers.ts";
import { connect, getBulkInsertSql, getInsertSql } from "./connect.ts";
import { checkConcurrentWrites } from "./history.ts";
import { createLatencyProxy } from "./latencyProxy.ts";

async function openRemoteDibs(options) {
  const database = await createPostgresDatabase();
  const proxy = await createLatencyProxy(database, 3);
  return { database, proxy, dibs: await openDibs(proxy, options) };
}

/** Starts each check once the previous one's statement is sent, while no response arrives. */
async function runOverlappingChecks({ proxy, dibs }, usernames, statementText) {
  proxy.pause();
  const checks = [];
  for (const username of usernames) {
    checks.push(dibs.usernameAvailable(username));
    await waitUntil(() => proxy.countStatements(statementText) >= checks.length, 1_500);
  }
  proxy.resume();
  return (await Promise.all(checks)).map((result) => result.available);
}

describePostgres("round trips to a distant database", () => {
  test("a check does not wait for the feed read in flight", async () => {
    const remote = await openRemoteDibs();
    const results = await runOverlappingChecks(remote, generateNames("free", 4), "read_feed");
    expect(results).toEqual([true, true, true, true]);
  });

  test("a check does not wait for the lookup in flight", async () => {
    const remote = await openRemoteDibs();
    const usernames = generateNames("taken", 4);
    await remote.database.sql(getInsertSql(...usernames));
    await remote.dibs.filter();
    const results = await runOverlappingChecks(remote, usernames, "claimed_keys");
    expect(results).toEqual([false, false, false, false]);
  });

  test("a check whose read overlaps an older one sees a name inserted between them", async () => {
    const { database, proxy, dibs } = await openRemoteDibs();
    proxy.pause();
    const olderCheck = dibs.usernameAvailable("ada");
    await waitUntil(() => proxy.countStatements("read_feed") >= 1);
    await database.sql(getInsertSql("grace"));
    const check = dibs.usernameAvailable("grace");
    await waitUntil(() => proxy.countStatements("read_feed") >= 2);
    proxy.resume();
    await olderCheck;
    expect((await check).available).toBe(false);
  });

  test("three instances and direct SQL stay consistent while reads overlap", async () => {
    const database = await createPostgresDatabase();
    const proxies = await Promise.all([3, 5, 9].map((ms) => createLatencyProxy(database, ms)));
    const instances = await Promise.all(proxies.map((proxy) => openDibs(proxy)));
    await checkConcurrentWrites(database, instances, { workerCount: 8, namesPerWorker: 16 });
  });

  test.each(["allow", "refuse"])(
    "a registration takes one round trip with lookalikes: %s",
    async (lookalikes) => {
      const { proxy, dibs } = await openRemoteDibs({ lookalikes });
      proxy.pause();
      const registration = dibs.registerUser({ username: "grace", externalId: "1" });
      await waitUntil(() => proxy.countStatements("COMMIT") >= 1, 1_500);
      proxy.pause();
      expect((await registration).created).toBe(true);
      proxy.resume();
    },
  );

  test("consecutive registrations of a taken name try to insert only once", async () => {
    const { database, proxy, dibs } = await openRemoteDibs();
    await database.sql(getInsertSql("grace"));
    for (let attempt = 0; attempt < 3; attempt++)
      expect((await dibs.registerUser({ username: "Grace" })).refusal.code).toBe("TAKEN");
    expect(proxy.statements.filter((sql) => sql.includes("AS guard"))).toHaveLength(1);
  });

  test("concurrent user lookups share one statement", async () => {
    const { database, proxy, dibs } = await openRemoteDibs();
    const usernames = generateNames("taken", 50);
    await database.sql(getInsertSql(...usernames));
    await dibs.filter();
    const users = await Promise.all(usernames.map((username) => dibs.user({ username })));
    expect(users.map((user) => user.username)).toEqual(usernames);
    expect(proxy.countStatements('FROM "dibs"."claims"')).toBe(1);
  });

  test("the lookup of an absent username reads only the feed", async () => {
    const { proxy, dibs } = await openRemoteDibs();
    expect(await dibs.user({ username: "absent" })).toBeNull();
    expect(proxy.countStatements('FROM "dibs"."claims"')).toBe(0);
  });

  test("a scan keeps a bounded window of fetches in flight", async () => {
    const database = await createPostgresDatabase();
    const proxy = await createLatencyProxy(database, 3);
    const store = await openTestStore(proxy);
    await database.sql(getBulkInsertSql(20_500));
    await store.keySource.feed.repair();
    await using scan = await store.keySource.feed.scan(undefined, 1);
    proxy.pause();
    const batchesPromise = Array.fromAsync(scan.batches());
    await waitUntil(() => proxy.countStatements("FETCH") >= 16);
    expect(proxy.countStatements("FETCH")).toBe(16);
    proxy.resume();
    expect(new Set((await batchesPromise).flat()).size).toBe(20_500);
  });
});

describePostgres("an idle instance", () => {
  const isPoll = (sql) => sql.includes("get_maintenance_hints($1");
  const waitUntilOnlyPolling = ({ statements }) =>
    waitUntil(() => statements.length >= 3 && statements.slice(-3).every(isPoll));

  test.each([true, false])(
    "sends at most one statement a second with filter: %s",
    async (filter) => {
      const startedAtMs = performance.now();
      const { proxy } = await openRemoteDibs({ filter });
      await waitUntilOnlyPolling(proxy);
      const elapsedSeconds = (performance.now() - startedAtMs) / 1_000;
      expect(proxy.statements.filter(isPoll).length).toBeLessThanOrEqual(elapsedSeconds);
    },
  );

  test("reads the feed after another writer's change", async () => {
    const { database, proxy, dibs } = await openRemoteDibs();
    await waitUntilOnlyPolling(proxy);
    const { feedReads } = dibs.checkCounts();
    await database.sql(getInsertSql("grace"));
    await waitUntil(() => dibs.checkCounts().feedReads > feedReads);
    expect((await dibs.usernameAvailable("grace")).available).toBe(false);
  });

  test("advances its cursor, so that pruning does not invalidate it", async () => {
    const { database, proxy, dibs } = await openRemoteDibs();
    await waitUntilOnlyPolling(proxy);
    await database.sql("SELECT pg_current_xact_id()");
    const store = await openTestStore(database);
    const { cursor } = await scanKeys(store);
    proxy.statements.length = 0;
    await waitUntil(() => proxy.statements.filter(isPoll).length >= 2);
    await store.keySource.feed.prune(cursor);
    expect((await dibs.usernameAvailable("grace")).answeredBy).toBe("FILTER");
    expect(dibs.logEntries.filter(({ msg }) => msg === "built the filter")).toHaveLength(1);
  });

  test("deletes a hold and a cooldown when they expire", async () => {
    const { database, proxy } = await openRemoteDibs({ filter: false });
    await waitUntilOnlyPolling(proxy);
    for (const column of ["held_until", "cooling_until"]) {
      await database.sql(`INSERT INTO claims (username, key, ${column})
        VALUES ('grace', 'grace', timezone('UTC', now()))`);
      await waitUntil(async () => (await database.sql("SELECT FROM claims")).length === 0);
    }
    expect(proxy.countStatements("DELETE FROM dibs.claims")).toBeGreaterThan(0);
  });

  test.each(["claims", "changes"])("reads the settings while %s is locked", async (table) => {
    const database = await createPostgresDatabase();
    const store = await openTestStore(database);
    await store.settings.write("filterSize", "stored");
    await store.keySource.feed.repair();
    const { cursor } = await scanKeys(store);
    await (
      await connect(database)
    )(`BEGIN; LOCK dibs.${table}`);
    expect(await store.settings.poll(cursor, false)).toMatchObject({
      values: { filterSize: "stored" },
      hints: unknownHints,
    });
  });
});
