import type { Context } from "../context.ts";
import { createDibsDatabase } from "../databases.ts";
import { runLoad } from "../load.ts";
import { formatCompact, formatNumber, type Row, type Table } from "../report.ts";
import { startDibs } from "../servers.ts";
import { workloads } from "../workloads.ts";

// The connection counts sustain the rates up to a mean latency of about 25 and 50 ms.
const mixedWorkloads = [
  { ...workloads.check, title: "Checks", requestsPerSecond: 20_000, connectionCount: 512 },
  {
    ...workloads.register,
    title: "Registrations",
    requestsPerSecond: 10_000,
    connectionCount: 512,
  },
];

/** Sends checks and registrations concurrently, at constant rates, to one instance. */
export async function* runMixedSuite(context: Context): AsyncGenerator<Table> {
  const { duration = 60, largeNames } = context;
  const server = await startDibs(
    context,
    await createDibsDatabase(context, "PostgreSQL", largeNames),
  );
  const runAll = (seconds: number) =>
    Promise.all(mixedWorkloads.map((workload) => runLoad(server, workload, seconds)));
  await runAll(Math.min(2, context.seconds));
  const results = await runAll(duration);
  const rows = mixedWorkloads.flatMap(({ title, requestsPerSecond }, index): Row[] => [
    {
      workload: `${title}, ${formatNumber(requestsPerSecond)} a second offered`,
      unit: "requests/s",
      dibs: results[index]!.requestsPerSecond,
      // Requests in flight at the end of the run are not counted.
      target: { atLeast: 0.99 * requestsPerSecond },
    },
    { workload: `${title}, p50`, unit: "ms", dibs: results[index]!.p50Ms },
    { workload: `${title}, p99`, unit: "ms", dibs: results[index]!.p99Ms },
  ]);
  yield {
    title: `Mixed load for ${duration} s on PostgreSQL, ${formatCompact(largeNames)} names`,
    rows,
  };
}
