import { type Context, openContext } from "../context.ts";
import { createDibsDatabase, type Database } from "../databases.ts";
import { assignWorkload, measureLoad, measureThroughput } from "../load.ts";
import { mapValues } from "../measure.ts";
import { getPostgresServer, setSharedBuffers, sharedBuffers, executeSql } from "../postgres.ts";
import { type Row, formatCompact, type Table } from "../report.ts";
import { filterOffEnv, startDibs } from "../servers.ts";
import { workloads } from "../workloads.ts";

async function compareFilterOnAndOff(parent: Context, database: Database): Promise<Row[]> {
  await using context = openContext(parent);
  const servers = {
    on: await startDibs(context, database),
    off: await startDibs(context, database, filterOffEnv),
  };
  await executeSql(
    database.url,
    "CREATE EXTENSION IF NOT EXISTS pg_prewarm",
    "SELECT pg_prewarm('dibs.claims_key_key')",
  );
  const createRow = (
    workload: string,
    unit: string,
    { on, off }: Record<"on" | "off", number>,
  ): Row => ({
    workload,
    unit,
    dibs: on,
    comparison: { name: "filter off", value: off },
  });
  const checkRates = await measureThroughput(context, assignWorkload(workloads.check, servers));
  const batchResults = await measureLoad(context, assignWorkload(workloads.batch, servers));
  const batchRates = mapValues(batchResults, (result) => result.requestsPerSecond);
  const cpuPerName = mapValues(batchResults, (result) => result.databaseCpuMicroseconds / 100);
  return [
    createRow(workloads.check.title, "requests/s", checkRates),
    createRow(workloads.batch.title, "requests/s", batchRates),
    createRow(`Database CPU: ${workloads.batch.title}`, "µs a name", cpuPerName),
  ];
}

/** Compares the filter on and off, with `shared_buffers` larger than the index and a tenth of it. */
export async function* runCacheSuite(context: Context): AsyncGenerator<Table> {
  const database = await createDibsDatabase(context, "PostgreSQL", context.largeNames);
  const { bytes } = await executeSql(
    database.url,
    "SELECT pg_relation_size('dibs.claims_key_key') AS bytes",
  );
  const title = `PostgreSQL, ${formatCompact(database.nameCount)} names, an index of ${Math.round(bytes / 2 ** 20)}MB`;
  yield {
    title: `${title} and a cache of ${sharedBuffers}`,
    rows: await compareFilterOnAndOff(context, database),
  };

  const smallCacheSize = `${Math.ceil(bytes / 10 / 2 ** 20)}MB`;
  const server = await getPostgresServer();
  await setSharedBuffers(server, smallCacheSize);
  context.defer(() => setSharedBuffers(server, sharedBuffers));
  yield {
    title: `${title} and a cache of ${smallCacheSize}`,
    rows: await compareFilterOnAndOff(context, database),
  };
}
