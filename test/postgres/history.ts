import { expect } from "@jest/globals";
import { connect, getInsertSql } from "./connect.ts";

/**
 * Instances and direct SQL insert each name concurrently, while every instance checks it. Each must
 * then report it taken. Half of the names are deleted, and each must then report them available.
 */
export async function checkConcurrentWrites(
  database,
  instances,
  { workerCount = 6, namesPerWorker = 30 } = {},
) {
  const checkOnEachInstance = (username) =>
    Promise.all(instances.map((dibs) => dibs.usernameAvailable(username)));
  const getAvailability = async (username) =>
    (await checkOnEachInstance(username)).map((result) => result.available);
  const expectedKeys = [];
  const creatorIndexes = new Set();

  async function runWorker(workerIndex) {
    const sql = await connect(database);
    const writers = [
      ...instances.map((dibs) => async (username) => {
        const { created, refusal } = await dibs.registerUser({ username });
        return created ? "created" : refusal.code;
      }),
      async (username) =>
        (await sql(`${getInsertSql(username)} ON CONFLICT DO NOTHING RETURNING id`)).length
          ? "created"
          : "TAKEN",
    ];
    for (let n = 0; n < namesPerWorker; n++) {
      const username = `worker${workerIndex}name${n}`;
      // Direct SQL has the lowest latency, so it is omitted for every second name.
      const activeWriters = n % 2 ? writers : writers.slice(0, -1);
      const concurrentCheck = checkOnEachInstance(username);
      const outcomes = await Promise.all(
        activeWriters.map(async (write) => {
          const outcome = await write(username);
          expect(await getAvailability(username)).not.toContain(true);
          return outcome;
        }),
      );
      await concurrentCheck;
      expect(outcomes.filter((outcome) => outcome !== "TAKEN")).toEqual(["created"]);
      creatorIndexes.add(outcomes.indexOf("created"));

      if (n % 4 === 0) await instances[n % instances.length].deleteUser({ username });
      else if (n % 4 === 1) await sql(`DELETE FROM dibs.claims WHERE key = '${username}'`);
      else expectedKeys.push(username);
      if (n % 4 < 2) expect(await getAvailability(username)).not.toContain(false);
    }
  }

  await Promise.all(
    Array.from({ length: workerCount }, (_, workerIndex) => runWorker(workerIndex)),
  );
  expect(creatorIndexes.size).toBeGreaterThan(1);
  const stored = await database.sql("SELECT key FROM claims");
  expect(new Set(stored.map((row) => row.key))).toEqual(new Set(expectedKeys));
  for (const dibs of instances) {
    expect(dibs.checkCounts().byFilter).toBeGreaterThan(0);
    expect(await dibs.reconcile()).toMatchObject({
      keys: expectedKeys.length,
      countersTooLow: 0,
      countersTooHigh: 0,
    });
    // A reconciliation prunes the feed, so the others read up to it first.
    await checkOnEachInstance("anybody");
  }
}
