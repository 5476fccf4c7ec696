// Compares the filter with two npm libraries, all at capacity with a 1% false-positive rate.
import bloomFilters from "bloom-filters";
import { BloomFilter } from "bloomfilter";
import { CountingBloomFilter } from "../src/filter/index.ts";
import { measureInterleaved } from "./measure.ts";
import { getNameAt, numbering } from "./names.ts";

const falsePositiveRate = 0.01;
const queriedNameCount = 1_000_000;
const runCount = 7;

export interface FilterComparison {
  names: number;
  library: "bloomfilter" | "bloom-filters";
  /** Nanoseconds to look up an absent name. */
  dibsNs: number;
  /** The same through `hasEach`, 100 names a call. Neither library has a batch method. */
  batchedNs: number;
  libraryNs: number;
  /** The speedup of Dibs over the library, with one name a call. */
  ratio: number;
  bytesPerName: number;
  measuredRate: number;
}

interface BenchmarkedFilter {
  add(name: string): void;
  /** Each filter has a separate loop, so that the call site stays monomorphic. */
  countPresent(names: string[]): number;
}

const comparisonFilterFactories: Record<
  FilterComparison["library"],
  (capacity: number) => BenchmarkedFilter
> = {
  bloomfilter(capacity) {
    const filter = BloomFilter.withTargetError(capacity, falsePositiveRate);
    return {
      add: (name) => filter.add(name),
      countPresent(names) {
        let count = 0;
        for (let i = 0; i < names.length; i++) if (filter.test(names[i]!)) count++;
        return count;
      },
    };
  },
  "bloom-filters"(capacity) {
    const filter = bloomFilters.CountingBloomFilter.create(capacity, falsePositiveRate);
    return {
      add: (name) => filter.add(name),
      countPresent(names) {
        let count = 0;
        for (let i = 0; i < names.length; i++) if (filter.has(names[i]!)) count++;
        return count;
      },
    };
  },
};

async function compareFilters(
  library: FilterComparison["library"],
  names: number,
  absentNames: string[],
): Promise<FilterComparison> {
  using filter = CountingBloomFilter.create({ capacity: names, falsePositiveRate });
  const single = {
    countPresent(names: string[]) {
      let count = 0;
      for (let i = 0; i < names.length; i++) if (filter.has(names[i]!)) count++;
      return count;
    },
  };
  const batched = {
    countPresent(names: string[]) {
      let count = 0;
      for (let i = 0; i < names.length; i += 100) {
        for (const isPresent of filter.hasEach(names.slice(i, i + 100))) if (isPresent) count++;
      }
      return count;
    },
  };
  const comparisonFilter = comparisonFilterFactories[library](names);
  for (let i = 0; i < names; i++) {
    filter.add(getNameAt(i));
    comparisonFilter.add(getNameAt(i));
  }
  const timedNames = absentNames.slice(0, names);
  const filters = { dibsNs: single, batchedNs: batched, libraryNs: comparisonFilter };
  for (const candidate of Object.values(filters)) candidate.countPresent(timedNames);
  const times = await measureInterleaved(runCount, filters, async (candidate) => {
    const start = performance.now();
    candidate.countPresent(timedNames);
    return ((performance.now() - start) * 1e6) / timedNames.length;
  });
  return {
    names,
    library,
    ...times,
    ratio: times.libraryNs / times.dibsNs,
    bytesPerName: filter.byteLength / names,
    measuredRate: single.countPresent(absentNames) / absentNames.length,
  };
}

export async function measureFilter(): Promise<
  Record<"at1M" | "at10M" | "counting", FilterComparison>
> {
  const generatedNames = Array.from({ length: queriedNameCount }, (_, i) =>
    getNameAt(numbering.firstFree + i),
  );
  // Parsed like a request's names: concatenated strings would be flattened in the timed section.
  const absentNames: string[] = JSON.parse(JSON.stringify(generatedNames));
  return {
    at1M: await compareFilters("bloomfilter", 1_000_000, absentNames),
    at10M: await compareFilters("bloomfilter", 10_000_000, absentNames),
    // That library takes hundreds of bytes a name and microseconds a lookup, so the size is smaller.
    counting: await compareFilters("bloom-filters", 100_000, absentNames),
  };
}

if (import.meta.main) console.table(await measureFilter());
