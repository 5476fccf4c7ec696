import { expect, test } from "@jest/globals";
import { CountingBloomFilter } from "../../src/filter/index.ts";
import { createSeededRandom } from "./keys.ts";

const createSingleBlockFilter = (hashes = 4) =>
  CountingBloomFilter.create({ counters: 128, hashes, seed: 1 });
const getCounters = (filter) => filter.explain("").block;
const getProbeIndexes = (filter, key) => filter.explain(key).probes.map(({ position }) => position);

function findKey(predicate) {
  for (let i = 0; ; i++) if (predicate(`key${i}`)) return `key${i}`;
}

test("a key is present from its addition until its last removal", () => {
  const filter = CountingBloomFilter.create({ capacity: 100, falsePositiveRate: 0.01 });
  expect(filter.has("ann")).toBe(false);
  filter.add("ann");
  filter.add("ann");
  expect(filter.remove("ann")).toBe(true);
  expect(filter.has("ann")).toBe(true);
  expect(filter.size).toBe(1);
  expect(filter.remove("ann")).toBe(true);
  expect(filter.has("ann")).toBe(false);
  expect(filter.fill).toBe(0);
});

test("remove returns false for a key that was already removed", () => {
  const filter = createSingleBlockFilter();
  filter.add("ann");
  filter.remove("ann");
  expect(filter.remove("ann")).toBe(false);
  expect(filter.size).toBe(0);
});

test.each([1, 2, 3, 4, 5])(
  "the filter matches a reference model of keys and counters (seed %d)",
  (seed) => {
    const random = createSeededRandom(seed);
    const filter = CountingBloomFilter.create({ counters: 128, hashes: 3 * seed, seed });
    const counts = Array.from({ length: 128 }, () => 0);
    const stored = [];
    for (let step = 0; step < 1200; step++) {
      const isAddition = stored.length === 0 || random(10) < (step < 600 ? 8 : 2);
      const key = isAddition ? `key${random(60)}` : stored.splice(random(stored.length), 1)[0];
      if (isAddition) stored.push(key);
      if (isAddition) filter.add(key);
      else expect(filter.remove(key)).toBe(true);
      for (const index of getProbeIndexes(filter, key))
        if (counts[index] < 15) counts[index] += isAddition ? 1 : -1;

      const other = `key${random(120)}`;
      expect(filter.has(other)).toBe(
        getProbeIndexes(filter, other).every((index) => counts[index] > 0),
      );
      expect(stored.every((storedKey) => filter.has(storedKey))).toBe(true);
      expect(String(getCounters(filter))).toBe(String(counts));
      expect(filter.size).toBe(stored.length);
      expect(filter.fill * 128).toBe(counts.filter((count) => count > 0).length);
      expect(filter.saturatedCounters).toBe(counts.filter((count) => count === 15).length);
    }
    expect(filter.saturatedCounters).toBeGreaterThan(0);
  },
);

test("removing an absent key changes nothing, however many of its counters are set", () => {
  const filter = createSingleBlockFilter();
  for (let i = 0; i < 50; i++) filter.add(`stored${i % 35}`);
  for (let i = 0; i < 20; i++) filter.add("saturated");
  const getState = () => ({
    counters: getCounters(filter),
    size: filter.size,
    fill: filter.fill,
    saturatedCounters: filter.saturatedCounters,
  });
  const before = getState();
  const absent = Array.from({ length: 300 }, (_, i) => `key${i}`).filter((key) => !filter.has(key));
  expect(absent.length).toBeGreaterThan(100);
  expect(absent.filter((key) => filter.remove(key))).toEqual([]);
  expect(getState()).toEqual(before);
});

test("a key that probes one counter twice cannot underflow a count of one", () => {
  const filter = createSingleBlockFilter(2);
  const doubleProbeKey = findKey((key) => new Set(getProbeIndexes(filter, key)).size === 1);
  const [sharedIndex] = getProbeIndexes(filter, doubleProbeKey);
  const singleProbeKey = findKey(
    (key) => getProbeIndexes(filter, key).filter((index) => index === sharedIndex).length === 1,
  );
  filter.add(singleProbeKey);
  const before = getCounters(filter);
  expect(filter.has(doubleProbeKey)).toBe(true);
  expect(filter.remove(doubleProbeKey)).toBe(false);
  expect(filter.has(singleProbeKey)).toBe(true);
  expect(getCounters(filter)).toEqual(before);
});

