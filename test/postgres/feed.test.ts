import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { describePostgres, createPostgresDatabase } from "../harness/databases.ts";
import {
  createAdditions,
  findKeys,
  followFeed,
  noChanges,
  openTestStore,
  scanKeys,
} from "../storage/helpers.ts";
import {
  connect,
  getCommitWhenBlockingSql,
  getInsertSql,
  setDefault,
  waitUntilBlockedOnLock,
} from "./connect.ts";

async function openFeed(...names) {
  const database = await createPostgresDatabase();
  const store = await openTestStore(database);
  if (names.length > 0) await database.sql(getInsertSql(...names));
  return { database, store, read: await followFeed(store) };
}

const tableChangedResult = { resyncReason: "the table or its triggers have changed" };
const rewriteSql = "ALTER TABLE dibs.claims ADD noise FLOAT8 DEFAULT random()";

describePostgres("the PostgreSQL feed", () => {
  test("delivers out-of-order commits, each once", async () => {
    const { database, read } = await openFeed();
    const [first, second] = [await connect(database), await connect(database)];
    await first(`BEGIN; ${getInsertSql("first")}`);
    await second(`BEGIN; ${getInsertSql("second")}`);
    await database.sql(getInsertSql("third"));
    expect(await read()).toEqual(createAdditions("third"));
    await second("COMMIT");
    expect(await read()).toEqual(createAdditions("second"));
    await first("COMMIT");
    expect(await read()).toEqual(createAdditions("first"));
    expect(await read()).toEqual(noChanges);
  });

  test("advances past a long transaction, whose changes survive a prune", async () => {
    const { database, store } = await openFeed();
    const longTransactionSql = await connect(database);
    await longTransactionSql(`BEGIN; ${getInsertSql("slow")}`);
    await database.sql(getInsertSql("quick"));
    const { cursor, keys } = await scanKeys(store);
    expect(keys).toEqual(["quick"]);
    await longTransactionSql("COMMIT");
    await store.keySource.feed.prune(cursor);
    expect(await database.sql("SELECT keys FROM changes")).toEqual([{ keys: ["slow"] }]);
    expect(await store.keySource.feed.read(cursor, 10)).toMatchObject(createAdditions("slow"));
  });

  test.each([
    [
      "savepoints",
      `BEGIN; SAVEPOINT a; ${getInsertSql("kept")}; RELEASE a; SAVEPOINT b; ${getInsertSql("undone")};
       DELETE FROM claims; ROLLBACK TO b; COMMIT`,
      createAdditions("kept"),
    ],
    ["a rollback", `BEGIN; ${getInsertSql("undone")}; DELETE FROM claims; ROLLBACK`, noChanges],
    [
      "an upsert",
      `${getInsertSql("ada", "cy")} ON CONFLICT (key, namespace, key_tiebreaker) DO UPDATE SET username = 'Eve', key = 'eve'`,
      { added: ["cy", "eve"], removed: ["ada"] },
    ],
    ["an insert that does nothing", `${getInsertSql("ada")} ON CONFLICT DO NOTHING`, noChanges],
    [
      "the replica role",
      `SET session_replication_role = replica; ${getInsertSql("cy")}; DELETE FROM claims WHERE key = 'ada'`,
      { added: ["cy"], removed: ["ada"] },
    ],
    ["VACUUM and ANALYZE", "VACUUM (FREEZE, ANALYZE) claims", noChanges],
    ["TRUNCATE", "TRUNCATE claims", tableChangedResult],
    ["TRUNCATE of the change table", `${getInsertSql("cy")}; TRUNCATE changes`, tableChangedResult],
    ["a rewrite", rewriteSql, tableChangedResult],
  ])("reflects %s", async (_, sql, expected) => {
    const { database, read } = await openFeed("ada", "bob");
    await database.sql(sql);
    expect(await read()).toEqual(expected);
  });

  test.each([
    ["disabled", "ALTER TABLE claims DISABLE TRIGGER dibs_feed_insert", ""],
    ["dropped", "DROP TRIGGER dibs_feed_insert ON claims", ""],
    [
      "disabled and enabled",
      "ALTER TABLE claims DISABLE TRIGGER USER",
      "ALTER TABLE claims ENABLE TRIGGER USER",
    ],
  ])("requires a resync after a trigger is %s, and repairs it", async (_, before, after) => {
    const { database, store, read } = await openFeed();
    expect(await store.keySource.feed.repair()).toBe(false);
    await database.sql(`${before}; ${getInsertSql("unseen")}; ${after}`);
    expect(await read()).toEqual(tableChangedResult);
    await expect(scanKeys(store)).rejects.toMatchObject({ code: "UNAVAILABLE" });

    expect(await store.keySource.feed.repair()).toBe(true);
    expect(await store.keySource.feed.repair()).toBe(false);
    expect((await scanKeys(store)).keys).toEqual(["unseen"]);
    const readAgain = await followFeed(store);
    await database.sql(getInsertSql("seen"));
    expect(await readAgain()).toEqual(createAdditions("seen"));
  });

  test("requires a resync after a trigger is restored to its original state", async () => {
    const { database, read } = await openFeed();
    await database.sql(`ALTER TABLE claims DISABLE TRIGGER dibs_feed_insert; ${getInsertSql("unseen")};
      ALTER TABLE claims ENABLE ALWAYS TRIGGER dibs_feed_insert`);
    expect(await read()).toEqual(tableChangedResult);
  });

  test("a prune deletes more change rows than one batch", async () => {
    const { database, store } = await openFeed();
    await database.sql(`DO $$ BEGIN FOR n IN 1..2500 LOOP
      INSERT INTO claims (username, key) VALUES ('u' || n, 'u' || n); END LOOP; END $$`);
    await store.keySource.feed.prune((await scanKeys(store)).cursor);
    expect(await database.sql("SELECT FROM changes")).toEqual([]);
  });

  test("a scan and a lookup that wait for a table rewrite see its rows", async () => {
    const { database, store } = await openFeed("ada");
    const rewriter = await connect(database);
    await rewriter(`BEGIN; ${rewriteSql}`);
    const [scan, lookup] = [scanKeys(store), findKeys(store, ["ada"])];
    await rewriter(getCommitWhenBlockingSql(2));
    expect((await scan).keys).toEqual(["ada"]);
    expect(await lookup).toEqual(["ada"]);
  });

  test.each([
    ["a rewrite", rewriteSql],
    [
      "a restore",
      `CREATE TABLE dibs.restored AS TABLE dibs.claims; DROP TABLE dibs.claims;
       ALTER TABLE dibs.restored RENAME TO claims`,
    ],
  ])(
    "under a stricter default isolation, a lookup across %s returns the stored key",
    async (_, sql) => {
      const database = await createPostgresDatabase();
      const storeOpenedBefore = await openTestStore(database);
      await database.sql(getInsertSql("ada"));
      await setDefault(database, "default_transaction_isolation = serializable");
      const storeOpenedAfter = await openTestStore(database);
      const rewriter = await connect(database);
      await rewriter(`BEGIN; ${sql}`);
      const lookups = [storeOpenedBefore, storeOpenedAfter].flatMap((store) => [
        findKeys(store, ["ada"]),
        store.claims
          .findClaims({ key: ["ada"] })
          .then(({ claims }) => claims.map((found) => found.key)),
      ]);
      await rewriter(getCommitWhenBlockingSql(lookups.length));
      expect(await Promise.all(lookups)).toEqual(Array(4).fill(["ada"]));
    },
  );

  test("a rewrite waits for a scan in progress", async () => {
    const { database, store } = await openFeed("ada");
    const scan = await store.keySource.feed.scan(undefined, 10);
    const rewriting = database.sql(rewriteSql);
    await waitUntilBlockedOnLock(database);
    expect((await Array.fromAsync(scan.batches())).flat()).toEqual(["ada"]);
    await scan[Symbol.asyncDispose]();
    await rewriting;
    expect(await store.keySource.feed.read(scan.cursor, 10)).toEqual(tableChangedResult);
  });

  test("delivers every change exactly once, however transactions and prunes interleave", async () => {
    const { database, store } = await openFeed();
    const writers = await Promise.all([0, 1, 2, 3].map(() => connect(database)));
    const counts = new Map();
    let { cursor } = await scanKeys(store);
    let nameCount = 0;
    const actions = {
      insert: (sql, writer) => sql(getInsertSql(`${writer}-${nameCount++}`)),
      delete: (sql, writer) =>
        sql(
          `DELETE FROM dibs.claims WHERE id = (SELECT min(id) FROM dibs.claims WHERE key LIKE '${writer}-%')`,
        ),
      rename: (sql, writer) =>
        sql(
          `UPDATE dibs.claims SET key = key || 'x', username = key || 'x' WHERE key LIKE '${writer}-%0'`,
        ),
      rollbackToSavepoint: (sql, writer) =>
        sql(`SAVEPOINT s; ${getInsertSql(`${writer}-${nameCount++}`)}; ROLLBACK TO s`),
      commit: (sql) => sql("COMMIT; BEGIN"),
      rollback: (sql) => sql("ROLLBACK; BEGIN"),
      prune: () => store.keySource.feed.prune(cursor),
      async read() {
        const read = await store.keySource.feed.read(cursor, 50_000);
        cursor = read.cursor;
        for (const key of read.added) counts.set(key, (counts.get(key) ?? 0) + 1);
        for (const key of read.removed) counts.set(key, (counts.get(key) ?? 0) - 1);
        const stored = await readerSql("SELECT key FROM dibs.claims");
        expect(new Map([...counts].filter(([, count]) => count !== 0))).toEqual(
          new Map(stored.map((row) => [row.key, 1])),
        );
      },
    };
    const readerSql = await connect(database);
    for (const sql of writers) await sql("BEGIN");
    const step = fc.tuple(
      fc.constantFrom("insert", "insert", "commit", ...Object.keys(actions)),
      fc.nat(3),
    );
    for (const [action, writer] of await fc.sample(step, {
      seed: 4,
      numRuns: 2000,
      unbiased: true,
    })) {
      await actions[action](writers[writer], writer);
    }
    expect(counts.size).toBeGreaterThan(200);
  });
});
