import { setTimeout as sleep } from "node:timers/promises";
import type { Context } from "../context.ts";
import { createDibsDatabase, type DatabaseKind } from "../databases.ts";
import { runLoad } from "../load.ts";
import { countFileDescriptors, getResidentMb } from "../procfs.ts";
import { formatCompact, formatNumber, type Grid } from "../report.ts";
import { executeOperation, startDibs } from "../servers.ts";
import { type Workload, workloads } from "../workloads.ts";

const sampleCount = 10;

const requestRates: [Workload, number][] = [
  [workloads.browser, 2000],
  [workloads.inline, 200],
  [workloads.distinctDocument, 100],
  [workloads.newConnection, 50],
  [workloads.batch, 100],
  [workloads.suggest, 100],
  [workloads.user, 100],
  [{ ...workloads.register, title: "Register" }, 200],
  [{ ...workloads.hold, title: "Hold" }, 50],
  [{ ...workloads.rename, title: "Rename" }, 50],
];

/** Samples memory and file descriptors under a mixed load at constant rates. */
export async function* runSoakSuite(context: Context, kind: DatabaseKind): AsyncGenerator<Grid> {
  const { duration = 1800, names } = context;
  const server = await startDibs(context, await createDibsDatabase(context, kind, names));
  const samples: string[][] = [];

  async function recordSample(label: string): Promise<void> {
    const pid = server.child.pid!;
    const { bytes } = await executeOperation(server, "{ filter { bytes } }");
    const values = [getResidentMb(pid), bytes / 1e6, countFileDescriptors(pid)];
    samples.push([label, ...values.map((value) => formatNumber(value))]);
    console.error(`${label}: ${formatNumber(values[0]!)} MB, ${values[2]} file descriptors`);
  }

  await recordSample("Before the load");
  const loadPromise = Promise.all(
    requestRates.map(([workload, requestsPerSecond]) =>
      runLoad(server, { ...workload, requestsPerSecond, connectionCount: 16 }, duration),
    ),
  );
  for (let index = 1; index < sampleCount; index++) {
    await Promise.race([
      sleep((1000 * duration) / sampleCount, undefined, { ref: false }),
      loadPromise,
    ]);
    await recordSample(`${formatNumber((index * duration) / sampleCount)} s`);
  }
  const results = await loadPromise;
  await sleep(1000 * context.seconds);
  await recordSample("After the load");

  const title = `Soak test of ${duration} s on ${kind}, ${formatCompact(names)} names`;
  yield {
    title: `${title}: resources`,
    header: ["Time", "Resident memory, MB", "Filter, MB", "File descriptors"],
    cells: samples,
  };
  yield {
    title: `${title}: traffic`,
    header: ["Workload", "Offered requests/s", "Completed requests/s", "p50, ms", "p99, ms"],
    cells: requestRates.map(([workload, offeredRate], index) => {
      const { requestsPerSecond, p50Ms, p99Ms } = results[index]!;
      const values = [offeredRate, requestsPerSecond, p50Ms, p99Ms];
      return [workload.title, ...values.map((value) => formatNumber(value, 3))];
    }),
  };
}
