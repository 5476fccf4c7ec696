import { expect, test } from "@jest/globals";
import { Histogram, Registry } from "prom-client";
import { createDurationHistogram } from "../../src/http/durationHistogram.ts";

function formatMetric(metric) {
  const registry = new Registry();
  registry.registerMetric(metric);
  return registry.metrics();
}

test.each([[[]], [[0, 0.0005, 0.0006, 0.3, 1, 1, 7]]])(
  "the exposition of %j equals that of prom-client's histogram",
  async (durations) => {
    const [name, help, buckets] = ["duration_seconds", "A duration.", [0.0005, 0.25, 1]];
    const expected = new Histogram({ name, help, buckets, registers: [] });
    const actual = createDurationHistogram(name, help, buckets);
    for (const seconds of durations) {
      expected.observe(seconds);
      actual.observe(seconds);
    }
    expect(await formatMetric(actual.metric)).toBe(await formatMetric(expected));
  },
);
