import * as unicode from "../generated/unicode.ts";
import { isAllowedUsername, hasValidCodePoints } from "./precis.ts";
import { type Refusal, createInvalidRefusal } from "./refusal.ts";

const invalid = {
  characters: createInvalidRefusal(
    "INVALID_CHARACTER",
    "Use only letters, digits, dots, underscores and hyphens.",
  ),
  marks: createInvalidRefusal("MISPLACED_MARK", "Put each accent on a letter, and only once."),
  scripts: createInvalidRefusal("MIXED_SCRIPTS", "Use letters from one alphabet only."),
  direction: createInvalidRefusal(
    "MIXED_DIRECTIONS",
    "Start with a letter, and use one kind of digits only.",
  ),
  separators: createInvalidRefusal(
    "MISPLACED_SEPARATOR",
    "Put each dot, underscore or hyphen between letters or digits.",
  ),
  number: createInvalidRefusal("ONLY_DIGITS", "A username cannot be only digits."),
};

/** The scripts that one name can combine: UTS 39, section 5.2, Highly Restrictive. Most common first. */
const writingSystems = [
  "Latin Han Hiragana Katakana",
  "Latin Han Hangul",
  "Latin Han Bopomofo",
  ...new Set([
    ..."Cyrillic Arabic Devanagari Bengali Greek Hebrew Thai Tamil Telugu Gujarati".split(" "),
    ..."Kannada Malayalam Gurmukhi Armenian Georgian Ethiopic Myanmar Khmer Sinhala".split(" "),
    ...unicode.scripts,
  ]),
];
const systemPatterns: RegExp[] = [];

function isWrittenIn(systemIndex: number, text: string): boolean {
  if (!systemPatterns[systemIndex]) {
    const scripts = `${writingSystems[systemIndex]} Common Inherited`.replace(
      /(\w+) ?/g,
      "\\p{scx=$1}",
    );
    systemPatterns[systemIndex] = new RegExp(`^[${scripts}]+$`, "v");
  }
  return systemPatterns[systemIndex].test(text);
}

// Regular expressions over Unicode classes are too slow to run on every name. So they run once on
// each character, and the results are cached as bit flags.
const letter = 1 << 0;
const mark = 1 << 1;
const digit = 1 << 2;
const separator = 1 << 3;
const disallowed = 1 << 4;
/** A mark, or a precomposed letter that contains one. */
const containsMark = 1 << 5;
/** Joins two letters into one grapheme cluster, as a virama does. */
const graphemeJoiner = 1 << 6;
/** Right-to-left letters and digits: RFC 8265 restricts their order. */
const rightToLeft = 1 << 7;
/** Any other letter, mark or digit but 0 to 9. */
const otherDirection = 1 << 8;
/** A joiner, geresh or gershayim, which RFC 8265 allows only after certain characters. */
const contextual = 1 << 9;
/** The remaining bits record which of the most common writing systems contain the character. */
const firstSystemBit = 10;
const systemBitCount = 21;

const flagCache = new Int32Array(0x110000);
let patterns:
  | Record<"graphemeJoiner" | "rightToLeft" | "arabicDigit" | "stackedMarks", RegExp>
  | undefined;

function getPatterns(): NonNullable<typeof patterns> {
  return (patterns ??= {
    graphemeJoiner: new RegExp(unicode.letterBinder, "v"),
    rightToLeft: new RegExp(unicode.rightToLeft, "v"),
    arabicDigit: new RegExp(`[${unicode.arabicNumber}\u06f0-\u06f9]`, "v"),
    // UTS 39, section 5.4: no mark twice on one letter, and at most four.
    stackedMarks: new RegExp(String.raw`(\p{Mn})\p{Mn}*\1|\p{Mn}{5}`, "v"),
  });
}

function getCategoryFlag(character: string): number {
  if (/[\u05f3\u05f4\u200c\u200d]/.test(character)) return contextual;
  if (!/[\p{L}\p{M}\p{Nd}]/u.test(character) || !hasValidCodePoints(character)) return disallowed;
  return /\p{L}/u.test(character) ? letter : /\p{M}/u.test(character) ? mark : digit;
}

