import { describe, expect, test } from "@jest/globals";
import { rebuildFilter } from "../../src/replica/rebuild.ts";
import { Replica } from "../../src/replica/replica.ts";
import { automaticSizeConfig, computeSizingPlan } from "../../src/replica/sizing.ts";
import { openStore } from "../../src/storage/open.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { createSqliteDatabase } from "../harness/databases.ts";
import { insertName } from "../harness/rawSql.ts";

async function createReplica() {
  const database = await createSqliteDatabase();
  const store = await openStore({ databaseUrl: database.url });
  registerCleanup(() => store.close());
  await insertName(database, "wren");
  const feed = { ...store.keySource.feed };
  const replica = new Replica(feed, 0);
  const buildFilter = () =>
    rebuildFilter(replica, {
      selectPlan: (keyCount) => computeSizingPlan(automaticSizeConfig, keyCount),
      save: async () => {},
      signal: new AbortController().signal,
    });
  return { database, store, feed, replica, buildFilter };
}

describe("the replica's state", () => {
  test("returns no negative result before the first build", async () => {
    const { replica } = await createReplica();
    expect(replica.mightContain(["finch"])).toEqual([true]);
    expect(replica.invalidationReason).toBe("no filter has been built yet");
  });

  test("is active after a build", async () => {
    const { replica, buildFilter } = await createReplica();
    await buildFilter();
    expect(replica.mightContain(["wren", "finch"])).toEqual([true, false]);
    expect(replica.invalidationReason).toBeUndefined();
  });

  test("is invalid from a cursor invalidation until the next build", async () => {
    const { database, replica, buildFilter } = await createReplica();
    await buildFilter();
    await database.sql("VACUUM");
    await replica.syncFromFeed();
    expect(replica.mightContain(["finch"])).toEqual([true]);
    expect(replica.invalidationReason).toContain("vacuumed");
    await buildFilter();
    expect(replica.mightContain(["finch"])).toEqual([false]);
  });

  test("returns no negative result from a failed feed read until a successful one", async () => {
    const { store, feed, replica, buildFilter } = await createReplica();
    await buildFilter();
    feed.read = () => Promise.reject(new Error("connection lost"));
    await expect(replica.syncFromFeed()).rejects.toThrow("connection lost");
    expect(replica.mightContain(["finch"])).toEqual([true]);
    feed.read = (cursor, maxRows) => store.keySource.feed.read(cursor, maxRows);
    await replica.syncFromFeed();
    expect(replica.mightContain(["finch"])).toEqual([false]);
  });

  test("has a new revision after an addition", async () => {
    const { database, replica, buildFilter } = await createReplica();
    await buildFilter();
    const { revision } = replica;
    await insertName(database, "finch");
    await replica.syncFromFeed();
    expect(replica.revision).toBeGreaterThan(revision);
  });
});
