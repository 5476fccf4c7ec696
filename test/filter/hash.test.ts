import { expect, test } from "@jest/globals";
import { hashKey, hashOutput } from "../../src/filter/hash.ts";
import { keyGenerators, createSeededRandom } from "./keys.ts";

function computeHash(key, seed = 0) {
  hashKey(key, seed);
  return [hashOutput[0] >>> 0, hashOutput[1] >>> 0];
}

// Saved filters depend on these. To change one, change the format's version too.
test.each([
  ["", 0, [0x6f5ee563, 0xbae60924]],
  ["a", 0, [0x16811acf, 0x0b47cb64]],
  ["alice", 0, [0x4cf32189, 0x7cf3a578]],
  ["alice", 1, [0x6d3280c4, 0x26676990]],
  ["marigold", 4294967295, [0x933ec939, 0x5fa035a2]],
  ["李明", 7, [0x0a585705, 0x8d47c34a]],
  ["𠮷田.with-a-longer-end", 123456789, [0xde17be3e, 0x71857bba]],
])("the hash of %j with seed %d is stable", (key, seed, expected) => {
  expect(computeHash(key, seed)).toEqual(expected);
});

test.each(Object.keys(keyGenerators))(
  "%s keys spread evenly and never share all 64 bits",
  (kind) => {
    const [keyCount, bucketCount] = [102_400, 1024];
    const slices = [
      ([a]) => a >>> 22,
      ([a]) => a & 1023,
      ([, b]) => b >>> 22,
      ([a, b]) => ((a >>> 27) << 5) | (b >>> 27),
    ];
    const hashes = Array.from({ length: keyCount }, (_, i) => computeHash(keyGenerators[kind](i)));
    expect(new Set(hashes.map(([a, b]) => `${a} ${b}`)).size).toBe(keyCount);
    for (const slice of slices) {
      const counts = new Int32Array(bucketCount);
      for (const hash of hashes) counts[slice(hash)]++;
      const chiSquared = counts.reduce((sum, count) => sum + (count - 100) ** 2 / 100, 0);
      expect(Math.abs(chiSquared - (bucketCount - 1))).toBeLessThan(
        4.5 * Math.sqrt(2 * bucketCount),
      );
    }
  },
);

test("keys that collide in one half do not collide in the other", () => {
  const seen = new Map();
  const collisions = [];
  for (let i = 0; i < 400_000; i++) {
    const [first, second] = computeHash(keyGenerators.sequential(i));
    if (seen.has(first)) collisions.push(seen.get(first) === second);
    seen.set(first, second);
  }
  // The expected collision count is 19.
  expect(collisions.length).toBeGreaterThan(5);
  expect(collisions.length).toBeLessThan(40);
  expect(collisions).not.toContain(true);
});

test.each([1, 2, 5, 8])(
  "any bit of a key of %d code units flips each bit of the hash half the time",
  (length) => {
    const random = createSeededRandom(length);
    const { fromCharCode } = String;
    const trialCount = 600;
    for (let bit = 0; bit < 16 * length; bit++) {
      const flips = new Int32Array(64);
      for (let trial = 0; trial < trialCount; trial++) {
        const codeUnits = [];
        while (codeUnits.length < length) codeUnits.push(random(0x10000));
        const before = computeHash(fromCharCode(...codeUnits));
        codeUnits[bit >> 4] ^= 1 << (bit & 15);
        const after = computeHash(fromCharCode(...codeUnits));
        for (let i = 0; i < 64; i++) flips[i] += ((before[i >> 5] ^ after[i >> 5]) >>> i) & 1;
      }
      expect(Math.min(...flips) / trialCount).toBeGreaterThan(0.39);
      expect(Math.max(...flips) / trialCount).toBeLessThan(0.61);
    }
  },
);

test("NULs and the seed change the hash", () => {
  const hashes = ["", "\0", "\0\0", "a", "a\0", "\0a"].flatMap((key) => [
    computeHash(key, 0),
    computeHash(key, 1),
  ]);
  expect(new Set(hashes.map(String)).size).toBe(12);
});
