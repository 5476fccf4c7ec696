import { createHash } from "node:crypto";
import { expect, test } from "@jest/globals";
import { CountingBloomFilter } from "../../src/filter/index.ts";

function createPopulatedFilter(counters) {
  const filter = CountingBloomFilter.create({ counters, hashes: 4, seed: 0xfedcba98 });
  for (let i = 0; i < 60; i++) filter.add(i < 20 ? "saturated" : `key${i}`);
  filter.remove("key59");
  return filter;
}

const serializeToBuffer = (filter) => Buffer.concat([...filter.save()]);
const loadChunks = (...chunks) => CountingBloomFilter.load(chunks);

async function* streamChunks(bytes, size) {
  yield new Uint8Array(0);
  for (let offset = 0; offset < bytes.length; offset += size)
    yield bytes.subarray(offset, offset + size);
}

test.each([
  [256, 1],
  [256, 7],
  [5_000_000, 65_537],
  [5_000_000, Infinity],
])("%d counters load from chunks of %d bytes", async (counters, size) => {
  const filter = createPopulatedFilter(counters);
  const loaded = await CountingBloomFilter.load(streamChunks(serializeToBuffer(filter), size));
  expect(loaded.compare(filter)).toEqual({ tooLow: 0, tooHigh: 0 });
  expect(loaded).toMatchObject({
    size: 59,
    fill: filter.fill,
    saturatedCounters: filter.saturatedCounters,
  });
  expect(loaded.has("key30")).toBe(true);
  expect(loaded.remove("key30")).toBe(true);
  expect(loaded.size).toBe(58);
});

test("the serialized bytes of format version 1 are stable", () => {
  const bytes = serializeToBuffer(createPopulatedFilter(1024));
  const digest = createHash("sha256").update(bytes).digest("hex").slice(0, 16);
  expect(bytes.readUInt32LE(4)).toBe(1);
  expect(digest).toBe("5900836c10c1912f");
});

test("the counters are saved as views of at most 1 MiB", () => {
  const large = [...createPopulatedFilter(5_000_000).save()].filter(({ length }) => length > 1000);
  expect(large.map(({ length }) => length)).toEqual([2 ** 20, 2 ** 20, 402_880]);
  expect(new Set(large.map(({ buffer }) => buffer)).size).toBe(1);
});

test("every flipped bit is detected", async () => {
  const bytes = serializeToBuffer(createPopulatedFilter(256));
  for (let bit = 0; bit < 8 * bytes.length; bit++) {
    const corrupted = Buffer.from(bytes);
    corrupted[bit >> 3] ^= 1 << (bit & 7);
    const expectedMessage =
      bit < 32 ? "not a serialized filter" : bit < 64 ? "has version" : "is corrupt";
    await expect(loadChunks(corrupted)).rejects.toThrow(expectedMessage);
  }
});

test("corruption of any chunk of a large filter is detected", async () => {
  const chunks = [...createPopulatedFilter(5_000_000).save()];
  for (const [i, chunk] of chunks.entries()) {
    const corrupted = chunk.with(-1, chunk.at(-1) ^ 0x80);
    await expect(loadChunks(...chunks.with(i, corrupted))).rejects.toThrow("is corrupt");
  }
});

test("reordered chunks are detected", async () => {
  const chunks = [...createPopulatedFilter(5_000_000).save()];
  await expect(loadChunks(...chunks.with(2, chunks[3]).with(3, chunks[2]))).rejects.toThrow(
    "is corrupt",
  );
});

test("truncation at any length is detected", async () => {
  const bytes = serializeToBuffer(createPopulatedFilter(256));
  for (let length = 0; length < bytes.length; length++) {
    await expect(loadChunks(bytes.subarray(0, length))).rejects.toThrow("is truncated");
  }
});

test("trailing bytes are detected", async () => {
  const bytes = serializeToBuffer(createPopulatedFilter(256));
  await expect(loadChunks(bytes, Uint8Array.of(0))).rejects.toThrow("trailing bytes");
});

test("load closes the source after a header error", async () => {
  const source = streamChunks(Buffer.alloc(1000), 100);
  await expect(CountingBloomFilter.load(source)).rejects.toThrow("not a serialized filter");
  expect((await source.next()).done).toBe(true);
});

test("save throws if the filter is modified during iteration", () => {
  const filter = createPopulatedFilter(5_000_000);
  const chunks = filter.save()[Symbol.iterator]();
  chunks.next();
  filter.add("late");
  filter.remove("key30");
  expect(() => chunks.next()).toThrow("changed while it was being saved");
});
