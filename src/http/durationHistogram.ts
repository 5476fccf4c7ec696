import type { Metric } from "prom-client";

/** A histogram without labels. prom-client's `observe` hashes labels and formats numbers as keys. */
export function createDurationHistogram(name: string, help: string, bucketSeconds: number[]) {
  const upperBounds = [...bucketSeconds, Infinity];
  const bucketCounts = new Float64Array(upperBounds.length);
  let sumSeconds = 0;

  function collectSamples() {
    let count = 0;
    const buckets = upperBounds.map((bound, index) => ({
      metricName: `${name}_bucket`,
      labels: { le: bound === Infinity ? "+Inf" : bound },
      value: (count += bucketCounts[index]!),
    }));
    const values = [
      ...buckets,
      { metricName: `${name}_sum`, labels: {}, value: sumSeconds },
      { metricName: `${name}_count`, labels: {}, value: count },
    ];
    return { name, help, type: "histogram", values };
  }

  return {
    /** A registry reads only `name` and `get`. */
    metric: { name, get: collectSamples } as unknown as Metric,
    observe(seconds: number): void {
      bucketCounts[upperBounds.findIndex((bound) => seconds <= bound)]!++;
      sumSeconds += seconds;
    },
  };
}
