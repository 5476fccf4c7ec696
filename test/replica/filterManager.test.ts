import { expect, jest, test } from "@jest/globals";
import { registerCleanup, createTempDirectory } from "../harness/cleanup.ts";
import { describeEachDatabase } from "../harness/databases.ts";
import { openDibs, waitUntilFilterActive, getRefusalCode } from "../harness/library.ts";
import { insertName, insertNumberedNames } from "../harness/rawSql.ts";
import { generateNames } from "../harness/random.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { createDibs } from "../../src/dibs.ts";

describeEachDatabase("the filter", (createDatabase) => {
  test("explains a name, whose counters are incremented and decremented with its claim", async () => {
    const dibs = await openDibs(await createDatabase());
    await dibs.registerUser({ username: "Wren" });
    const { probes, block, ...explanation } = await dibs.explain(" WREN");
    expect(explanation).toMatchObject({ key: "wren", mightExist: true, exists: true });
    expect(block).toHaveLength(128);
    for (const { position, count } of probes) {
      expect(count).toBeGreaterThan(0);
      expect(block[position]).toBe(count);
    }
    expect(await dibs.filter()).toMatchObject({
      inUse: true,
      keys: 1,
      capacity: 100_000,
      hashes: probes.length,
      targetFalsePositiveRate: 0.01,
      lastReconciliation: null,
    });
    await dibs.deleteUser({ username: "wren" });
    expect(await dibs.explain("wren")).toMatchObject({
      block: Array(128).fill(0),
      mightExist: false,
      exists: false,
    });
  });

  test("is bypassed with correct results during the first build", async () => {
    const database = await createDatabase();
    await (await openDibs(database)).close();
    await insertNumberedNames(database, "early", 20_000);
    const dibs = await createDibs({ databaseUrl: database.url, dataDir: createTempDirectory() });
    expect(await dibs.usernamesAvailable(["early19999", "unused"])).toMatchObject([
      { available: false, answeredBy: "DATABASE" },
      { available: true, answeredBy: "DATABASE" },
    ]);
    await dibs.registerUser({ username: "meanwhile" });
    await dibs.deleteUser({ username: "early19999" });
    expect((await waitUntilFilterActive(dibs)).keys).toBe(20_000);
    expect(await getRefusalCode(dibs, "meanwhile")).toBe("TAKEN");
    expect(await getRefusalCode(dibs, "early19999")).toBeNull();
    await dibs.close();
  });

  test("when off has no status", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database, { filter: false });
    await insertNumberedNames(database, "name", 50);
    expect(await dibs.filter()).toBeNull();
    expect(await dibs.explain("name1")).toBeNull();
    await expect(dibs.reconfigureFilter({ capacity: 10 })).rejects.toThrow("The filter is off");
  });

  test("grows before it is full", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await dibs.reconfigureFilter({ capacity: 1_000 });
    await insertNumberedNames(database, "name", 850);
    const status = await waitUntil(async () =>
      (await dibs.filter()).capacity > 1_000 ? dibs.filter() : false,
    );
    expect(status).toMatchObject({ keys: 850, capacity: 1_700 });
  });

  test("grows after a bulk import that no single read could apply", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await insertNumberedNames(database, "bulk", 120_000);
    expect(await getRefusalCode(dibs, "bulk119999")).toBe("TAKEN");
    const status = await waitUntilFilterActive(dibs);
    expect(status.keys).toBe(120_000);
    expect(status.expectedFalsePositiveRate).toBeLessThan(0.01);
  });

  test("is resized under load, and other instances and later starts use the new size", async () => {
    const database = await createDatabase();
    const [dibs, other] = [await openDibs(database), await openDibs(database)];
    await insertNumberedNames(database, "old", 5_000);
    const resizing = dibs.reconfigureFilter({ counters: 64_000, hashes: 3 });
    for (const username of generateNames("new", 30)) await other.registerUser({ username });
    expect(await resizing).toMatchObject({
      inUse: true,
      counters: 64_000,
      hashes: 3,
      bytes: 32_000,
    });
    expect(
      (
        await dibs.usernamesAvailable([...generateNames("new", 30), ...generateNames("old", 900)])
      ).filter((result) => result.available),
    ).toEqual([]);
    await waitUntil(async () => (await other.filter()).counters === 64_000);
    expect(await (await openDibs(database)).filter()).toMatchObject({
      counters: 64_000,
      keys: 5_030,
    });
  });

  test("changes from an explicit size to a capacity, and back to automatic sizing", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await insertNumberedNames(database, "old", 5_000);
    await dibs.reconfigureFilter({ counters: 64_000, hashes: 3 });
    expect(
      await dibs.reconfigureFilter({ capacity: 8_000, falsePositiveRate: 0.001 }),
    ).toMatchObject({ capacity: 8_000, targetFalsePositiveRate: 0.001 });
    expect(await dibs.reconfigureFilter({ automatic: true })).toMatchObject({
      capacity: 100_000,
      targetFalsePositiveRate: 0.01,
    });
  });

  test("is limited by a container's memory limit, excluding the disk cache", async () => {
    const dibs = await openDibs(await createDatabase());
    registerCleanup(() => jest.restoreAllMocks());
    jest.spyOn(process, "constrainedMemory").mockReturnValue(process.memoryUsage.rss() + 200e6);
    jest.spyOn(process, "availableMemory").mockReturnValue(0);
    expect(await dibs.reconfigureFilter({ capacity: 1e6 })).toMatchObject({ capacity: 1e6 });
    await expect(dibs.reconfigureFilter({ counters: 9e8, hashes: 3 })).rejects.toMatchObject({
      code: "BAD_USER_INPUT",
      message: expect.stringContaining("needs 900 MB of memory"),
    });
  });

  test("rejects an ambiguous or impossible size without side effects", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    const initialStatus = await dibs.filter();
    const sizes = [
      {},
      { counters: 128 },
      { capacity: 5, hashes: 2 },
      { automatic: true, capacity: 5 },
      { automatic: false },
      { capacity: 0 },
      { falsePositiveRate: 1 },
      { falsePositiveRate: NaN },
      { counters: 128, hashes: 0 },
      { capacity: 2 ** 50 },
      { counters: 2 ** 52, hashes: 3 },
    ];
    for (const size of sizes)
      await expect(dibs.reconfigureFilter(size)).rejects.toMatchObject({ code: "BAD_USER_INPUT" });
    expect(await dibs.filter()).toEqual(initialStatus);
    expect(await database.sql("SELECT value FROM settings WHERE name = 'filterSize'")).toEqual([]);
  });
});

