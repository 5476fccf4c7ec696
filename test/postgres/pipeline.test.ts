import { expect, test } from "@jest/globals";
import { silentLog } from "../../src/log.ts";
import { openPool } from "../../src/storage/postgres/connections.ts";
import { createPipeline, RoundTripEstimator } from "../../src/storage/postgres/pipeline.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { createPostgresDatabase, describePostgres } from "../harness/databases.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { connect } from "./connect.ts";

test.each([
  [0.1, 1],
  [0.5, 1],
  [1, 3],
  [50, 8],
])("a minimum latency of %d ms selects a pipeline depth of %i", (latencyMs, expectedDepth) => {
  const estimator = new RoundTripEstimator();
  estimator.recordSample(1_000, 1_000 + latencyMs);
  estimator.recordSample(1_100, 1_200);
  expect(estimator.getPipelineDepth()).toBe(expectedDepth);
});

test("the pipeline depth follows a lasting increase in latency", () => {
  const estimator = new RoundTripEstimator();
  estimator.recordSample(0, 0.1);
  for (let timeMs = 1_000; timeMs <= 180_000; timeMs += 1_000)
    estimator.recordSample(timeMs, timeMs + 3);
  expect(estimator.getPipelineDepth()).toBe(8);
});

describePostgres("a pipeline", () => {
  async function openPipeline() {
    const database = await createPostgresDatabase();
    const pool = openPool(database.url, 6, silentLog);
    registerCleanup(() => pool.end());
    const withClient = createPipeline(pool, new RoundTripEstimator());
    const selectValue = async (sql) =>
      (await withClient((client) => client.query(`SELECT ${sql} AS value`))).rows[0].value;
    return { database, pool, withClient, selectValue };
  }

  test("shares a connection among 500 statements, and then releases it", async () => {
    const { pool, selectValue } = await openPipeline();
    const pids = await Promise.all(
      Array.from({ length: 501 }, () => selectValue("pg_backend_pid()")),
    );
    expect(pids.filter((pid) => pid === pids[0])).toHaveLength(500);
    expect(pool.idleCount).toBe(2);
  });

  test("fails only the statement that has an error", async () => {
    const { selectValue } = await openPipeline();
    const results = await Promise.allSettled(["1", "1 / 0", "3"].map(selectValue));
    expect(results).toMatchObject([{ value: 1 }, { reason: { code: "22012" } }, { value: 3 }]);
  });

  test("leaves no backend waiting for a lock after a timeout", async () => {
    const { database, withClient } = await openPipeline();
    const executeSql = await connect(database);
    await executeSql("SELECT pg_advisory_lock(1)");
    const statement = { text: "SELECT pg_advisory_xact_lock($1)", values: [1], timeoutMs: 500 };
    const [{ pid }] = (await withClient((client) => client.query("SELECT pg_backend_pid() AS pid")))
      .rows;
    await Promise.allSettled(
      Array.from({ length: 8 }, () => withClient((client) => client.query(statement))),
    );
    const findBackends = () => executeSql(`SELECT FROM pg_stat_activity WHERE pid = ${pid}`);
    await waitUntil(async () => (await findBackends()).length === 0);
    expect(await executeSql(`SELECT FROM pg_locks WHERE pid = ${pid}`)).toEqual([]);
  });
});
