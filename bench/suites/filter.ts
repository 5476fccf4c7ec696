import { measureFilter } from "../filter.ts";
import { type Row, formatCompact, type Table } from "../report.ts";

/** Measures the filter in isolation, at capacity. The size options do not apply. */
export async function* runFilterSuite(): AsyncGenerator<Table> {
  const { at1M, at10M, counting } = await measureFilter();
  const lookups = [
    [at1M, 1.5],
    [at10M, 1],
    [counting, 50],
  ] as const;
  const rows: Row[] = lookups.map(([{ names, library, dibsNs, libraryNs }, atLeast]) => ({
    workload: `Lookup among ${formatCompact(names)} names`,
    unit: "millions/s",
    dibs: 1000 / dibsNs,
    comparison: { name: library, value: 1000 / libraryNs },
    target: { atLeast },
  }));
  rows.push(
    ...[at1M, at10M].map(({ names, library, batchedNs, libraryNs }) => ({
      workload: `100 lookups a call among ${formatCompact(names)}`,
      unit: "millions/s",
      dibs: 1000 / batchedNs,
      comparison: { name: library, value: 1000 / libraryNs },
    })),
    { workload: "Memory", unit: "bytes a name", dibs: at10M.bytesPerName, target: { atMost: 5.7 } },
    {
      workload: "Measured false positives",
      unit: "%",
      dibs: 100 * at10M.measuredRate,
      target: { atMost: 1 },
    },
  );
  yield { title: "The filter alone, at capacity", rows };
}