test.each([0, 1, 128, 129, 1000])(
  "batch operations on %d keys equal single operations",
  (length) => {
    const [single, batched] = [1, 2].map(() =>
      CountingBloomFilter.create({ counters: 4096, hashes: 4, seed: 9 }),
    );
    const keys = Array.from({ length }, (_, i) => `key${i % 700}`);
    for (const key of keys) single.add(key);
    batched.addEach(keys);
    expect(Buffer.concat([...batched.save()])).toEqual(Buffer.concat([...single.save()]));
    const queriedKeys = keys.flatMap((key) => [key, `not ${key}`]);
    expect(batched.hasEach(queriedKeys)).toEqual(queriedKeys.map((key) => single.has(key)));
  },
);

test("explain returns each probe's count in the block", () => {
  const filter = CountingBloomFilter.create({ counters: 1280, hashes: 5, seed: 3 });
  filter.add("ann");
  const { probes, block } = filter.explain("ann");
  expect(probes).toHaveLength(5);
  expect(block).toHaveLength(128);
  expect(block.reduce((sum, count) => sum + count)).toBe(5);
  expect(probes.every(({ position, count }) => count > 0 && block[position] === count)).toBe(true);
});

test("each filter has a random seed by default", () => {
  const seeds = [1, 2, 3].map(() => CountingBloomFilter.create({ counters: 1, hashes: 1 }).seed);
  expect(new Set(seeds).size).toBe(3);
});

function createIdenticalFilters() {
  const [live, rebuilt] = [1, 2].map(() =>
    CountingBloomFilter.create({ counters: 128_000, hashes: 3, seed: 5 }),
  );
  for (let i = 0; i < 5000; i++) for (const filter of [live, rebuilt]) filter.add(`key${i}`);
  return { live, rebuilt };
}

function createDriftedFilters() {
  const { live, rebuilt } = createIdenticalFilters();
  rebuilt.add("missed");
  for (let i = 0; i < 20; i++) for (const key of ["saturated", "stale"]) live.add(key);
  return { live, rebuilt };
}

test("compare reports no drift for identical filters", () => {
  const { live, rebuilt } = createIdenticalFilters();
  expect(live.compare(rebuilt)).toEqual({ tooLow: 0, tooHigh: 0 });
});

test("compare counts counters that are too low and too high", () => {
  const { live, rebuilt } = createDriftedFilters();
  expect(live.compare(rebuilt)).toEqual({ tooLow: 3, tooHigh: 6 });
});

test("the drift of all ranges sums to the total drift", () => {
  const { live, rebuilt } = createDriftedFilters();
  const total = { tooLow: 0, tooHigh: 0 };
  for (let start = 0; start < live.byteLength + 4096; start += 4096) {
    const { tooLow, tooHigh } = live.compare(rebuilt, start, start + 4096);
    total.tooLow += tooLow;
    total.tooHigh += tooHigh;
  }
  expect(total).toEqual({ tooLow: 3, tooHigh: 6 });
});

test("compare rejects a range that is not block-aligned", () => {
  const { live, rebuilt } = createIdenticalFilters();
  expect(() => live.compare(rebuilt, 10, 74)).toThrow("multiples of 64");
});

test("compare rejects a filter of other dimensions", () => {
  const { live } = createIdenticalFilters();
  expect(() => live.compare(createSingleBlockFilter())).toThrow("same dimensions and seed");
});

test("keys beyond the first 2³¹ bytes do not alias other blocks", () => {
  // Only the pages that are touched take memory.
  using filter = CountingBloomFilter.create({ counters: 3 * 2 ** 31, hashes: 6, seed: 1 });
  const keys = Array.from({ length: 300 }, (_, i) => `key${i}`);
  filter.addEach(keys);
  expect(filter.hasEach(keys)).not.toContain(false);
  const sumCounters = (key) => filter.explain(key).block.reduce((sum, count) => sum + count);
  expect(keys.filter((key) => !filter.has(key) || sumCounters(key) !== 6)).toEqual([]);
  expect(keys.filter((key) => !filter.remove(key) || filter.has(key))).toEqual([]);
});

test("a disposed filter throws instead of returning a false negative", () => {
  const filter = createSingleBlockFilter();
  filter.add("ann");
  filter[Symbol.dispose]();
  filter[Symbol.dispose]();
  for (const method of ["has", "add", "remove", "explain", "save"]) {
    expect(() => filter[method]("ann")).toThrow("disposed");
  }
  expect(() => filter.hasEach(["ann"])).toThrow("disposed");
  expect(() => filter.compare(createSingleBlockFilter())).toThrow("disposed");
  expect(() => createSingleBlockFilter().compare(filter)).toThrow("disposed");
});
