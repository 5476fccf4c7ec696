import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Context } from "./context.ts";
import { computeMedian, mapValues, sampleInterleaved } from "./measure.ts";
import { allocateNameIndexes, asciiPrefix, numbering } from "./names.ts";
import { getPostgresCpuSeconds } from "./postgres.ts";
import { loadCorePrefix, type RunningProcess, startProcess } from "./processes.ts";
import { getCpuSeconds } from "./procfs.ts";
import { apiKey, type Server } from "./servers.ts";
import type { Workload } from "./workloads.ts";

/** An upper bound on the write rate, which sizes the range of new names for one run. */
const maxWritesPerSecond = 200_000;

let seed = 0;

const isWrite = (workload: Workload): boolean => workload.query.startsWith("mutation");

/** The process fails if any response is an error or lacks `workload.expectedText`. */
export function startWrk(
  server: Server,
  workload: Workload,
  seconds: number,
  script = "load.lua",
  env: object = {},
): RunningProcess {
  const { query, variables, expectedText, clientCount = 0, requestsPerSecond = 0 } = workload;
  const headers = {
    "content-type": "application/json",
    ...(workload.requiresApiKey && { authorization: `Bearer ${apiKey}` }),
    ...workload.headers,
  };
  const command = [
    ...loadCorePrefix,
    "wrk",
    "--threads=1",
    `--connections=${workload.connectionCount}`,
    `--duration=${seconds}`,
    "--timeout=10",
    `--script=${join(import.meta.dirname, script)}`,
    ...Object.entries(headers).map(([name, value]) => `--header=${name}: ${value}`),
    `${server.url}/graphql`,
  ];
  const maxWriteCount = (requestsPerSecond || maxWritesPerSecond) * (seconds + 2);
  return startProcess(command, {
    ...numbering,
    firstNew: allocateNameIndexes(isWrite(workload) ? maxWriteCount : 0),
    storedCount: server.database.nameCount,
    prefix: server.database.prefix ?? asciiPrefix,
    namespaceCount: server.database.namespaceCount ?? 0,
    seed: ++seed,
    body: JSON.stringify({ query, variables }),
    expectedText,
    clientCount,
    requestsPerSecond,
    ...env,
  });
}

export interface LoadResult {
  requestCount: number;
  requestsPerSecond: number;
  p50Ms: number;
  p99Ms: number;
}

export async function runLoad(
  server: Server,
  workload: Workload,
  seconds: number,
): Promise<LoadResult> {
  const output = await startWrk(server, workload, seconds).finished;
  const result: LoadResult = JSON.parse(output.trim().split("\n").at(-1)!);
  if (result.requestCount === 0) {
    throw new Error(`"${workload.title}" received no response in ${seconds} s.`);
  }
  return result;
}

/** CPU times are for one request. SQLite's CPU time is part of the server's. */
export interface LoadMeasurement extends LoadResult {
  serverCpuMicroseconds: number;
  databaseCpuMicroseconds: number;
}

async function measureRun(
  server: Server,
  workload: Workload,
  seconds: number,
): Promise<LoadMeasurement> {
  const readCpuSeconds = async () => ({
    server: getCpuSeconds(server.child.pid!),
    database: server.database.url.startsWith("file:") ? 0 : await getPostgresCpuSeconds(),
  });
  const before = await readCpuSeconds();
  const result = await runLoad(server, workload, seconds);
  // A server's backlog and checkpoint would otherwise use CPU time during the next run.
  await sleep(isWrite(workload) ? 1000 : 100);
  const after = await readCpuSeconds();
  return {
    ...result,
    serverCpuMicroseconds: (1e6 * (after.server - before.server)) / result.requestCount,
    databaseCpuMicroseconds: (1e6 * (after.database - before.database)) / result.requestCount,
  };
}

export type BenchmarkTargets<Name extends string> = Record<Name, [Server, Workload]>;

export function assignWorkload<Name extends string>(
  workload: Workload,
  servers: Record<Name, Server>,
): BenchmarkTargets<Name> {
  return mapValues(servers, (server) => [server, workload]);
}

/** Warms up each target, and returns the median of each measurement over interleaved runs. */
export async function measureLoad<Name extends string>(
  context: Context,
  targets: BenchmarkTargets<Name>,
): Promise<Record<Name, LoadMeasurement>> {
  const sample = (runCount: number, seconds: number) =>
    sampleInterleaved(runCount, targets, ([server, workload]) =>
      measureRun(server, workload, seconds),
    );
  await sample(1, Math.min(2, context.seconds));
  return mapValues(await sample(context.runs, context.seconds), (runs) => {
    const fields = Object.keys(runs[0]!) as (keyof LoadMeasurement)[];
    const medians = fields.map((field) => [field, computeMedian(runs.map((run) => run[field]))]);
    return Object.fromEntries(medians);
  });
}

/** Returns the requests a second of each target. */
export async function measureThroughput<Name extends string>(
  context: Context,
  targets: BenchmarkTargets<Name>,
): Promise<Record<Name, number>> {
  return mapValues(await measureLoad(context, targets), (result) => result.requestsPerSecond);
}
