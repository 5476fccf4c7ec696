import { foldCodeIToL, mixHash } from "./nameTable.ts";

export interface WildcardEntry {
  entry: string;
  /** The literal text around the wildcards, in the form that names are looked up in. */
  parts: readonly string[];
}

/** Leftmost matching needs no backtracking. */
export function matchesParts(parts: readonly string[], name: string): boolean {
  const first = parts[0]!;
  if (parts.length === 1) return name === first;
  const last = parts.at(-1)!;
  if (!name.startsWith(first) || !name.endsWith(last)) return false;
  let offset = first.length;
  for (let i = 1; i < parts.length - 1; i++) {
    const partIndex = name.indexOf(parts[i]!, offset);
    if (partIndex < 0) return false;
    offset = partIndex + parts[i]!.length;
  }
  return offset <= name.length - last.length;
}

const bucketsPerEntry = 4;
const appendToTrigram = (trigram: number, code: number): number =>
  ((trigram << 10) | (foldCodeIToL(code) & 0x3ff)) & 0x3fffffff;

/** A set of wildcard entries whose lookup time is nearly independent of its size. */
export class WildcardIndex {
  readonly #normalize: (text: string) => string;
  readonly #shift: number;
  /** Each entry is listed under one trigram that a matching name must contain. */
  #trigramBuckets: (WildcardEntry[] | undefined)[] | undefined;
  #byFileSuffix: Map<string, WildcardEntry[]> | undefined;
  #unindexedEntries: WildcardEntry[] | undefined;

  /** `normalize` is applied to parts and names. It may only map i to l. */
  constructor(entries: readonly WildcardEntry[], normalize = (text: string) => text) {
    this.#normalize = normalize;
    this.#shift = Math.clz32(Math.max(entries.length * bucketsPerEntry, 32));
    for (const { entry, parts } of entries) {
      const normalized = parts.map(normalize);
      this.#selectBucket(normalized).push({ entry, parts: normalized });
    }
  }

  /** Whether `name` matches an entry that satisfies `predicate`. */
  matchesName(name: string, predicate: (entry: string) => boolean): boolean {
    if (this.#byFileSuffix && name.includes(".")) {
      const bucket = this.#byFileSuffix.get(this.#normalize(name.slice(name.lastIndexOf("."))));
      if (bucket && this.#matchesAny(bucket, name, predicate)) return true;
    }
    if (this.#unindexedEntries && this.#matchesAny(this.#unindexedEntries, name, predicate))
      return true;
    const buckets = this.#trigramBuckets;
    if (!buckets) return false;
    for (let i = 0, trigram = 0; i < name.length; i++) {
      trigram = appendToTrigram(trigram, name.charCodeAt(i));
      const bucket = buckets[mixHash(trigram) >>> this.#shift];
      if (bucket && this.#matchesAny(bucket, name, predicate)) return true;
    }
    return false;
  }

  #matchesAny(bucket: WildcardEntry[], name: string, predicate: (entry: string) => boolean) {
    const normalized = this.#normalize(name);
    return bucket.some(({ entry, parts }) => matchesParts(parts, normalized) && predicate(entry));
  }

  #selectBucket(parts: readonly string[]): WildcardEntry[] {
    if (parts.length === 2 && parts[0] === "" && parts[1]!.lastIndexOf(".") === 0) {
      return (this.#byFileSuffix ??= new Map()).getOrInsert(parts[1]!, []);
    }
    const indexes: number[] = [];
    for (const part of parts) {
      for (let i = 0, trigram = 0; i < part.length; i++) {
        trigram = appendToTrigram(trigram, part.charCodeAt(i));
        if (i >= 2) indexes.push(mixHash(trigram) >>> this.#shift);
      }
    }
    if (indexes.length === 0) return (this.#unindexedEntries ??= []);
    const buckets = (this.#trigramBuckets ??= Array.from({ length: 2 ** (32 - this.#shift) }));
    const getLoad = (index: number) => buckets[index]?.length ?? 0;
    const index = indexes.reduce((best, other) => (getLoad(other) < getLoad(best) ? other : best));
    return (buckets[index] ??= []);
  }
}
