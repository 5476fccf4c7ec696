import { expect, jest, test } from "@jest/globals";
import { PeriodicTaskScheduler } from "../../src/concurrency/scheduler.ts";
import { loadSnapshot, saveSnapshot } from "../../src/replica/snapshot.ts";
import { createTempDirectory } from "../harness/cleanup.ts";
import { describeEachDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { insertName } from "../harness/rawSql.ts";
import { waitUntil } from "../harness/waitUntil.ts";

const minuteMs = 60_000;

// Every restart waits for a maintenance poll, so run the periodic tasks 20 times as often.
// oxlint-disable-next-line typescript/unbound-method
const { scheduleTask } = PeriodicTaskScheduler.prototype;
jest.spyOn(PeriodicTaskScheduler.prototype, "scheduleTask").mockImplementation(function (
  intervalMs,
  ...args
) {
  scheduleTask.call(this, intervalMs / 20, ...args);
});

async function readSettings(database) {
  const rows = await database.sql("SELECT name, value FROM settings");
  return Object.fromEntries(rows.map(({ name, value }) => [name, value]));
}

/** Resolves once an instance has stored its schedule and a checkpoint not older than a minute. */
function waitUntilScheduled(database) {
  return waitUntil(async () => {
    const { reconciliation, feedCheckpoints = "[]" } = await readSettings(database);
    const ageMs = Date.now() - JSON.parse(feedCheckpoints).at(-1)?.recordedAtMs;
    return reconciliation !== undefined && Math.abs(ageMs) < minuteMs;
  });
}

/** Simulates elapsed time by moving the timestamps in one setting into the past. */
async function backdateSetting(database, name, elapsedMs) {
  const value = JSON.parse((await readSettings(database))[name], (key, field) =>
    key.endsWith("Ms") ? field - elapsedMs : field,
  );
  await database.sql(
    `UPDATE settings SET value = '${JSON.stringify(value)}' WHERE name = '${name}'`,
  );
}

/** Starts an instance after `elapsedMs`, and stops it once it has enforced the retention period. */
async function restartAfter(database, elapsedMs, options = {}) {
  await backdateSetting(database, "feedCheckpoints", elapsedMs);
  const dibs = await openDibs(database, options);
  await waitUntilScheduled(database);
  await dibs.close();
}

async function readChangedKeys(database) {
  const column = database.kind === "sqlite" ? "key" : "unnest(keys)";
  const rows = await database.sql(`SELECT ${column} AS key FROM changes`);
  return [...new Set(rows.map(({ key }) => key).filter(Boolean))];
}

describeEachDatabase("feed retention", (createDatabase) => {
  async function createDatabaseWithDeletedUser(options = {}) {
    const database = await createDatabase();
    const firstInstance = await openDibs(database, options);
    await firstInstance.registerUser({ username: "wren" });
    await firstInstance.deleteUser({ username: "wren" });
    await waitUntilScheduled(database);
    await firstInstance.close();
    // The first checkpoint may precede the deletion.
    await restartAfter(database, 10 * minuteMs, options);
    return database;
  }

  test.each([true, false])(
    "prunes a deleted name after an hour, across restarts (filter: %s)",
    async (filter) => {
      const database = await createDatabaseWithDeletedUser({ filter });
      await restartAfter(database, 40 * minuteMs, { filter });
      expect(await readChangedKeys(database)).toEqual(["wren"]);
      await restartAfter(database, 25 * minuteMs, { filter });
      expect(await readChangedKeys(database)).toEqual([]);
    },
  );

  test("keeps valid a snapshot that is newer than the retention period", async () => {
    const [database, dataDir] = [await createDatabaseWithDeletedUser(), createTempDirectory()];
    await (await openDibs(database, { dataDir })).close();
    await insertName(database, "finch");
    await restartAfter(database, 65 * minuteMs);
    expect(await readChangedKeys(database)).toEqual(["finch"]);
    const dibs = await openDibs(database, { dataDir });
    expect(dibs.logEntries.map(({ msg }) => msg)).toEqual(["loaded the snapshot"]);
    expect(await dibs.usernameAvailable("finch")).toMatchObject({ available: false });
  });

  test("lasts as long as a longer reconciliation interval", async () => {
    const database = await createDatabaseWithDeletedUser();
    await restartAfter(database, 65 * minuteMs, { reconcileSeconds: 7_200 });
    expect(await readChangedKeys(database)).toEqual(["wren"]);
  });

  test("continues after the clock is set back", async () => {
    const database = await createDatabaseWithDeletedUser();
    await restartAfter(database, -1_000 * minuteMs);
    await restartAfter(database, 65 * minuteMs);
    expect(await readChangedKeys(database)).toEqual([]);
  });

  test("a reconciliation does not invalidate another instance's cursor", async () => {
    const [database, dataDir] = [await createDatabase(), createTempDirectory()];
    await (await openDibs(database, { dataDir })).close();
    await insertName(database, "finch");
    await (await openDibs(database)).reconcile();
    const dibs = await openDibs(database, { dataDir });
    expect(dibs.logEntries.map(({ msg }) => msg)).toEqual(["loaded the snapshot"]);
  });
});

describeEachDatabase("the reconciliation schedule", (createDatabase) => {
  const waitForReconciliation = (dibs) =>
    waitUntil(() => dibs.logEntries.find(({ msg }) => msg === "reconciled"));

  test("continues across a restart without a snapshot", async () => {
    const database = await createDatabase();
    const firstInstance = await openDibs(database);
    await firstInstance.registerUser({ username: "wren" });
    await waitUntilScheduled(database);
    await firstInstance.close();
    await backdateSetting(database, "reconciliation", 61 * minuteMs);
    expect(await waitForReconciliation(await openDibs(database))).toMatchObject({ keys: 1 });
  });

  test("reconciles an old snapshot although another instance has just reconciled", async () => {
    const [database, dataDir] = [await createDatabase(), createTempDirectory()];
    await (await openDibs(database, { dataDir })).close();
    const path = `${dataDir}/filter.snapshot`;
    const snapshot = await loadSnapshot(path);
    await saveSnapshot(path, { ...snapshot, builtAtMs: snapshot.builtAtMs - 61 * minuteMs });
    await (await openDibs(database)).reconcile();
    const dibs = await openDibs(database, { dataDir });
    expect(await waitForReconciliation(dibs)).toMatchObject({ countersTooLow: 0 });
  });

  test("does not reconcile at a start within the interval", async () => {
    const [database, dataDir] = [await createDatabase(), createTempDirectory()];
    const firstInstance = await openDibs(database, { dataDir });
    await waitUntilScheduled(database);
    await firstInstance.close();
    await backdateSetting(database, "reconciliation", 30 * minuteMs);
    await backdateSetting(database, "feedCheckpoints", 30 * minuteMs);
    const dibs = await openDibs(database, { dataDir });
    await waitUntilScheduled(database);
    await dibs.close();
    expect(dibs.logEntries.map(({ msg }) => msg)).toEqual(["loaded the snapshot"]);
  });

  test("stores the last report in the database", async () => {
    const database = await createDatabase();
    const report = await (await openDibs(database)).reconcile();
    const record = JSON.parse((await readSettings(database)).reconciliation);
    expect(record.lastReport).toEqual({ ...report, finishedAt: report.finishedAt.toISOString() });
  });
});
