import confusables from "./confusables.json" with { type: "json" };
import { mapWidths, maxUsernameCodeUnits } from "./normalization.ts";

/** Increment when `computeSkeleton` changes for any input: stored skeletons must then be recomputed. */
export const skeletonVersion = 2;

/** One code point can map to 18. This many code units fit in a PostgreSQL index entry. */
const maxSkeletonCodeUnits = 3 * maxUsernameCodeUnits;

const defaultIgnorables = /\p{Default_Ignorable_Code_Point}/gu;

/** Turkish İ folds to i, and a combining dot on an i is invisible. */
const dottedI = /[Iıi]\u0307/g;

/** The skeleton of UTS 39, section 4. */
function mapConfusables(text: string): string {
  const table: Record<string, string> = confusables.prototypes;
  const characters = Array.from(text.normalize("NFD").replace(defaultIgnorables, ""));
  const mapped = characters.map((character) => table[character] ?? character);
  return mapped.join("").normalize("NFD");
}

/** Maps confusables (I to l), then case (L to l), then confusables again (M to m to rn). */
function foldConfusables(text: string): string {
  const letters = mapWidths(text.toWellFormed()).normalize("NFD").replace(dottedI, "i");
  return mapConfusables(mapConfusables(letters).toLowerCase());
}

interface FoldedCodeUnit {
  codeUnits: number[];
  /** Normalization reorders adjacent non-starters: marks with a non-zero combining class. */
  startsWithNonStarter: boolean;
  endsWithNonStarter: boolean;
  /** Whether the result depends on adjacent code units. */
  needsContext: boolean;
}

// Preallocated, so that V8 does not convert the sparse array to a hash table.
const foldCache: (FoldedCodeUnit | undefined)[] = [];
foldCache.length = 0x10000;

/** U+0334 has the lowest combining class above zero and U+0345 the highest, so one of them moves. */
function hasNonZeroCombiningClass(character: string): boolean {
  const sample = `\u0345${character}\u0334`;
  return sample.normalize("NFD") !== sample;
}

function foldCodeUnit(unit: string): FoldedCodeUnit {
  const folded = foldConfusables(unit);
  const stages = [mapWidths(unit).normalize("NFD"), folded].map((text) => Array.from(text));
  return {
    codeUnits: folded.split("").map((codeUnit) => codeUnit.charCodeAt(0)),
    startsWithNonStarter: stages.some((characters) =>
      hasNonZeroCombiningClass(characters[0] ?? ""),
    ),
    endsWithNonStarter: stages.some((characters) =>
      hasNonZeroCombiningClass(characters.at(-1) ?? ""),
    ),
    needsContext: /[\p{Cs}\u0307]/u.test(unit) || folded === "",
  };
}

/** Equivalent to `foldConfusables`, with a cache per code unit. */
function foldByCodeUnit(text: string): string {
  const codeUnits: number[] = [];
  let isAfterNonStarter = false;
  for (let i = 0; i < text.length; i++) {
    const folded = (foldCache[text.charCodeAt(i)] ??= foldCodeUnit(text[i]!));
    if (folded.needsContext || (isAfterNonStarter && folded.startsWithNonStarter))
      return foldConfusables(text);
    for (let j = 0; j < folded.codeUnits.length; j++) codeUnits.push(folded.codeUnits[j]!);
    isAfterNonStarter = folded.endsWithNonStarter;
  }
  return String.fromCharCode(...codeUnits);
}

/**
 * Returns the skeleton, which confusable usernames share. Lower-case i stays distinct from l, or
 * "Alia" would block "Aila". "MIKE" and "mike" therefore have one key but different skeletons.
 */
export function computeSkeleton(username: string): string {
  const skeleton = foldByCodeUnit(username.trim().slice(0, maxUsernameCodeUnits));
  if (skeleton !== "" && skeleton.length <= maxSkeletonCodeUnits) return skeleton;
  return (skeleton || username).slice(0, maxSkeletonCodeUnits).toWellFormed();
}
