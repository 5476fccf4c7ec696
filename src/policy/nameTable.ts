/** A pattern can admit the space. */
export const removeSeparators = (text: string): string => text.replace(/[._ -]/g, "") || text;
const isSeparator = (code: number): boolean =>
  code === 0x20 || code === 0x2d || code === 0x2e || code === 0x5f;
// Arithmetic, because a branch on each letter is often mispredicted.
export const foldCodeIToL = (code: number): number => code + 3 * Number(code === 0x69);
export const mixHash = (hash: number): number => Math.imul(hash, 0x9e3779b1);

// Both hashes ignore separators and i versus l, so that all spellings of an entry have one hash.

function hashWholeName(name: string): number {
  let hash = 0;
  for (let i = 0; i < name.length; i++) {
    const code = name.charCodeAt(i);
    if (!isSeparator(code)) hash = (Math.imul(hash, 131) + foldCodeIToL(code)) | 0;
  }
  return mixHash(hash);
}

/** Hashes the first two and the last two code units: faster, and selective enough for a short list. */
function hashNameEnds(name: string): number {
  const lastIndex = name.length - 1;
  if (lastIndex < 1) return 0;
  const first = name.charCodeAt(0);
  const second = name.charCodeAt(1);
  const penultimate = name.charCodeAt(lastIndex - 1);
  const last = name.charCodeAt(lastIndex);
  if (isSeparator(first) || isSeparator(second) || isSeparator(penultimate) || isSeparator(last)) {
    const compactName = removeSeparators(name);
    return compactName === name ? 0 : hashNameEnds(compactName);
  }
  const prefixHash = foldCodeIToL(first) * 31 + foldCodeIToL(second);
  return mixHash(prefixHash * 961 + foldCodeIToL(penultimate) * 31 + foldCodeIToL(last));
}

function getPrefilterBits(hash: number): number {
  const bitIndexes = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
  return (1 << (bitIndexes >>> 27)) | (1 << (bitIndexes >>> 22)) | (1 << (bitIndexes >>> 17));
}

const maxShortListLength = 2_000;
const nodeLength = 3;
const noValues: readonly number[] = [];

/** Maps the hashes of names to integers. It stores no string, so a name of any length takes 20 bytes. */
export class NameTable {
  readonly #isShortList: boolean;
  readonly #shift: number;
  /** A blocked Bloom filter, which decides nearly every name with one read. */
  readonly #prefilter: Int32Array;
  /** The index in `#nodes` of each bucket's first node, or 0. */
  readonly #buckets: Int32Array;
  /** For each name its hash, its value and the index of the bucket's next node. */
  readonly #nodes: Int32Array;
  #nextNodeIndex = 1;

  constructor(capacity: number) {
    this.#isShortList = capacity <= maxShortListLength;
    this.#shift = Math.clz32(Math.max(capacity >> 1, 1));
    this.#prefilter = new Int32Array(2 ** (32 - this.#shift));
    this.#buckets = new Int32Array(this.#prefilter.length);
    this.#nodes = new Int32Array(1 + capacity * nodeLength);
  }

  add(name: string, value: number): void {
    const prefilterHash = this.#hashForPrefilter(name);
    this.#prefilter[prefilterHash >>> this.#shift]! |= getPrefilterBits(prefilterHash);
    const hash = hashWholeName(name);
    this.#nodes.set([hash, value, this.#buckets[hash >>> this.#shift]!], this.#nextNodeIndex);
    this.#buckets[hash >>> this.#shift] = this.#nextNodeIndex;
    this.#nextNodeIndex += nodeLength;
  }

  /** Returns the values of the names that equal `name` but for separators and i versus l, and rarely others. */
  findValues(name: string): readonly number[] {
    const prefilterHash = this.#hashForPrefilter(name);
    const bits = getPrefilterBits(prefilterHash);
    if ((this.#prefilter[prefilterHash >>> this.#shift]! & bits) !== bits) return noValues;
    const hash = hashWholeName(name);
    const nodes = this.#nodes;
    const values = [];
    for (let index = this.#buckets[hash >>> this.#shift]!; index > 0; index = nodes[index + 2]!) {
      if (nodes[index] === hash) values.push(nodes[index + 1]!);
    }
    return values;
  }

  #hashForPrefilter(name: string): number {
    return this.#isShortList ? hashNameEnds(name) : hashWholeName(name);
  }
}
