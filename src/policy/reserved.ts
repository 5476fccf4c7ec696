import { fileSuffixes, mentionKeywords, staffWords, wellKnownPaths } from "./builtInReserved.ts";
import { EntryText, listWildcardEntries, type NameForm, splitEntry } from "./entryText.ts";
import { type NameTable, removeSeparators } from "./nameTable.ts";
import { removeEntryPrefix } from "./reservedEntries.ts";
import { computeSkeleton } from "./skeleton.ts";
import { matchesParts, WildcardIndex } from "./wildcardIndex.ts";

type EntryPredicate = (entry: string) => boolean;

/** Reserved names are case-insensitive, so each i may be an I, which is confusable with l and 1. */
const foldIToL = (skeleton: string): string => skeleton.replaceAll("i", "l");
const normalizers = { key: (key: string) => key, skeleton: foldIToL };

/** Ordinary capitalization, with no l that could imitate an I: "mall" does not imitate "mail". */
const ordinaryWordPattern = /^(?!l)(?:[A-Z]?[a-z]+|[A-Z]+)$/;

const staffSkeletons = new Set(Array.from(staffWords, (word) => foldIToL(computeSkeleton(word))));

const isAllowlistEntry: EntryPredicate = (entry) => entry.startsWith("!");
const isReservingEntry: EntryPredicate = (entry) => !isAllowlistEntry(entry);

interface EntryIndex {
  names: NameTable;
  wildcards: WildcardIndex;
}

/** The entries of one origin: built in, the reserved file, or one stored policy. */
export class ReservedList {
  readonly entries: EntryText;
  #keyIndex: EntryIndex | undefined;
  #skeletonIndex: EntryIndex | undefined;

  constructor(entries: EntryText) {
    this.entries = entries;
  }

  /** An allowlisted name without wildcards is an exception to any wildcard, separator variant or look-alike. */
  allowsKey(key: string): boolean {
    return this.matchesName("key", key, (entry) => entry === `!${key}`);
  }

  /** Whether `name` matches an entry that satisfies `predicate`. */
  matchesName(form: NameForm, name: string, predicate: EntryPredicate): boolean {
    const { names, wildcards } =
      form === "key"
        ? (this.#keyIndex ??= this.#createIndex(form))
        : (this.#skeletonIndex ??= this.#createIndex(form));
    const offsets = names.findValues(name);
    for (let i = 0; i < offsets.length; i++) {
      const entry = this.entries.getEntry(offsets[i]!);
      if (matchesPlainEntry(entry, form, name) && predicate(entry)) return true;
    }
    return wildcards.matchesName(name, predicate);
  }

  #createIndex(form: NameForm): EntryIndex {
    const wildcards = listWildcardEntries(this.entries.text).map((entry) => ({
      entry,
      parts: splitEntry(entry, form),
    }));
    return {
      names: this.entries.getTable(form),
      wildcards: new WildcardIndex(wildcards, normalizers[form]),
    };
  }
}

function matchesPlainEntry(entry: string, form: NameForm, name: string): boolean {
  const [entryName, candidateName] = [splitEntry(entry, form)[0]!, name].map(normalizers[form]);
  if (/^[!=]/.test(entry)) return entryName === candidateName;
  return removeSeparators(entryName!) === removeSeparators(candidateName!);
}

const builtInList = new ReservedList(
  new EntryText(
    [
      // People read "a.d.m.i.n" as "admin". A router does not read "log.in" as "login".
      ...staffWords,
      ...Array.from(wellKnownPaths.union(mentionKeywords), (word) => `=${word}`),
      ...fileSuffixes.map((suffix) => `*.${suffix}`),
    ].join("\n"),
  ),
);

const keyOnlyEntries = new Set(
  Array.from(mentionKeywords.difference(wellKnownPaths), (word) => `=${word}`),
);

/**
 * Returns a predicate for the built-in reserved names and those of `customLists`, of which a later
 * one takes precedence. With a confusable skeleton, it also matches their look-alikes.
 */
export function createReservedNameMatcher(
  customLists: readonly ReservedList[],
): (username: string, key: string, skeleton: string | null) => boolean {
  const usedLists = customLists.filter((list) => list.entries.text !== "");
  const isNotFreed: EntryPredicate = (entry) =>
    !usedLists.some((list) => list.matchesName("key", removeEntryPrefix(entry), isAllowlistEntry));
  const levels = [
    {
      list: builtInList,
      reservesKey: isNotFreed,
      reservesLookalikes: (entry: string) => !keyOnlyEntries.has(entry) && isNotFreed(entry),
    },
    ...usedLists.map((list) => ({
      list,
      reservesKey: isReservingEntry,
      reservesLookalikes: isReservingEntry,
    })),
  ];

  return (username, key, skeleton) => {
    for (let index = levels.length - 1; index >= 0; index--) {
      const { list, reservesKey, reservesLookalikes } = levels[index]!;
      if (
        list.matchesName("key", key, reservesKey) ||
        (skeleton !== null && matchesLookalike(list, username, skeleton, reservesLookalikes))
      ) {
        return !levels.slice(index).some((level) => level.list.allowsKey(key));
      }
    }
    return false;
  };
}

/** An ordinary word must equal an entry's skeleton, unless it imitates a staff word: "admln". */
function matchesLookalike(
  list: ReservedList,
  username: string,
  skeleton: string,
  predicate: EntryPredicate,
): boolean {
  if (!list.matchesName("skeleton", skeleton, predicate)) return false;
  if (!ordinaryWordPattern.test(username) || staffSkeletons.has(foldIToL(skeleton))) return true;
  return list.matchesName(
    "skeleton",
    skeleton,
    (entry) => predicate(entry) && matchesParts(splitEntry(entry, "skeleton"), skeleton),
  );
}