describeEachDatabase("reconciliation", (createDatabase) => {
  test("finds no drift under writes, and overlapping calls share one run", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await insertNumberedNames(database, "name", 30_000);
    const runs = Promise.all([dibs.reconcile(), dibs.reconcile()]);
    for (let index = 0; index < 20; index++) {
      await dibs.deleteUser({ username: `name${29_999 - index}` });
      await dibs.registerUser({ username: `fresh${index}` });
    }
    const [first, second] = await runs;
    expect(second).toBe(first);
    expect(first).toMatchObject({ countersTooLow: 0, countersTooHigh: 0 });
    expect(await dibs.filter()).toMatchObject({
      inUse: true,
      keys: 30_000,
      lastReconciliation: first,
    });
  });

  test("clears saturated counters", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await dibs.reconfigureFilter({ counters: 128, hashes: 4 });
    await insertNumberedNames(database, "name", 2_000);
    await dibs.filter();
    await database.sql("DELETE FROM claims");
    expect(await dibs.filter()).toMatchObject({ keys: 0, saturatedCounters: 128, fill: 1 });
    expect(await dibs.reconcile()).toMatchObject({ countersTooLow: 0, countersTooHigh: 128 });
    expect(await dibs.filter()).toMatchObject({ saturatedCounters: 0, fill: 0 });
  });

  test("runs on a schedule", async () => {
    const dibs = await openDibs(await createDatabase(), { reconcileSeconds: 0.2 });
    await dibs.registerUser({ username: "wren" });
    await waitUntil(async () => (await dibs.filter()).lastReconciliation?.keys === 1);
    expect(await getRefusalCode(dibs, "wren")).toBe("TAKEN");
  });

  test("a counter underflow triggers a rebuild", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await insertName(database, "wren");
    await database.sql(
      database.kind === "sqlite"
        ? "INSERT INTO changes (key, delta) VALUES ('wren', -1), ('wren', -1)"
        : "INSERT INTO changes (keys, delta) VALUES ('{wren,wren}', -1)",
    );
    await dibs.filter();
    expect(await getRefusalCode(dibs, "wren")).toBe("TAKEN");
    expect((await waitUntilFilterActive(dibs)).keys).toBe(1);
    await waitUntil(() =>
      dibs.logEntries.some((line) => line.reason === "a counter would have gone below zero"),
    );
  });
});
