import { hashKey, hashOutput } from "./hash.ts";
import { type Chunks, FilterDeserializer, serializeFilter } from "./serialization.ts";
import {
  bytesPerBlock,
  type CapacityRequirement,
  countersPerBlock,
  type FilterDimensions,
  validateDimensions,
  validateInteger,
  computeDimensions,
} from "./sizing.ts";

const { imul, min } = Math;

const saturatedCount = 15;

const batchSize = 128;
/** Hashes of the current batch. `prefetchSink` stops the compiler from eliminating the prefetch. */
const batchScratch = {
  blocks: new Int32Array(batchSize),
  probes: new Int32Array(batchSize),
  prefetchSink: 0,
};

/** `seed` is from 0 to 2³² - 1, and random by default. */
export type FilterOptions = (CapacityRequirement | FilterDimensions) & {
  readonly seed?: number | undefined;
};

export interface KeyCounters {
  /** Indexes into `block`, in probe order. An index may repeat. */
  probes: { position: number; count: number }[];
  /** The 128 counters of the key's block. */
  block: number[];
}

export interface Drift {
  tooLow: number;
  tooHigh: number;
}

// A probe is 32 bits, whose top seven index a counter in the block. The first is `hashOutput[1]`.
const getCounterIndex = (probe: number): number => probe >>> 25;
const getNextProbe = (probe: number): number => imul(probe, 0x93d765dd);

// An even index is the low nibble of its byte.
const getNibbleShift = (counterIndex: number): number => (counterIndex & 1) << 2;
const readCounter = (bytes: Uint8Array, block: number, counterIndex: number): number =>
  (bytes[block + (counterIndex >> 1)]! >> getNibbleShift(counterIndex)) & 15;

/**
 * A set of strings with false positives, but no false negatives as long as only keys
 * that were added are removed. A key's 4-bit counters are all in one 64-byte block.
 */
export class CountingBloomFilter {
  readonly #bytes: Uint8Array<ArrayBuffer>;
  readonly #dimensions: FilterDimensions;
  readonly #seed: number;
  readonly #blocksPerHashValue: number;
  #addCount = 0;
  #removeCount = 0;
  #usedCounters = 0;
  #saturatedCounters = 0;

  private constructor(dimensions: FilterDimensions, seed: number) {
    validateInteger("seed", seed, 0, 2 ** 32 - 1);
    this.#dimensions = validateDimensions(dimensions);
    this.#seed = seed | 0;
    this.#blocksPerHashValue = this.counters / countersPerBlock / 2 ** 32;
    this.#bytes = new Uint8Array(this.byteLength);
  }

  /** Creates an empty filter, sized by capacity and rate or by counters and hashes. */
  static create(options: FilterOptions): CountingBloomFilter {
    const isSizedByCapacity = "capacity" in options || "falsePositiveRate" in options;
    if (isSizedByCapacity && ("counters" in options || "hashes" in options)) {
      throw new RangeError(
        "Specify either capacity and falsePositiveRate, or counters and hashes.",
      );
    }
    const dimensions = isSizedByCapacity ? computeDimensions(options) : options;
    const seed = options.seed ?? crypto.getRandomValues(new Uint32Array(1))[0]!;
    return new CountingBloomFilter(dimensions, seed);
  }

