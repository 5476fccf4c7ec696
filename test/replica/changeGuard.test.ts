import { expect, test } from "@jest/globals";
import { openStore } from "../../src/storage/open.ts";
import { registerCleanup, createTempDirectory } from "../harness/cleanup.ts";
import {
  describeEachDatabase,
  describePostgres,
  createPostgresDatabase,
} from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { insertName } from "../harness/rawSql.ts";

const usernames = ["wren", "finch", "robin"];

/** Stops an instance, inserts `usernames`, runs `editChanges`, and restarts from the snapshot. */
async function getAvailableNamesAfterRestart(database, editChanges) {
  const dataDir = createTempDirectory();
  await (await openDibs(database, { dataDir })).close();
  for (const username of usernames) await insertName(database, username);
  await editChanges();
  const results = await (await openDibs(database, { dataDir })).usernamesAvailable(usernames);
  return results.filter((result) => result.available).map((result) => result.username);
}

describeEachDatabase("editing the change table", (createDatabase) => {
  const matchKey = (database, key) =>
    database.kind === "sqlite" ? `key = '${key}'` : `'${key}' = ANY (keys)`;

  test.each([
    ["deleting every row", () => "DELETE FROM changes"],
    ["deleting a middle row", (db) => `DELETE FROM changes WHERE ${matchKey(db, "finch")}`],
    ["deleting the last row", (db) => `DELETE FROM changes WHERE ${matchKey(db, "robin")}`],
    ["updating a row", (db) => `UPDATE changes SET delta = 0 WHERE ${matchKey(db, "finch")}`],
    ["updating every row", () => "UPDATE changes SET delta = 0"],
  ])("by %s while stopped causes no false negative", async (_, createSql) => {
    const database = await createDatabase();
    const editChanges = () => database.sql(createSql(database));
    expect(await getAvailableNamesAfterRestart(database, editChanges)).toEqual([]);
  });

  test("after a repair of the dropped guard still invalidates a live cursor", async () => {
    const database = await createDatabase();
    const store = await openStore({ databaseUrl: database.url });
    registerCleanup(() => store.close());
    await database.sql(
      database.kind === "sqlite"
        ? "DROP TRIGGER changes_guard_delete"
        : "DROP TRIGGER dibs_guard_delete ON changes",
    );
    expect(await store.keySource.feed.repair()).toBe(true);
    await using scan = await store.keySource.feed.scan(undefined, 0);
    for (const username of usernames) await insertName(database, username);
    await database.sql(`DELETE FROM changes WHERE ${matchKey(database, "finch")}`);
    expect(await store.keySource.feed.read(scan.cursor, 100)).not.toHaveProperty("cursor");
  });
});

describePostgres("deleting PostgreSQL change rows", () => {
  test.each([
    ["under the replica role", "SET session_replication_role = replica; DELETE FROM changes"],
    [
      "with the guard temporarily disabled",
      `ALTER TABLE changes DISABLE TRIGGER USER; DELETE FROM changes;
       ALTER TABLE changes ENABLE ALWAYS TRIGGER dibs_guard_delete,
         ENABLE ALWAYS TRIGGER dibs_guard_update`,
    ],
  ])("%s causes no false negative", async (_, sql) => {
    const database = await createPostgresDatabase();
    expect(await getAvailableNamesAfterRestart(database, () => database.sql(sql))).toEqual([]);
  });
});