function computeCodePointFlags(character: string): number {
  const allSystemFlags = -1 << firstSystemBit;
  if (/[._-]/.test(character)) return separator | allSystemFlags;
  if (/\d/.test(character)) return digit | allSystemFlags;
  if (/[a-z]/.test(character)) return letter | otherDirection | (0b111 << firstSystemBit);

  let flags = getCategoryFlag(character);
  if (flags === disallowed) return disallowed;
  if (/\p{M}/u.test(character.normalize("NFD"))) flags |= containsMark;
  if (getPatterns().graphemeJoiner.test(character)) flags |= graphemeJoiner;
  flags |= getPatterns().rightToLeft.test(character) ? rightToLeft : otherDirection;
  // Arabic digits have rules of their own, which only `isAllowedUsername` applies.
  if (getPatterns().arabicDigit.test(character)) flags |= rightToLeft | otherDirection;
  for (let systemIndex = 0; systemIndex < systemBitCount; systemIndex++) {
    if (isWrittenIn(systemIndex, character)) flags |= 1 << (firstSystemBit + systemIndex);
  }
  return flags;
}

const getCodePointFlags = (codePoint: number): number =>
  (flagCache[codePoint]! ||= computeCodePointFlags(String.fromCodePoint(codePoint)));

let segmenter: Intl.Segmenter | undefined;

export function splitGraphemes(text: string): string[] {
  // The segmenter is slow, and each of these characters is a grapheme cluster.
  if (/^[\w.-]*$/.test(text)) return text.split("");
  segmenter ??= new Intl.Segmenter("und");
  return Array.from(segmenter.segment(text), ({ segment }) => segment);
}

/** Replaces the built-in limits on punctuation, separators and all-digit names. */
export interface PatternMode {
  /** The refusal of a character that RFC 8265 disallows. */
  mismatch: Refusal;
  allowsMixedScripts: boolean;
}

/**
 * Validates the result of `normalizeSpelling`. A name is what RFC 8265 UsernameCaseMapped allows,
 * limited to letters, marks, digits, joiners, geresh and single inner separators, in one script.
 */
export function validateCharacters(
  spelling: string,
  validateLength: (length: number) => Refusal | null,
  patternMode?: PatternMode,
): Refusal | null {
  // RFC 8265 allows spaces between the parts of a name. They obey the rules of a separator.
  if (patternMode) spelling = spelling.replaceAll(" ", "_");
  let flagUnion = 0;
  let flagIntersection = -1;
  let previousFlags = separator;
  let adjacentFlags = 0;
  let hasOrphanMark = false;
  // Bounds on the grapheme count, which usually avoid the slow segmenter.
  let minGraphemeCount = 0;
  let maxGraphemeCount = 0;
  for (let i = 0; i < spelling.length; i++) {
    const codePoint = spelling.codePointAt(i)!;
    if (codePoint > 0xffff) i++;
    const flags = getCodePointFlags(codePoint);
    flagUnion |= flags;
    flagIntersection &= flags;
    adjacentFlags |= previousFlags & flags;
    hasOrphanMark ||= (flags & mark) !== 0 && (previousFlags & (letter | mark)) === 0;
    minGraphemeCount += (flags & (mark | contextual) ? 0 : 1) - (flags & graphemeJoiner ? 1 : 0);
    maxGraphemeCount++;
    previousFlags = flags;
  }

  if (flagUnion & disallowed && !patternMode) return invalid.characters;
  if (flagUnion & (disallowed | contextual) && !hasValidCodePoints(spelling)) {
    return patternMode?.mismatch ?? invalid.characters;
  }
  if (hasOrphanMark) return invalid.marks;
  if (
    flagUnion & mark &&
    adjacentFlags & containsMark &&
    getPatterns().stackedMarks.test(spelling.normalize("NFD"))
  ) {
    return invalid.marks;
  }
  if (
    flagIntersection >>> firstSystemBit === 0 &&
    !patternMode?.allowsMixedScripts &&
    !writingSystems.some((_, systemIndex) => isWrittenIn(systemIndex, spelling))
  ) {
    return invalid.scripts;
  }
  const lowerBoundRefusal = validateLength(minGraphemeCount);
  const lengthRefusal =
    lowerBoundRefusal === validateLength(maxGraphemeCount)
      ? lowerBoundRefusal
      : validateLength(splitGraphemes(spelling).length);
  if (lengthRefusal) return lengthRefusal;
  if (patternMode) {
    const hasBidiRule = flagUnion & (rightToLeft | disallowed);
    return hasBidiRule && !isAllowedUsername(spelling) ? invalid.direction : null;
  }
  if ((adjacentFlags | previousFlags) & separator) return invalid.separators;
  if (flagIntersection & digit) return invalid.number;
  if (!(flagUnion & rightToLeft)) return null;
  // A right-to-left letter, then only more of them, 0 to 9 and separators, meets the Bidi Rule.
  if (getCodePointFlags(spelling.codePointAt(0)!) & rightToLeft && !(flagUnion & otherDirection))
    return null;
  return isAllowedUsername(spelling) ? null : invalid.direction;
}
