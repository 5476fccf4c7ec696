import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import {
  computeCapacity,
  validateDimensions,
  CountingBloomFilter,
  expectedFalsePositiveRate,
  computeDimensions,
} from "../../src/filter/index.ts";
import { keyGenerators } from "./keys.ts";

function measureRate(dimensions, storedCount, generateKey, queryCount = 300_000) {
  const filter = CountingBloomFilter.create({ ...dimensions, seed: 2 });
  for (let i = 0; i < storedCount; i++) filter.add(generateKey(i));
  let positiveCount = 0;
  for (let i = 0; i < queryCount; i++)
    if (filter.has(generateKey(storedCount + i))) positiveCount++;
  return positiveCount / queryCount;
}

test.each(Object.keys(keyGenerators))("the measured rate on %s keys matches the model", (kind) => {
  const dimensions = computeDimensions({ capacity: 100_000, falsePositiveRate: 0.01 });
  const measured = measureRate(dimensions, 100_000, keyGenerators[kind]);
  expect(Math.abs(measured / expectedFalsePositiveRate(dimensions, 100_000) - 1)).toBeLessThan(
    0.07,
  );
  expect(measured).toBeLessThanOrEqual(0.01);
});

test.each([
  [1, 20_000],
  [3, 150_000],
  [10, 60_000],
  [16, 50_000],
  [6, 300_000],
])("the model holds for %d hashes and %d keys in a million counters", (hashes, keyCount) => {
  const dimensions = { counters: 1_000_000, hashes };
  const measured = measureRate(dimensions, keyCount, keyGenerators.sequential);
  expect(Math.abs(measured / expectedFalsePositiveRate(dimensions, keyCount) - 1)).toBeLessThan(
    0.12,
  );
});

test("the rate equals a standard Bloom filter's for one hash, and exceeds it for seven", () => {
  const computeStandardRate = (hashes) => (1 - Math.exp(-hashes / 9.6)) ** hashes;
  const computeBlockedRate = (hashes) =>
    expectedFalsePositiveRate({ counters: 9_600_000, hashes }, 1e6);
  expect(computeBlockedRate(1)).toBeCloseTo(computeStandardRate(1), 12);
  expect(computeBlockedRate(7)).toBeGreaterThan(1.4 * computeStandardRate(7));
});

test("the rate is 0 when empty and 1 when overloaded", () => {
  for (let hashes = 1; hashes <= 16; hashes++) {
    expect(expectedFalsePositiveRate({ counters: 128, hashes }, 0)).toBe(0);
    expect(expectedFalsePositiveRate({ counters: 128, hashes }, 1e12)).toBeCloseTo(1, 9);
  }
});

test("1% takes at most 5.7 bytes a name, so 500 million fit in 3 GB", () => {
  const { counters, hashes } = computeDimensions({ capacity: 5e8, falsePositiveRate: 0.01 });
  expect(counters / 2 / 5e8).toBeLessThan(5.7);
  expect(hashes).toBe(6);
});

test("computeDimensions returns the smallest dimensions that hold the capacity", async () => {
  const requirement = fc.record({
    capacity: fc.integer({ min: 1, max: 1e8 }),
    falsePositiveRate: fc.integer({ min: 1, max: 899 }).map((step) => 10 ** (-step / 100)),
  });
  const expectMinimalShape = ({ capacity, falsePositiveRate }) => {
    const dimensions = computeDimensions({ capacity, falsePositiveRate });
    expect(computeCapacity(dimensions, falsePositiveRate)).toBeGreaterThanOrEqual(capacity);
    expect(expectedFalsePositiveRate(dimensions, capacity)).toBeLessThan(falsePositiveRate);
    if (dimensions.counters === 128) return;
    const smaller = { ...dimensions, counters: dimensions.counters - 128 };
    expect(computeCapacity(smaller, falsePositiveRate)).toBeLessThan(capacity);
  };
  await fc.assert(fc.property(requirement, expectMinimalShape), { seed: 1 });
});

test("counters are rounded up to a multiple of the block size", () => {
  expect(validateDimensions({ counters: 129, hashes: 3 })).toEqual({ counters: 256, hashes: 3 });
  expect(validateDimensions({ counters: 2 ** 35, hashes: 16 }).counters).toBe(2 ** 35);
});

test.each([
  [{ capacity: 0, falsePositiveRate: 0.01 }, /^capacity must be an integer from 1 .* but is 0\.$/],
  [{ capacity: 1.5, falsePositiveRate: 0.01 }, /^capacity must be/],
  [
    { capacity: 1e12, falsePositiveRate: 0.01 },
    /needs \d+ counters, but the maximum is 34359738368/,
  ],
  [{ capacity: 10, falsePositiveRate: 0 }, /^falsePositiveRate must be from 1e-9 to below 1/],
  [{ capacity: 10, falsePositiveRate: 1 }, /^falsePositiveRate must be/],
  [{ capacity: 10, falsePositiveRate: NaN }, /^falsePositiveRate must be/],
  [{ capacity: 10 }, /^falsePositiveRate must be/],
  [{ falsePositiveRate: 0.01 }, /^capacity must be/],
  [{ counters: 2 ** 35 + 1, hashes: 3 }, /^counters must be/],
  [{ counters: 128, hashes: 17 }, /^hashes must be an integer from 1 to 16, but is 17\.$/],
  [{ counters: 128, hashes: 3, seed: -1 }, /^seed must be/],
  [{ counters: 128, hashes: 3, capacity: 10, falsePositiveRate: 0.01 }, /^Specify either capacity/],
])("%j throws a RangeError", (options, message) => {
  expect(() => CountingBloomFilter.create(options)).toThrow(RangeError);
  expect(() => CountingBloomFilter.create(options)).toThrow(message);
});
