import { describe, expect, test } from "@jest/globals";
import { silentLog } from "../../src/log.ts";
import { attach } from "../../src/storage/postgres/attach/commands.ts";
import {
  createPostgresDatabase,
  createSqliteDatabase,
  describePostgres,
} from "../harness/databases.ts";
import {
  createAdditions,
  findKeys,
  followFeed,
  noChanges,
  openTestStore,
  readScanKeys,
  scanKeys,
} from "./helpers.ts";

async function createAttachedDatabase() {
  const database = await createPostgresDatabase();
  // The table has the columns of the claims table, so that the same SQL writes to every source.
  await database.sql("CREATE TABLE users (username TEXT, key TEXT)");
  await attach({ url: database.url, table: "users", column: "username", log: silentLog });
  return database;
}

const implementations = [
  {
    title: "the claims table on SQLite",
    describeSuite: describe,
    createDatabase: createSqliteDatabase,
    table: "claims",
    dropTriggerSql: "DROP TRIGGER claims_feed_insert",
    filterMode: "exact",
  },
  {
    title: "the claims table on PostgreSQL",
    describeSuite: describePostgres,
    createDatabase: createPostgresDatabase,
    table: "claims",
    dropTriggerSql: "DROP TRIGGER dibs_feed_insert ON claims",
    filterMode: "exact",
  },
  {
    title: "an attached table on PostgreSQL",
    describeSuite: describePostgres,
    createDatabase: createAttachedDatabase,
    table: "users",
    dropTriggerSql: "DROP TRIGGER dibs_feed ON users",
    filterMode: "folded",
  },
];

const resyncResult = { resyncReason: expect.any(String) };

