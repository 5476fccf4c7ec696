import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { fileSuffixes, mentionKeywords, staffWords, wellKnownPaths } from "./builtInReserved.ts";
import { EntryMatcher } from "./entryMatcher.ts";
import { removeEntryPrefix } from "./reservedEntries.ts";
import { computeSkeleton } from "./skeleton.ts";

/** Reserved names are case-insensitive, so each i may be an I, which is confusable with l and 1. */
const foldIToL = (skeleton: string): string => skeleton.replaceAll("i", "l");

/** Ordinary capitalization, with no l that could imitate an I: "mall" does not imitate "mail". */
const ordinaryWordPattern = /^(?!l)(?:[A-Z]?[a-z]+|[A-Z]+)$/;

const staffSkeletons = new Set(Array.from(staffWords, (word) => foldIToL(computeSkeleton(word))));

/** Indexing this many entries takes a few milliseconds. */
const indexingBatchSize = 1_000;

interface EntryTraits {
  ignoresSeparators: boolean;
  hasLookalikes: boolean;
}

const getCustomTraits = (entry: string): EntryTraits => ({
  ignoresSeparators: !entry.startsWith("="),
  hasLookalikes: true,
});

const splitAtWildcards = (entry: string): string[] => removeEntryPrefix(entry).split("*");

/** The normalized entries of one origin: built in, the reserved file, or one stored policy. */
export class ReservedList {
  readonly entries: readonly string[];
  readonly #getTraits: (entry: string) => EntryTraits;
  #keys: EntryMatcher | undefined;
  #indexedKeyCount = 0;
  /** The entries that start with `!`. */
  #allowlist: { matcher: EntryMatcher; names: Set<string> } | undefined;
  #freedBuiltInMask: bigint | undefined;
  #skeletons: { exact: EntryMatcher; folded: EntryMatcher } | undefined;
  #indexedSkeletonCount = 0;

  constructor(entries: readonly string[], getTraits = getCustomTraits) {
    this.entries = entries;
    this.#getTraits = getTraits;
  }

  /** Indexes a long list in batches, so that its first use does not block the event loop. */
  async prepare(includesSkeletons: boolean): Promise<void> {
    for (let count = indexingBatchSize; count < this.entries.length; count += indexingBatchSize) {
      this.#indexKeys(count);
      if (includesSkeletons) this.#indexSkeletons(count);
      await yieldToEventLoop();
    }
  }

  get hasAllowlist(): boolean {
    this.#indexKeys();
    return this.#allowlist !== undefined;
  }

  /** Bit i is set if the allowlist frees `builtInEntries[i]`. */
  get freedBuiltInMask(): bigint {
    if (!this.hasAllowlist) return 0n;
    return (this.#freedBuiltInMask ??= builtInEntries.reduce(
      (mask, entry, index) =>
        this.#allowlist!.matcher.matches(entry) ? mask | (1n << BigInt(index)) : mask,
      0n,
    ));
  }

  /** An allowlisted name without wildcards is an exception to any wildcard, separator variant or look-alike. */
  allowsKey(key: string): boolean {
    return this.hasAllowlist && this.#allowlist!.names.has(key);
  }

  matchesKey(key: string): boolean {
    if (this.#indexedKeyCount < this.entries.length) this.#indexKeys();
    return this.#keys!.matches(key);
  }

  /** An ordinary word must equal an entry's skeleton, unless it imitates a staff word: "admln". */
  matchesSkeleton(username: string, skeleton: string): boolean {
    if (this.#indexedSkeletonCount < this.entries.length) this.#indexSkeletons();
    const { exact, folded } = this.#skeletons!;
    return (
      folded.matches(skeleton) &&
      (!ordinaryWordPattern.test(username) ||
        exact.matches(skeleton) ||
        staffSkeletons.has(foldIToL(skeleton)))
    );
  }

  #indexKeys(count = this.entries.length): void {
    const keys = (this.#keys ??= new EntryMatcher(this.entries.length));
    while (this.#indexedKeyCount < count) {
      const entry = this.entries[this.#indexedKeyCount++]!;
      if (entry.startsWith("!")) {
        this.#allowlist ??= { matcher: new EntryMatcher(1), names: new Set() };
        this.#allowlist.matcher.add(splitAtWildcards(entry));
        this.#allowlist.names.add(entry.slice(1));
      } else {
        keys.add(splitAtWildcards(entry), this.#getTraits(entry).ignoresSeparators);
      }
    }
  }

  #indexSkeletons(count = this.entries.length): void {
    const { exact, folded } = (this.#skeletons ??= {
      exact: new EntryMatcher(this.entries.length),
      folded: new EntryMatcher(this.entries.length, foldIToL),
    });
    while (this.#indexedSkeletonCount < count) {
      const entry = this.entries[this.#indexedSkeletonCount++]!;
      const { ignoresSeparators, hasLookalikes } = this.#getTraits(entry);
      if (entry.startsWith("!") || !hasLookalikes) continue;
      const parts = splitAtWildcards(entry).map(computeSkeleton);
      exact.add(parts);
      folded.add(parts, ignoresSeparators);
    }
  }
}

const builtInEntries = [
  ...staffWords.union(wellKnownPaths).union(mentionKeywords),
  ...fileSuffixes.map((suffix) => `*.${suffix}`),
];

const getBuiltInTraits = (entry: string): EntryTraits => ({
  // People read "a.d.m.i.n" as "admin". A router does not read "log.in" as "login".
  ignoresSeparators: staffWords.has(entry),
  hasLookalikes: !mentionKeywords.has(entry) || wellKnownPaths.has(entry),
});

/** By the mask of freed entries, so that namespaces with equal allowlists share one index. */
const builtInLists = new LRUCache<string, ReservedList>({ max: 1_000 });

function getBuiltInList(customLists: readonly ReservedList[]): ReservedList {
  const freedMask = customLists.reduce((mask, list) => mask | list.freedBuiltInMask, 0n);
  const cacheKey = freedMask.toString(32);
  let list = builtInLists.get(cacheKey);
  if (!list) {
    const entries = builtInEntries.filter((_, index) => !((freedMask >> BigInt(index)) & 1n));
    builtInLists.set(cacheKey, (list = new ReservedList(entries, getBuiltInTraits)));
  }
  return list;
}

/**
 * Returns a predicate for the built-in reserved names and those of `customLists`, of which a later
 * one takes precedence. With a confusable skeleton, it also matches their look-alikes.
 */
export function createReservedNameMatcher(
  customLists: readonly ReservedList[],
): (username: string, key: string, skeleton: string | null) => boolean {
  const lists = [getBuiltInList(customLists), ...customLists].filter(
    (list) => list.entries.length > 0,
  );
  return (username, key, skeleton) => {
    for (let index = lists.length - 1; index >= 0; index--) {
      const list = lists[index]!;
      if (list.matchesKey(key) || (skeleton !== null && list.matchesSkeleton(username, skeleton))) {
        return !lists.slice(index).some((other) => other.allowsKey(key));
      }
    }
    return false;
  };
}
