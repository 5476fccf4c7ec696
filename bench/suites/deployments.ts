import { type Context, openContext } from "../context.ts";
import type { DatabaseKind } from "../databases.ts";
import { assignWorkload, measureLoad } from "../load.ts";
import { remoteDelayMs, startDelayProxy } from "../remoteDatabase.ts";
import { formatCompact, formatNumber, type Grid } from "../report.ts";
import { createServerPool, type ServerName } from "../serverPool.ts";
import { executeOperation } from "../servers.ts";
import { workloads } from "../workloads.ts";

/** A constant rate below saturation, so that the latency excludes queueing. */
const workload = { ...workloads.browser, requestsPerSecond: 2000 };

interface Deployment {
  title: string;
  kind: DatabaseKind;
  isRemote?: boolean;
}

const deployments: Deployment[] = [
  { title: "Embedded SQLite", kind: "SQLite" },
  { title: "Local PostgreSQL", kind: "PostgreSQL" },
  { title: `Remote PostgreSQL (${remoteDelayMs} ms)`, kind: "PostgreSQL", isRemote: true },
];

const filterModes = { dibs: "on", "filter-off": "off", stale: "on, 100 ms staleness" };

async function measureDeployment(
  parent: Context,
  { title, kind, isRemote }: Deployment,
): Promise<string[][]> {
  await using context = openContext(parent);
  const pool = createServerPool(
    context,
    kind,
    isRemote ? await startDelayProxy(context) : undefined,
  );
  const servers = await pool.getServers(Object.keys(filterModes) as ServerName[]);
  const results = await measureLoad(context, assignWorkload(workload, servers));
  const cells: string[][] = [];
  for (const [name, result] of Object.entries(results)) {
    const { total, byDatabase, feedReads } = await executeOperation(
      servers[name]!,
      "{ checkCounts { total byDatabase feedReads } }",
    );
    const values = [
      result.requestsPerSecond,
      result.p50Ms,
      result.p99Ms,
      (100 * byDatabase) / total,
      (100 * feedReads) / total,
      result.serverCpuMicroseconds,
    ];
    cells.push([
      title,
      filterModes[name as keyof typeof filterModes],
      ...values.map((value) => formatNumber(value, 3)),
      kind === "SQLite" ? "in Dibs" : formatNumber(result.databaseCpuMicroseconds, 3),
    ]);
  }
  return cells;
}

/** Measures the latency and database load of a browser check for each deployment and filter mode. */
export async function* runDeploymentsSuite(context: Context): AsyncGenerator<Grid> {
  const cells: string[][] = [];
  for (const deployment of deployments)
    cells.push(...(await measureDeployment(context, deployment)));
  yield {
    title: `Browser checks at a constant rate, ${formatCompact(context.names)} names`,
    header: [
      "Deployment",
      "Filter",
      "Checks/s",
      "p50, ms",
      "p99, ms",
      "Lookups per 100 checks",
      "Feed reads per 100 checks",
      "Dibs CPU, µs a check",
      "Database CPU, µs a check",
    ],
    cells,
  };
}
