import type { Context } from "./context.ts";
import { assignWorkload, type LoadMeasurement, measureLoad } from "./load.ts";
import type { Row, Target } from "./report.ts";
import { serverDefinitions, type ServerName, type ServerPool } from "./serverPool.ts";
import type { Workload } from "./workloads.ts";

/** One workload, run on Dibs with the filter on and off and on the comparison servers. */
export interface ThroughputCase {
  workload: Workload;
  /** The comparison servers, each with the target ratio of Dibs's throughput to its own, if any. */
  comparisons?: { [Name in ServerName]?: { atLeast: number } | null };
  /** Compares the workload with a different one on the same Dibs server. */
  baseline?: { workload: Workload; target?: Target };
  /** Adds a row that compares Dibs under bounded staleness with Mercurius. */
  boundedStaleness?: { target?: Target };
  /** Adds a row that compares PostgreSQL's CPU time for each name with that under Mercurius. */
  databaseCpu?: { namesPerRequest: number; target?: Target };
}

export async function measureThroughputCase(
  context: Context,
  pool: ServerPool,
  { workload, comparisons = {}, baseline, boundedStaleness, databaseCpu }: ThroughputCase,
): Promise<Row[]> {
  const comparisonNames = Object.keys(comparisons) as ServerName[];
  const dibsNames: ServerName[] = ["dibs", "filter-off"];
  if (boundedStaleness) dibsNames.push("stale");
  const servers = await pool.getServers([...dibsNames, ...comparisonNames]);
  const targets = assignWorkload(workload, servers);
  if (baseline) targets.baselineWorkload = [servers.dibs!, baseline.workload];
  const results = await measureLoad(context, targets);

  const getRate = (result: LoadMeasurement) => result.requestsPerSecond;
  function createRow(
    getValue: typeof getRate,
    comparisonName?: ServerName,
    target?: Target | null,
  ): Row {
    const comparison = comparisonName && results[comparisonName];
    return {
      workload: workload.title,
      unit: "requests/s",
      dibs: getValue(results.dibs!),
      filterOff: results["filter-off"] && getValue(results["filter-off"]),
      ...(comparison && {
        comparison: { name: serverDefinitions[comparisonName].title, value: getValue(comparison) },
        target: target ?? undefined,
      }),
    };
  }

  const rows = comparisonNames
    .filter((name) => name in results)
    .map((name) => createRow(getRate, name, comparisons[name]));
  if (baseline) {
    const comparison = { name: baseline.workload.title, value: getRate(results.baselineWorkload!) };
    rows.push({ ...createRow(getRate), comparison, target: baseline.target });
  }
  if (rows.length === 0) rows.push(createRow(getRate));
  if (results.stale) {
    rows.push({
      ...createRow(getRate, "mercurius", boundedStaleness?.target),
      workload: `${workload.title}, ${serverDefinitions.stale.title}`,
      dibs: getRate(results.stale),
    });
  }
  if (databaseCpu) {
    const getCpu = (result: LoadMeasurement) =>
      result.databaseCpuMicroseconds / databaseCpu.namesPerRequest;
    rows.push({
      ...createRow(getCpu, "mercurius", databaseCpu.target),
      workload: `Database CPU: ${workload.title}`,
      unit: "µs a name",
    });
  }
  return rows;
}
