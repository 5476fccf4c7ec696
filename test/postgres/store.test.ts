import { expect, test } from "@jest/globals";
import { describePostgres, createPostgresDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { createClaim, createUser, findKeys, openTestStore } from "../storage/helpers.ts";
import {
  connect,
  getBulkInsertSql,
  getCommitWhenBlockingSql,
  getInsertSql,
  setDefault,
} from "./connect.ts";

describePostgres("the PostgreSQL store", () => {
  test.each([
    ["an incorrect key", { username: "Ada", key: "bob" }],
    ["a key that is not trimmed", { username: "ada\r", key: "ada\r" }],
    ["a NUL", { externalId: "a\0b" }],
    ["an id of 0", { id: 0 }],
    [
      "a value too long to index",
      { externalId: Array.from({ length: 300 }, () => crypto.randomUUID()).join() },
    ],
  ])("%s is a row error, not a conflict or an outage", async (_, fields) => {
    const store = await openTestStore(await createPostgresDatabase());
    const invalidUser = createUser("Ada", fields);
    for (const write of [
      () => store.claims.commit({ remove: [], add: [createClaim("Cy"), invalidUser] }),
      () => store.claims.insertUsers([createUser("Cy"), invalidUser]),
    ]) {
      const error = await write().catch((thrown) => thrown);
      expect(Error.isError(error)).toBe(true);
      expect(["WriteConflictError", "DibsError"]).not.toContain(error.name);
    }
    expect(await findKeys(store, ["cy"])).toEqual([]);
  });

  test.each([
    ["external_id = 'account-1'", { externalId: "account-1" }],
    ["created_at = 'epoch'", { createdAt: new Date(0) }],
  ])(
    "a rename keeps what direct SQL commits while it waits for the row: %s",
    async (assignmentSql, expected) => {
      const database = await createPostgresDatabase();
      const [dibs, sql] = [await openDibs(database), await connect(database)];
      const { id } = (await dibs.registerUser({ username: "wren" })).user;
      await sql(`BEGIN; UPDATE dibs.claims SET ${assignmentSql}`);
      await Promise.all([
        sql(getCommitWhenBlockingSql(1)),
        dibs.renameUser({ id, newUsername: "finch" }),
      ]);
      expect(await dibs.user({ id })).toMatchObject({ username: "finch", ...expected });
    },
  );

  test("a generated id skips an explicit id later in the same import", async () => {
    const store = await openTestStore(await createPostgresDatabase());
    const fields = { id: 1, createdAt: 1_234_567_890_123 };
    await store.claims.insertUsers([createUser("a"), createUser("b", fields)]);
    expect(await store.claims.findUsers("id", [1])).toMatchObject([{ username: "b", ...fields }]);
  });

  test("a commit is synchronous even where the server's default is not", async () => {
    const database = await createPostgresDatabase();
    await setDefault(database, "synchronous_commit = off");
    const store = await openTestStore(database);
    await database.sql(
      "ALTER TABLE claims ADD commit_mode TEXT DEFAULT current_setting('synchronous_commit')",
    );
    await store.claims.commit({ remove: [], add: [createClaim("a")] });
    await store.claims.insertUsers([createUser("b")]);
    await database.sql(getInsertSql("c"));
    const rows = await database.sql("SELECT commit_mode FROM claims ORDER BY key");
    expect(rows.map((row) => row.commit_mode)).toEqual(["on", "on", "off"]);
    expect(await findKeys(store, ["a"])).toEqual(["a"]);
  });

  test("groups in opposite orders from two instances do not deadlock", async () => {
    const database = await createPostgresDatabase();
    const stores = [await openTestStore(database), await openTestStore(database)];
    // Slow rows make the two groups always overlap.
    await database.sql("ALTER TABLE claims ADD CHECK (pg_sleep(0.002) IS NOT NULL)");
    for (let round = 0; round < 3; round++) {
      const add = Array.from({ length: 50 }, (_, n) => createClaim(`r${round}n${n}`));
      const results = await Promise.allSettled([
        stores[0].claims.commit({ remove: [], add }),
        stores[1].claims.commit({ remove: [], add: add.toReversed() }),
      ]);
      const outcomes = results.map((result) => result.reason?.name ?? "committed");
      expect(new Set(outcomes)).toEqual(new Set(["WriteConflictError", "committed"]));
    }
  });

  test("an instance that stalls while it holds the write lock blocks the others only briefly", async () => {
    const database = await createPostgresDatabase();
    const store = await openTestStore(database);
    const stalledSql = await connect(database);
    await stalledSql(`BEGIN; SELECT dibs.begin_write(50); ${getInsertSql("ada")}`);
    expect(await store.claims.commit({ remove: [], add: [createClaim("ada")] })).toHaveLength(1);
    await expect(stalledSql("COMMIT")).rejects.toThrow();
  });

  test("a locked row fails only the write that needs it", async () => {
    const database = await createPostgresDatabase();
    const { claims } = await openTestStore(database);
    const sql = await connect(database);
    await sql(`BEGIN; ${getInsertSql("ada")}`);
    await expect(claims.commit({ remove: [], add: [createClaim("ada")] })).rejects.toThrow(
      /lock timeout/,
    );
    expect(await claims.commit({ remove: [], add: [createClaim("bob")] })).toHaveLength(1);
  });

  test("calls are UNAVAILABLE while the table is locked, and do not accumulate on the server", async () => {
    const database = await createPostgresDatabase();
    const { claims } = await openTestStore(database);
    const sql = await connect(database);
    await sql("BEGIN; LOCK TABLE dibs.claims");
    const startCalls = () => [
      claims.commit({ remove: [], add: [createClaim("cy")] }),
      claims.findClaims({ key: ["bob"] }),
      claims.findUsers("key", ["bob"]),
    ];
    for (let round = 0; round < 2; round++) {
      for (const { reason } of await Promise.allSettled(startCalls())) {
        expect(reason).toMatchObject({ code: "UNAVAILABLE" });
      }
    }
    const lockWaitersSql = `SELECT FROM pg_stat_activity
      WHERE datname = current_database() AND wait_event_type = 'Lock'`;
    await waitUntil(async () => (await database.sql(lockWaitersSql)).length <= 1, 2000);
    await sql("ROLLBACK");
    await Promise.all(startCalls());
  });

  test("a first import updates the planner statistics", async () => {
    const database = await createPostgresDatabase();
    const store = await openTestStore(database);
    await store.claims.insertUsers(Array.from({ length: 2000 }, (_, n) => createUser(`user${n}`)));
    const nullFractionSql = "SELECT null_frac FROM pg_stats WHERE attname = 'held_until'";
    expect(await database.sql(nullFractionSql)).toEqual([{ null_frac: 1 }]);
  });

  test.each(["", "ANALYZE dibs.claims"])(
    "deleteExpired reads only expired rows %s",
    async (analyze) => {
      const database = await createPostgresDatabase();
      const store = await openTestStore(database);
      await database.sql(`${getBulkInsertSql(20_000)};
      INSERT INTO dibs.claims (username, key, held_until, cooling_until)
      VALUES ('bob', 'bob', 'epoch', NULL), ('cy', 'cy', NULL, 'epoch'); ${analyze}`);
      expect(await store.claims.deleteExpired(Date.now(), 500)).toBe(2);
      await store.close();
      const rowsReadSql = `SELECT (seq_tup_read + idx_tup_fetch)::INT AS rows_read
      FROM pg_stat_user_tables WHERE relname = 'claims' AND n_tup_del = 2`;
      await waitUntil(async () => (await database.sql(rowsReadSql)).length > 0);
      expect((await database.sql(rowsReadSql))[0].rows_read).toBeLessThan(100);
    },
  );

  test("a scan's estimate is accurate immediately after a bulk import", async () => {
    const database = await createPostgresDatabase();
    const store = await openTestStore(database);
    await database.sql(getBulkInsertSql(300_000));
    await using scan = await store.keySource.feed.scan(undefined, 1);
    expect((await scan.estimateKeys()) / 300_000).toBeCloseTo(1, 1);
  });
});
