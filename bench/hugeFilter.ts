// Measures a filter of more than 2³² counters and 2³¹ bytes. It takes minutes and 3 GB of both memory
// and disk, so it is not a suite: node bench/hugeFilter.ts [NAME_COUNT]
import { createReadStream } from "node:fs";
import { mkdtempDisposable, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CountingBloomFilter, expectedFalsePositiveRate } from "../src/filter/index.ts";
import { measureSeconds } from "./measure.ts";
import { getNameAt, numbering } from "./names.ts";

const nameCount = Number(process.argv[2] ?? 500_000_000);
const absentNameCount = 10_000_000;

function* generateBatches(firstIndex: number, count: number): Generator<string[]> {
  for (let generatedCount = 0; generatedCount < count;) {
    const batch = [];
    while (batch.length < 1000 && generatedCount < count)
      batch.push(getNameAt(firstIndex + generatedCount++));
    yield batch;
  }
}

function countPresent(filter: CountingBloomFilter, firstIndex: number, count: number): number {
  let presentCount = 0;
  for (const batch of generateBatches(firstIndex, count))
    presentCount += filter.hasEach(batch).filter(Boolean).length;
  return presentCount;
}

await using directory = await mkdtempDisposable(join(tmpdir(), "dibs-huge-filter-"));
const path = join(directory.path, "filter");

const built = CountingBloomFilter.create({ capacity: nameCount, falsePositiveRate: 0.01 });
const addSeconds = await measureSeconds(async () => {
  for (const batch of generateBatches(0, nameCount)) built.addEach(batch);
});
const falsePositives = countPresent(built, numbering.firstFree, absentNameCount);
const peakResidentBytes = process.resourceUsage().maxRSS * 1024;
const saveSeconds = await measureSeconds(() => writeFile(path, built.save()));

const loadStart = performance.now();
const loaded = await CountingBloomFilter.load(createReadStream(path, { highWaterMark: 2 ** 20 }));
const loadSeconds = (performance.now() - loadStart) / 1000;
const { tooLow, tooHigh } = loaded.compare(built);
built[Symbol.dispose]();

const measurements = {
  nameCount,
  counters: loaded.counters,
  filterBytes: loaded.byteLength,
  peakResidentBytes,
  expectedRate: expectedFalsePositiveRate(loaded, nameCount),
  measuredRate: falsePositives / absentNameCount,
  saturatedCounters: loaded.saturatedCounters,
  countersChangedByLoad: tooLow + tooHigh,
  falseNegatives: nameCount - countPresent(loaded, 0, nameCount),
  addSeconds,
  saveSeconds,
  loadSeconds,
};
console.log(measurements);

const isCorrect = measurements.falseNegatives === 0 && measurements.countersChangedByLoad === 0;
if (!isCorrect || measurements.measuredRate > 0.0105 || peakResidentBytes >= 3e9)
  process.exitCode = 1;
