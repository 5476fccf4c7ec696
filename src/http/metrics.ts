import { Counter, Gauge, Registry } from "prom-client";
import { createSingleFlight } from "../concurrency/singleFlight.ts";
import type { Dibs } from "../dibs.ts";
import type { Api } from "../graphql/api.ts";
import type { FilterStatus } from "../replica/types.ts";
import { createDurationHistogram } from "./durationHistogram.ts";

export type Metrics = ReturnType<typeof createMetrics>;

/** One value, or one for each value of `label`. */
type Samples = number | { label: string; values: Record<string, number> };

/** The registry of one scrape. */
class ScrapeRegistry extends Registry {
  add(Type: typeof Counter | typeof Gauge, name: string, help: string, samples: Samples): void {
    const config = { name, help, registers: [this] };
    if (typeof samples === "number") return new Type(config).inc(samples);
    const metric = new Type({ ...config, labelNames: [samples.label] });
    for (const [key, value] of Object.entries(samples.values)) metric.labels(key).inc(value);
  }
}

function addFilterMetrics(registry: ScrapeRegistry, filter: FilterStatus): void {
  const addGauge = registry.add.bind(registry, Gauge);
  addGauge("dibs_filter_keys", "Keys in the filter.", filter.keys);
  addGauge("dibs_filter_capacity", "Key capacity at the target rate.", filter.capacity);
  addGauge("dibs_filter_bytes", "Memory used by the counters.", filter.bytes);
  addGauge("dibs_filter_saturated_counters", "Counters saturated at 15.", filter.saturatedCounters);
  addGauge(
    "dibs_filter_expected_false_positive_rate",
    "Expected rate at the current key count.",
    filter.expectedFalsePositiveRate,
  );
  if (!filter.lastReconciliation) return;
  const { countersTooLow, countersTooHigh, finishedAt } = filter.lastReconciliation;
  addGauge("dibs_drift_counters", "Incorrect counters at the last reconciliation.", {
    label: "direction",
    values: { too_low: countersTooLow, too_high: countersTooHigh },
  });
  addGauge(
    "dibs_last_reconciliation_timestamp_seconds",
    "When the last reconciliation finished.",
    finishedAt.getTime() / 1000,
  );
}

/** A request updates the histogram and a plain counter. The rest is collected at each scrape. */
export function createMetrics(dibs: Dibs, api: Api, isReady: () => Promise<boolean>) {
  const responseCountByStatus = new Map<number, number>();
  const requestDuration = createDurationHistogram(
    "dibs_request_duration_seconds",
    "Time from receiving a GraphQL request to sending its response.",
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5],
  );

  async function scrapeMetrics(): Promise<{ contentType: string; text: string }> {
    // A scrape must succeed while the database is down.
    const [ready, filter] = await Promise.all([isReady(), dibs.filter().catch(() => null)]);
    const { byPolicy, byFilter, byDatabase, falsePositives, feedReads } = dibs.checkCounts();
    const { user, system } = process.cpuUsage();
    const registry = new ScrapeRegistry();
    const addCounter = registry.add.bind(registry, Counter);
    const addGauge = registry.add.bind(registry, Gauge);

    addCounter("dibs_checks_total", "Names checked, by the step that decided.", {
      label: "step",
      values: { policy: byPolicy, filter: byFilter, database: byDatabase },
    });
    addCounter("dibs_false_positives_total", "Free names that needed a lookup.", falsePositives);
    addCounter("dibs_feed_reads_total", "Reads of the change feed.", feedReads);
    addCounter("dibs_requests_total", "GraphQL requests, by executor.", {
      label: "lane",
      values: api.requestCountByExecutor,
    });
    addCounter("dibs_replies_total", "GraphQL responses, by HTTP status.", {
      label: "status",
      values: Object.fromEntries(responseCountByStatus),
    });
    addGauge("dibs_ready", "1 while /readyz returns 200.", Number(ready));
    addGauge("dibs_filter_in_use", "1 while the filter serves checks.", filter?.inUse ? 1 : 0);
    addCounter("process_cpu_seconds_total", "User and system CPU time.", (user + system) / 1e6);
    addGauge("process_resident_memory_bytes", "Resident memory.", process.memoryUsage.rss());
    if (filter) addFilterMetrics(registry, filter);
    registry.registerMetric(requestDuration.metric);
    return { contentType: registry.contentType, text: await registry.metrics() };
  }

  return {
    requestDuration,
    scrapeMetrics: createSingleFlight(scrapeMetrics),
    countResponse(status: number): void {
      responseCountByStatus.set(status, (responseCountByStatus.get(status) ?? 0) + 1);
    },
  };
}
