import { type Context, isWorkloadSelected } from "../context.ts";
import type { DatabaseKind } from "../databases.ts";
import { formatCompact, type Row, type Table } from "../report.ts";
import { createServerPool } from "../serverPool.ts";
import { executeOperation, type Server } from "../servers.ts";
import { measureThroughputCase, type ThroughputCase } from "../throughputCase.ts";
import { workloads } from "../workloads.ts";

/** The keys are values of `--workloads`. Writes run last, because they cause vacuuming. */
function defineCases(kind: DatabaseKind): Record<string, ThroughputCase> {
  return {
    check: {
      workload: workloads.check,
      comparisons: { mercurius: { atLeast: 1.5 }, apollo: { atLeast: 4 }, baseline: null },
    },
    browser: {
      workload: workloads.browser,
      comparisons: { "mercurius-public": { atLeast: 2 }, baseline: null },
    },
    inline: { workload: workloads.inline, comparisons: { mercurius: { atLeast: 2 } } },
    batch: {
      workload: workloads.batch,
      comparisons: { mercurius: { atLeast: 4 }, apollo: null },
      ...(kind === "PostgreSQL" && {
        databaseCpu: { namesPerRequest: 100, target: { atMost: 0.25 } },
      }),
    },
    user: {
      workload: workloads.user,
      baseline: { workload: workloads.check, target: { atLeast: 0.5 } },
    },
    "user-taken": { workload: workloads.userTaken, baseline: { workload: workloads.check } },
    register: {
      workload: workloads.register,
      comparisons: { mercurius: { atLeast: 5 }, apollo: null },
    },
  };
}

export const throughputWorkloadNames = Object.keys(defineCases("SQLite"));

async function measureFilterNegativeRate(server: Server): Promise<Row> {
  const { byFilter, falsePositives } = await executeOperation(
    server,
    "{ checkCounts { byFilter falsePositives } }",
  );
  return {
    workload: "Free names that need no lookup",
    unit: "%",
    dibs: (100 * byFilter) / (byFilter + falsePositives),
    filterOff: 0,
    target: { atLeast: 99 },
  };
}

/** Compares Dibs with the comparison servers on a local database. */
export async function* runThroughputSuite(
  context: Context,
  kind: DatabaseKind,
): AsyncGenerator<Table> {
  const pool = createServerPool(context, kind);
  const rows: Row[] = [];
  for (const [name, throughputCase] of Object.entries(defineCases(kind))) {
    if (!isWorkloadSelected(context, name)) continue;
    rows.push(...(await measureThroughputCase(context, pool, throughputCase)));
  }
  if (!context.workloads) {
    const { dibs } = await pool.getServers(["dibs"]);
    rows.push(await measureFilterNegativeRate(dibs!));
  }
  yield { title: `${kind}, ${formatCompact(context.names)} names`, rows };
}
