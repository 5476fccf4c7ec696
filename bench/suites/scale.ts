import { existsSync, watch } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { waitUntil } from "../../test/harness/waitUntil.ts";
import { type Context, openContext, createTempDirectory } from "../context.ts";
import { createDibsDatabase, type Database } from "../databases.ts";
import { getMonotonicMs, measureP99During, type Period, measurePeriod } from "../latency.ts";
import { assignWorkload, measureThroughput } from "../load.ts";
import { computeMedian, measureSeconds, measureInterleaved } from "../measure.ts";
import { getNameAt, createNewName, allocateNameIndexes, writeNames } from "../names.ts";
import {
  dibsCommand,
  loadCorePrefix,
  serverCorePrefix,
  getComparisonCommand,
  startProcess,
} from "../processes.ts";
import { getResidentMb } from "../procfs.ts";
import { type Row, formatCompact, type Table } from "../report.ts";
import { executeOperation, filterOffEnv, type Server, startDibs } from "../servers.ts";
import { workloads } from "../workloads.ts";

const snapshotName = "filter.snapshot";

const waitForSnapshot = (dataDir: string) =>
  waitUntil(() => existsSync(join(dataDir, snapshotName)));

async function measureStartup(context: Context, database: Database): Promise<Row[]> {
  const empty = await createDibsDatabase(context, "SQLite", 0);
  const persistentDataEnv = { DIBS_DATA_DIR: createTempDirectory(context) };
  async function measureSecondsUntilReady(served: Database, env?: object): Promise<number> {
    await using run = openContext(context);
    return await measureSeconds(() => startDibs(run, served, env));
  }
  await measureSecondsUntilReady(database, persistentDataEnv);
  await waitForSnapshot(persistentDataEnv.DIBS_DATA_DIR);

  const driverScan = [...serverCorePrefix, ...getComparisonCommand("driverScan")];
  const starts = {
    cold: () => measureSecondsUntilReady(database),
    scan: () =>
      measureSeconds(() => startProcess(driverScan, { DIBS_DATABASE_URL: database.url }).finished),
    snapshot: () => measureSecondsUntilReady(database, persistentDataEnv),
    empty: () => measureSecondsUntilReady(empty),
    off: () => measureSecondsUntilReady(database, filterOffEnv),
  };
  const seconds = await measureInterleaved(context.runs, starts, (run) => run());
  const row = { unit: "s", filterOff: seconds.off, target: { atMost: 1.5 } };
  return [
    {
      ...row,
      workload: "Cold start",
      dibs: seconds.cold,
      comparison: { name: "driver scan", value: seconds.scan },
    },
    {
      ...row,
      workload: "Start from a snapshot",
      dibs: seconds.snapshot,
      comparison: { name: "empty database", value: seconds.empty },
    },
  ];
}

/** Call it before any lookups, while SQLite's own cache is still empty. */
async function measureMemory(on: Server, off: Server): Promise<Row> {
  await sleep(5000);
  const { bytes } = await executeOperation(on, "{ filter { bytes } }");
  return {
    workload: "Resident memory when idle, excluding the filter",
    unit: "MB",
    dibs: getResidentMb(on.child.pid!) - bytes / 1e6,
    filterOff: getResidentMb(off.child.pid!),
    target: { atMost: 200 },
  };
}

async function measureLargeThroughput(parent: Context, on: Server, off: Server): Promise<Row> {
  await using context = openContext(parent);
  const smaller = await startDibs(
    context,
    await createDibsDatabase(context, "SQLite", context.names),
  );
  const rate = await measureThroughput(
    context,
    assignWorkload(workloads.check, { on, off, smaller }),
  );
  return {
    workload: workloads.check.title,
    unit: "requests/s",
    dibs: rate.on,
    filterOff: rate.off,
    comparison: { name: `${formatCompact(context.names)} names`, value: rate.smaller },
    target: { atLeast: 0.9 },
  };
}

