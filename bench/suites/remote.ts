import { type Context, isWorkloadSelected, openContext } from "../context.ts";
import { createDibsDatabase } from "../databases.ts";
import { measureInterleaved, measureSeconds } from "../measure.ts";
import {
  measureAddedDelayMs,
  remoteDelayMs,
  type RouteDatabase,
  startDelayProxy,
} from "../remoteDatabase.ts";
import { formatCompact, type Row, type Table } from "../report.ts";
import { createServerPool } from "../serverPool.ts";
import { startDibs } from "../servers.ts";
import { measureThroughputCase, type ThroughputCase } from "../throughputCase.ts";
import { workloads } from "../workloads.ts";

function defineCheckCase(connectionCount: number): ThroughputCase {
  return {
    workload: {
      ...workloads.check,
      connectionCount,
      title: `Check, ${connectionCount} connections`,
    },
    comparisons: { mercurius: { atLeast: 1 } },
    boundedStaleness: { target: { atLeast: 3 } },
    databaseCpu: { namesPerRequest: 1, target: { atMost: 1 } },
  };
}

/** The keys are values of `--workloads`. */
const cases: Record<string, ThroughputCase> = {
  "check-1": {
    workload: { ...workloads.check, connectionCount: 1, title: "Check, 1 connection" },
    comparisons: { mercurius: null },
    boundedStaleness: {},
  },
  "check-16": defineCheckCase(16),
  "check-64": defineCheckCase(64),
  batch: { workload: workloads.batch, comparisons: { mercurius: { atLeast: 3 } } },
  "register-1": {
    workload: { ...workloads.register, connectionCount: 1, title: "Register, 1 connection" },
    comparisons: { mercurius: { atLeast: 0.85 } },
  },
};

export const remoteWorkloadNames = [...Object.keys(cases), "cold-start"];

async function measureCases(parent: Context, routeDatabase: RouteDatabase): Promise<Row[]> {
  await using context = openContext(parent);
  const pool = createServerPool(context, "PostgreSQL", routeDatabase);
  const rows: Row[] = [];
  for (const [name, throughputCase] of Object.entries(cases)) {
    if (!isWorkloadSelected(context, name)) continue;
    rows.push(...(await measureThroughputCase(context, pool, throughputCase)));
  }
  return rows;
}

async function measureColdStart(context: Context, routeDatabase: RouteDatabase): Promise<Row> {
  const loopback = await createDibsDatabase(context, "PostgreSQL", context.largeNames);
  const databases = { loopback, remote: routeDatabase(loopback) };
  const seconds = await measureInterleaved(context.runs, databases, async (database) => {
    await using runContext = openContext(context);
    return await measureSeconds(() => startDibs(runContext, database));
  });
  return {
    workload: `Cold start, ${formatCompact(context.largeNames)} names`,
    unit: "s",
    dibs: seconds.remote,
    comparison: { name: "loopback", value: seconds.loopback },
    target: { atMost: 1.3 },
  };
}

/** Compares Dibs with Mercurius when each round trip to PostgreSQL has an added delay. */
export async function* runRemoteSuite(context: Context): AsyncGenerator<Table> {
  const routeDatabase = await startDelayProxy(context);
  const delayMs = await measureAddedDelayMs(routeDatabase);
  const rows = await measureCases(context, routeDatabase);
  if (isWorkloadSelected(context, "cold-start"))
    rows.push(await measureColdStart(context, routeDatabase));
  rows.push({ workload: "Measured delay of the proxy", unit: "ms", dibs: delayMs });
  yield {
    title: `Remote PostgreSQL (${remoteDelayMs} ms), ${formatCompact(context.names)} names`,
    rows,
  };
}