for (const implementation of implementations) {
  const { title, describeSuite, createDatabase, table, dropTriggerSql, filterMode } =
    implementation;

  async function openKeySource(...initialUsernames) {
    const database = await createDatabase();
    const store = await openTestStore(database);
    const insertNames = (...usernames) =>
      database.sql(
        `INSERT INTO ${table} (username, key)
         VALUES ${usernames.map((name) => `('${name}', '${name.toLowerCase()}')`).join()}`,
      );
    if (initialUsernames.length > 0) await insertNames(...initialUsernames);
    const readChanges = await followFeed(store);
    return { database, store, feed: store.keySource.feed, insertNames, readChanges };
  }

  const generateNames = (count) => Array.from({ length: count }, (_, index) => `user${index}`);

  describeSuite(`KeySource contract: ${title}`, () => {
    test("a lookup returns only the keys that are claimed", async () => {
      const { store } = await openKeySource("Ada", "Bob");
      expect(await findKeys(store, ["ada", "cy"])).toEqual(["ada"]);
    });

    test("a lookup reports whether it read an attached table", async () => {
      const { store } = await openKeySource();
      const { isAttached = false } = await store.keySource.findClaimedKeys([]);
      expect(isAttached).toBe(table !== "claims");
    });

    test(`the filter mode is ${filterMode}`, async () => {
      const { store } = await openKeySource();
      expect(store.keySource.getFilterMode((await scanKeys(store)).cursor)).toBe(filterMode);
    });

    test("a scan returns every key once, across batches", async () => {
      const usernames = generateNames(2500);
      const { store } = await openKeySource(...usernames);
      expect((await scanKeys(store)).keys).toEqual(usernames.sort());
    });

    test("a scan estimates its key count", async () => {
      const { feed } = await openKeySource(...generateNames(2500));
      await using scan = await feed.scan(undefined, 1);
      expect((await scan.estimateKeys()) / 2500).toBeCloseTo(1, 1);
    });

    test("a scan's keys, cursor and changes come from one snapshot", async () => {
      const { database, store, feed, insertNames } = await openKeySource("ada");
      const { cursor } = await scanKeys(store);
      await insertNames("bob");
      await using scan = await feed.scan(cursor, 10);
      await insertNames("cy");
      await database.sql(`DELETE FROM ${table} WHERE key = 'ada'`);

      expect(scan.changes).toEqual({ cursor: scan.cursor, ...createAdditions("bob") });
      expect(await feed.read(scan.cursor, 10)).toMatchObject({ added: ["cy"], removed: ["ada"] });
      expect(await readScanKeys(scan)).toEqual(["ada", "bob"]);
    });

    test("the feed returns an insert once", async () => {
      const { insertNames, readChanges } = await openKeySource();
      await insertNames("Ada");
      expect(await readChanges()).toEqual(createAdditions("ada"));
      expect(await readChanges()).toEqual(noChanges);
    });

    test.each([
      ["a delete", `DELETE FROM ${table} WHERE key = 'ada'`, { added: [], removed: ["ada"] }],
      [
        "a key update",
        `UPDATE ${table} SET username = username || '2', key = key || '2'`,
        { added: ["ada2", "bob2"], removed: ["ada", "bob"] },
      ],
      ["an update that keeps the key", `UPDATE ${table} SET username = upper(username)`, noChanges],
    ])("the feed reflects %s", async (_, sql, expected) => {
      const { database, readChanges } = await openKeySource("ada", "bob");
      await database.sql(sql);
      expect(await readChanges()).toEqual(expected);
    });

    test("a read requires a resync on reaching maxRows", async () => {
      const { insertNames, readChanges } = await openKeySource();
      await insertNames(...generateNames(2500));
      expect(await readChanges(2500)).toEqual({
        resyncReason: expect.stringMatching(/too many changes|backlog|maxRows|max_rows/),
      });
      expect(new Set((await readChanges(2501)).added).size).toBe(2500);
    });

    test("a prune invalidates older cursors, and no later prune restores them", async () => {
      const { store, feed, insertNames } = await openKeySource();
      const older = await scanKeys(store);
      await insertNames("ada", "bob");
      const newer = await scanKeys(store);
      await feed.prune(newer.cursor);
      await feed.prune(older.cursor);
      expect(await feed.read(older.cursor, 10)).toEqual({
        resyncReason: expect.stringContaining("pruned"),
      });
      expect(await feed.read(newer.cursor, 10)).toMatchObject(noChanges);
    });

    test.each(["", "12:34:56", "a b c"])(
      "the malformed cursor %j requires a resync",
      async (cursor) => {
        const { feed } = await openKeySource("ada");
        expect(await feed.read(cursor, 10)).toEqual(resyncResult);
      },
    );

    test("another database's cursor requires a resync and prunes nothing", async () => {
      const { feed, insertNames, readChanges } = await openKeySource();
      const other = await openKeySource();
      await insertNames("ada");
      await other.insertNames("bob", "cy");
      const { cursor } = await scanKeys(other.store);
      expect(await feed.read(cursor, 10)).toEqual(resyncResult);
      await feed.prune(cursor);
      expect(await readChanges()).toEqual(createAdditions("ada"));
    });

    test("repair changes nothing while the feed is valid", async () => {
      const { feed, readChanges } = await openKeySource();
      expect(await feed.repair()).toBe(false);
      expect(await readChanges()).toEqual(noChanges);
    });

    test("a dropped trigger invalidates cursors and fails scans", async () => {
      const { database, store, readChanges } = await openKeySource();
      await database.sql(dropTriggerSql);
      expect(await readChanges()).toEqual(resyncResult);
      await expect(scanKeys(store)).rejects.toMatchObject({ code: "UNAVAILABLE" });
    });

    test("repair recreates a dropped trigger", async () => {
      const { database, store, feed, insertNames } = await openKeySource();
      await database.sql(dropTriggerSql);
      await insertNames("unseen");
      expect(await feed.repair()).toBe(true);
      expect(await feed.repair()).toBe(false);
      expect((await scanKeys(store)).keys).toEqual(["unseen"]);
      const readChanges = await followFeed(store);
      await insertNames("seen");
      expect(await readChanges()).toEqual(createAdditions("seen"));
    });
  });
}