/** Returns the period of the rebuild, and that from creating the temporary snapshot file to renaming it. */
async function measureReconciliation(server: Server, dataDir: string): Promise<Period[]> {
  const [saving, saved] = [Promise.withResolvers<number>(), Promise.withResolvers<number>()];
  const watcher = watch(dataDir, (_, name) =>
    (name === snapshotName ? saved : saving).resolve(getMonotonicMs()),
  );
  try {
    const rebuild = await measurePeriod(() =>
      executeOperation(server, "mutation { reconcile { keys } }"),
    );
    return [rebuild, await Promise.all([saving.promise, saved.promise])];
  } finally {
    watcher.close();
  }
}

async function registerAtConstantRate(server: Server, seconds: number): Promise<void> {
  const calls: Promise<unknown>[] = [];
  for (const startedAt = getMonotonicMs(); calls.length < 1000 * seconds; await sleep(1)) {
    while (calls.length < getMonotonicMs() - startedAt) {
      calls.push(executeOperation(server, workloads.register.query, { name: createNewName() }));
    }
  }
  await Promise.all(calls);
}

/** The import has the lowest priority, so that the latency excludes wrk's scheduling delay. */
async function runBackgroundImport(context: Context, server: Server): Promise<Period> {
  const count = 300_000 * context.seconds;
  const firstIndex = allocateNameIndexes(count);
  const file = await writeNames(join(createTempDirectory(context), "names.txt"), firstIndex, count);
  const command = [...loadCorePrefix, "nice", "-n", "19", ...dibsCommand, "import", file];
  await using importing = startProcess(command, { DIBS_DATABASE_URL: server.database.url });
  const hasStarted = async () =>
    !(await executeOperation(server, workloads.check.query, { name: getNameAt(firstIndex) }))
      .available;
  await Promise.race([importing.finished, waitUntil(hasStarted, 120_000)]);
  return await measurePeriod(() =>
    Promise.race([importing.finished, sleep(1000 * context.seconds)]),
  );
}

async function measureLatency(
  context: Context,
  on: Server,
  off: Server,
  dataDir: string,
): Promise<Row[]> {
  const { runs, seconds } = context;
  const measureOnAndOff = (job: (server: Server) => Promise<Period>) =>
    measureInterleaved(runs, { on, off }, async (server) => {
      const [p99] = await measureP99During(context, server, async () => [await job(server)]);
      return p99!;
    });
  const baseline = await measureOnAndOff(() => measurePeriod(() => sleep(1000 * seconds)));
  const reconciling: number[][] = [];
  for (let run = 0; run < runs; run++) {
    reconciling.push(await measureP99During(context, on, () => measureReconciliation(on, dataDir)));
  }
  const registering = await measureOnAndOff((server) =>
    measurePeriod(() => registerAtConstantRate(server, seconds)),
  );
  const importing = await measureOnAndOff((server) => runBackgroundImport(context, server));

  const createRow = (during: string, atMost: number, ms: { on: number; off?: number }): Row => ({
    workload: `Check p99 during ${during}`,
    unit: "ms",
    dibs: ms.on,
    filterOff: ms.off,
    comparison: { name: "baseline", value: baseline.on },
    target: { atMost },
  });
  return [
    { workload: "Check p99", unit: "ms", dibs: baseline.on, filterOff: baseline.off },
    createRow("a rebuild", 2, { on: computeMedian(reconciling.map(([rebuild]) => rebuild!)) }),
    createRow("a snapshot", 2, { on: computeMedian(reconciling.map(([, snapshot]) => snapshot!)) }),
    createRow("1,000 registrations a second", 3, registering),
    createRow("another process's import", 3, importing),
  ];
}

/** Start-up, memory, throughput and latency on a large SQLite database. */
export async function* runScaleSuite(context: Context): AsyncGenerator<Table> {
  const database = await createDibsDatabase(context, "SQLite", context.largeNames);
  const rows = await measureStartup(context, database);

  const dataDir = createTempDirectory(context);
  const on = await startDibs(context, database, { DIBS_DATA_DIR: dataDir });
  const off = await startDibs(
    context,
    await createDibsDatabase(context, "SQLite", database.nameCount),
    filterOffEnv,
  );
  await waitForSnapshot(dataDir);
  rows.push(
    await measureMemory(on, off),
    await measureLargeThroughput(context, on, off),
    ...(await measureLatency(context, on, off, dataDir)),
  );
  yield { title: `SQLite, ${formatCompact(database.nameCount)} names`, rows };
}
