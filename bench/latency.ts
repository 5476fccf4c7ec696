import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Context, createTempDirectory } from "./context.ts";
import { startWrk } from "./load.ts";
import type { Server } from "./servers.ts";
import { workloads } from "./workloads.ts";

/** A time interval, in `getMonotonicMs` milliseconds. */
export type Period = [from: number, to: number];

export const getMonotonicMs = (): number => Number(process.hrtime.bigint()) / 1e6;

export async function measurePeriod(operation: () => Promise<unknown>): Promise<Period> {
  const from = getMonotonicMs();
  await operation();
  return [from, getMonotonicMs()];
}

/** Corrects for coordinated omission as wrk does: a slow response adds samples for the checks it delayed. */
function computeP99(checks: Period[], [from, to]: Period): number {
  const latencies = checks
    .filter(([sentAtMs, receivedAtMs]) => receivedAtMs > from && sentAtMs < to)
    .map(([sentAtMs, receivedAtMs]) => receivedAtMs - sentAtMs);
  if (latencies.length === 0) throw new Error(`No check ran between ${from} and ${to} ms.`);
  const expectedIntervalMs =
    ((to - from) * workloads.checkWithUsername.connectionCount) / latencies.length;
  for (const latency of latencies.slice()) {
    for (
      let omittedMs = latency - expectedIntervalMs;
      omittedMs > expectedIntervalMs;
      omittedMs -= expectedIntervalMs
    )
      latencies.push(omittedMs);
  }
  return Float64Array.from(latencies).sort()[Math.floor(0.99 * latencies.length)]!;
}

/** Runs `job` under a full load of checks, and returns their p99 in each period that it returns. */
export async function measureP99During(
  context: Context,
  server: Server,
  job: () => Promise<Period[]>,
): Promise<number[]> {
  const timesFile = join(createTempDirectory(context), "times");
  const loadScript = join(import.meta.dirname, "load.lua");
  await using wrk = startWrk(server, workloads.checkWithUsername, 3600, "latency.lua", {
    timesFile,
    loadScript,
  });
  await Promise.race([sleep(500), wrk.finished]);
  const periods = await job();
  wrk.child.kill("SIGINT");
  await wrk.finished;
  const lines = readFileSync(timesFile, "utf8").trim().split("\n");
  const checks = lines.map((line) => line.split(" ").map(Number) as Period);
  return periods.map((period) => computeP99(checks, period));
}