  /** Deserializes the output of `save`, in chunks of any size. Rejects corrupt or truncated input. */
  static async load(chunks: Chunks): Promise<CountingBloomFilter> {
    const deserializer = new FilterDeserializer(chunks);
    let filter: CountingBloomFilter | undefined;
    try {
      const header = await deserializer.readHeader();
      filter = new CountingBloomFilter(header, header.seed);
      filter.#addCount = header.size;
      filter.#usedCounters = header.usedCounters;
      filter.#saturatedCounters = header.saturatedCounters;
      await deserializer.readCounters(filter.#bytes);
      return filter;
    } catch (error) {
      filter?.[Symbol.dispose]();
      throw error;
    } finally {
      await deserializer.close();
    }
  }

  get counters(): number {
    return this.#dimensions.counters;
  }

  get hashes(): number {
    return this.#dimensions.hashes;
  }

  get seed(): number {
    return this.#seed >>> 0;
  }

  get byteLength(): number {
    return this.counters / 2;
  }

  /** Additions minus removals. */
  get size(): number {
    return this.#addCount - this.#removeCount;
  }

  /** Counters that reached 15. Their true count is lost, so they are never decremented. */
  get saturatedCounters(): number {
    return this.#saturatedCounters;
  }

  /** The fraction of counters that are non-zero. */
  get fill(): number {
    return this.#usedCounters / this.counters;
  }

  /** False means that the key is certainly absent. */
  has(key: string): boolean {
    return this.#areCountersNonZero(this.#computeBlockIndex(key) * bytesPerBlock, hashOutput[1]!);
  }

  /** `has` for each key, two or three times faster once the filter exceeds the CPU caches. */
  hasEach(keys: readonly string[]): boolean[] {
    const results: boolean[] = [];
    for (let start = 0; start < keys.length; start += batchSize) {
      for (let i = 0, count = this.#prefetchBlocks(keys, start); i < count; i++) {
        const block = batchScratch.blocks[i]! * bytesPerBlock;
        results.push(this.#areCountersNonZero(block, batchScratch.probes[i]!));
      }
    }
    return results;
  }

  /** A key added twice must be removed twice. */
  add(key: string): void {
    const block = this.#computeBlockIndex(key) * bytesPerBlock;
    this.#incrementCounters(block, hashOutput[1]!, this.hashes);
    this.#addCount++;
  }

  /** `add` for each key, with the same prefetching as `hasEach`. */
  addEach(keys: readonly string[]): void {
    for (let start = 0; start < keys.length; start += batchSize) {
      for (let i = 0, count = this.#prefetchBlocks(keys, start); i < count; i++) {
        const block = batchScratch.blocks[i]! * bytesPerBlock;
        this.#incrementCounters(block, batchScratch.probes[i]!, this.hashes);
        this.#addCount++;
      }
    }
  }

  /** Undoes one `add`. Returns false and changes nothing if a counter or `size` would underflow. */
  remove(key: string): boolean {
    const bytes = this.#getBytesOrThrow();
    if (this.size === 0) return false;
    const block = this.#computeBlockIndex(key) * bytesPerBlock;
    for (let i = 0, probe = hashOutput[1]!; i < this.hashes; i++, probe = getNextProbe(probe)) {
      const counterIndex = getCounterIndex(probe);
      const count = readCounter(bytes, block, counterIndex);
      if (count === 0) {
        // Roll back. A prior `has` is insufficient: a key may probe a counter of 1 twice.
        this.#incrementCounters(block, hashOutput[1]!, i);
        return false;
      }
      if (count === saturatedCount) continue;
      bytes[block + (counterIndex >> 1)]! -= 1 << getNibbleShift(counterIndex);
      if (count === 1) this.#usedCounters--;
    }
    this.#removeCount++;
    return true;
  }

  explain(key: string): KeyCounters {
    const bytes = this.#getBytesOrThrow();
    const start = this.#computeBlockIndex(key) * bytesPerBlock;
    const block = Array.from({ length: countersPerBlock }, (_, index) =>
      readCounter(bytes, start, index),
    );
    const probes = [];
    for (let probe = hashOutput[1]!; probes.length < this.hashes; probe = getNextProbe(probe)) {
      probes.push({ position: getCounterIndex(probe), count: block[getCounterIndex(probe)]! });
    }
    return { probes, block };
  }

  /**
   * Counts this filter's counters that are below and above those of `rebuilt`, which must have the
   * same dimensions and seed. A large filter can be compared a block-aligned range at a time.
   */
  compare(rebuilt: CountingBloomFilter, startByte = 0, endByte = this.byteLength): Drift {
    const { counters, hashes, seed } = rebuilt;
    if (counters !== this.counters || hashes !== this.hashes || seed !== this.seed) {
      throw new RangeError(
        `Only filters of the same dimensions and seed can be compared, but rebuilt has counters=${counters}, hashes=${hashes} and seed=${seed}.`,
      );
    }
    const end = min(endByte, this.byteLength);
    if (startByte < 0 || startByte % bytesPerBlock !== 0 || end % bytesPerBlock !== 0) {
      throw new RangeError(
        `startByte=${startByte} and endByte=${endByte} must be non-negative multiples of 64.`,
      );
    }
    const actualWords = this.#getWordView(startByte, end);
    const expectedWords = rebuilt.#getWordView(startByte, end);
    const drift = { tooLow: 0, tooHigh: 0 };
    for (let i = 0; i < actualWords.length; i++) {
      if (actualWords[i] === expectedWords[i]) continue;
      for (let shift = 0; shift < 32; shift += 4) {
        const difference = ((actualWords[i]! >> shift) & 15) - ((expectedWords[i]! >> shift) & 15);
        if (difference < 0) drift.tooLow++;
        if (difference > 0) drift.tooHigh++;
      }
    }
    return drift;
  }

  /**
   * Serializes the filter as chunks of at most 1 MiB. They are views of its memory, so the iterator
   * throws if the filter is modified before the last chunk is consumed.
   */
  save(): Iterable<Uint8Array> {
    const { counters, hashes, seed, size, saturatedCounters } = this;
    const usedCounters = this.#usedCounters;
    const header = { counters, hashes, seed, size, usedCounters, saturatedCounters };
    return this.#yieldWhileUnchanged(
      serializeFilter(header, this.#getBytesOrThrow()),
      this.#addCount + this.#removeCount,
    );
  }

  /** Frees the memory without waiting for a garbage collection. Any later use throws. */
  [Symbol.dispose](): void {
    if (this.#bytes.length > 0) this.#bytes.buffer.transfer(0);
  }

  *#yieldWhileUnchanged(chunks: Iterable<Uint8Array>, changeCount: number): Generator<Uint8Array> {
    for (const chunk of chunks) {
      yield chunk;
      this.#getBytesOrThrow();
      if (this.#addCount + this.#removeCount !== changeCount) {
        throw new Error("The filter changed while it was being saved.");
      }
    }
  }

  /** A detached array reads as zeros, which would cause false negatives. */
  #getBytesOrThrow(): Uint8Array<ArrayBuffer> {
    if (this.#bytes.length === 0) throw new Error("The filter has been disposed.");
    return this.#bytes;
  }

  /** Also sets `hashOutput`. Byte offsets can exceed 2³¹, so never apply bit operators to them. */
  #computeBlockIndex(key: string): number {
    hashKey(key, this.#seed);
    return ((hashOutput[0]! >>> 0) * this.#blocksPerHashValue) | 0;
  }

  /**
   * Hashes the next keys into `batchScratch` and returns their count. Memory latency dominates a
   * lookup, and a loop that only reads blocks lets the CPU overlap the cache misses.
   */
  #prefetchBlocks(keys: readonly string[], start: number): number {
    const bytes = this.#getBytesOrThrow();
    const count = min(batchSize, keys.length - start);
    for (let i = 0; i < count; i++) {
      batchScratch.blocks[i] = this.#computeBlockIndex(keys[start + i]!);
      batchScratch.probes[i] = hashOutput[1]!;
    }
    let prefetchSink = 0;
    for (let i = 0; i < count; i++) {
      // Both ends, since the allocator does not align blocks with cache lines.
      const block = batchScratch.blocks[i]! * bytesPerBlock;
      prefetchSink |= bytes[block]! | bytes[block + bytesPerBlock - 1]!;
    }
    batchScratch.prefetchSink = prefetchSink;
    return count;
  }

  #areCountersNonZero(block: number, probe: number): boolean {
    const bytes = this.#getBytesOrThrow();
    // Negative once any count is zero. An early exit would cost more in mispredicted branches.
    let signs = 0;
    for (let i = this.hashes; i > 0; i--, probe = getNextProbe(probe)) {
      signs |= readCounter(bytes, block, getCounterIndex(probe)) - 1;
    }
    return signs >= 0;
  }

  #incrementCounters(block: number, probe: number, probeCount: number): void {
    const bytes = this.#getBytesOrThrow();
    let newlyUsedCount = 0;
    for (; probeCount > 0; probeCount--, probe = getNextProbe(probe)) {
      const counterIndex = getCounterIndex(probe);
      const count = readCounter(bytes, block, counterIndex);
      if (count === saturatedCount) continue;
      bytes[block + (counterIndex >> 1)]! += 1 << getNibbleShift(counterIndex);
      newlyUsedCount += (count - 1) >>> 31;
      if (count === saturatedCount - 1) this.#saturatedCounters++;
    }
    this.#usedCounters += newlyUsedCount;
  }

  #getWordView(startByte: number, endByte: number): Int32Array {
    const { buffer, byteOffset, length } = this.#getBytesOrThrow().subarray(startByte, endByte);
    return new Int32Array(buffer, byteOffset, length / 4);
  }
}
