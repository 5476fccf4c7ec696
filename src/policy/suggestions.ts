import anyAscii from "any-ascii";
import { maxUsernameCodeUnits } from "./normalization.ts";
import { removePersonalData } from "./personalData.ts";
import type { Policy } from "./policy.ts";
import { containsProfanity } from "./profanity.ts";
import { fileSuffixes, mentionKeywords, staffWords, wellKnownPaths } from "./builtInReserved.ts";
import { splitGraphemes } from "./characterRules.ts";

/** Only a pattern can admit the space. */
const separators = [".", "_", "-", " ", ""];

/** The lengths of the random numeric suffixes, in the order generated. */
const digitCounts = [2, 2, 3, 3, 4, 5, 6, 7, 8, 9];
const attemptsPerDigitCount = 6;

/** Tried in order, in case a pattern limits the length. */
const patternLengthLimits = [15, 8, 5];
/** Bounds the work for a pattern that no variant matches. */
const maxConsecutiveMismatches = 24;

/** Fallback words, for input that contains no usable word. */
const adjectives = ["amber", "brisk", "calm", "keen", "lucky", "merry", "quiet", "sunny"];
const nouns = ["badger", "comet", "fern", "heron", "maple", "otter", "pebble", "wren"];

const fileSuffixPattern = new RegExp(`(?<=.)\\.(?:${fileSuffixes.join("|")})$`, "i");
const ignorablePattern = /['’\p{Default_Ignorable_Code_Point}]/gu;
const wordPattern = /[\p{L}\p{Nd}][\p{L}\p{M}\p{Nd}]*/gu;
/** Matches where a separator can be inserted: in "AnnLee" and "ann77", but not in "c3po". */
const wordBoundaryPattern =
  /(?<=\p{Ll})(?=\p{Lu})|(?<=[\p{L}\p{M}])(?=\d+(?:$|\p{L}{3}))|(?<=\d)(?=\p{L}{3})/gu;
/** Numbers with a sexual, drug-related or hateful meaning. */
const offensiveNumbers = new Set(["69", "88", "420", "666", "1488"]);

const getRandomInteger = (limit: number): number => Math.floor(Math.random() * limit);
const isNumber = (text: string): boolean => /^\p{Nd}+$/u.test(text);

function generateRandomDigits(count: number): string {
  let digits = String(1 + getRandomInteger(9));
  while (digits.length < count) digits += getRandomInteger(10);
  return offensiveNumbers.has(digits) ? generateRandomDigits(count) : digits;
}

/** Returns the words of `input`, transliterated if `policy` requires it, each split into parts. */
function extractWords(input: string, policy: Policy): string[][] {
  const text = input.slice(0, maxUsernameCodeUnits).normalize("NFKC").replace(ignorablePattern, "");
  let words: string[] =
    removePersonalData(text).replace(fileSuffixPattern, "").match(wordPattern) ?? [];
  const joined = words.join("").toLowerCase();
  const { refusal } = policy.validateUsername(findMatchingSpelling(joined, policy) ?? joined, true);
  if (refusal?.code === "INVALID") {
    words = words.flatMap((word) => anyAscii(word).replace(/[^a-z\d]/gi, "") || []);
  }
  return words.map((word) => word.replace(wordBoundaryPattern, " ").split(" "));
}

/** "admin1" and "admin.ann" pass the policy, but must not be suggested. */
function isStaffName(name: string, policy: Policy): boolean {
  const { key, refusal } = policy.validateUsername(policy.pattern ? name.toLowerCase() : name);
  if (wellKnownPaths.has(key) || mentionKeywords.has(key)) return staffWords.has(key);
  return staffWords.has(key) || refusal?.code === "RESERVED";
}

function removeStaffWords(words: string[][], policy: Policy): string[][] {
  const remainingWords = words
    .filter((parts) => parts.length === 1 || !isStaffName(parts.join(""), policy))
    .map((parts) => parts.filter((part) => !isStaffName(part, policy)))
    .filter((parts) => parts.length > 0);
  const nonNumericParts = remainingWords.flat().filter((part) => !isNumber(part));
  // "no-reply" is a staff word only when its parts are joined.
  if (nonNumericParts.length > 1 && isStaffName(nonNumericParts.join(""), policy)) return [];
  return nonNumericParts.length === 0 && remainingWords.length > 0
    ? [["user", ...remainingWords.flat()]]
    : remainingWords;
}

/** Truncates at a word boundary, unless that leaves less than half of `maxStemLength`. */
function truncateAtWordBoundary(name: string, maxStemLength: number): string {
  const characters = splitGraphemes(name);
  if (characters.length <= maxStemLength) return name;
  const wordEndIndex = characters
    .slice(0, maxStemLength + 1)
    .findLastIndex((character) => separators.includes(character));
  return characters
    .slice(0, wordEndIndex >= maxStemLength / 2 ? wordEndIndex : maxStemLength)
    .join("");
}

/** Yields alternatives, best first. They may be invalid or duplicates. */
function* generateVariants(
  words: string[][],
  inputSeparator: string,
  policy: Policy,
  maxLength: number,
): Generator<string> {
  const { minLength } = policy;
  function truncateAndAppend(stem: string, suffix = ""): string {
    const maxStemLength = Math.max(maxLength - suffix.length, 1);
    if (stem.length <= maxStemLength) return stem + suffix;
    const truncated = truncateAtWordBoundary(stem, maxStemLength);
    // Truncation can produce a staff word: "admin" from "adminicle".
    return isStaffName(truncated, policy) ? "" : truncated + suffix;
  }

  const joinedWords = words.map((parts) => parts.join(""));
  const stem = joinedWords.join(inputSeparator);
  yield truncateAndAppend(stem);
  for (const segments of [joinedWords, words.flat()]) {
    if (segments.length > 1)
      for (const separator of separators) yield truncateAndAppend(segments.join(separator));
  }

  // Digits appended directly to "ann77" would merge with its number.
  const suffixSeparator = /\d$/.test(stem) ? "_" : "";
  for (const suffix of [`${suffixSeparator}1`, `${suffixSeparator}2`, "_x", `${suffixSeparator}7`])
    yield truncateAndAppend(stem, suffix);
  const missingLength = minLength - splitGraphemes(stem).length;
  for (const count of digitCounts) {
    for (let i = 0; i < attemptsPerDigitCount; i++) {
      const digits = generateRandomDigits(Math.max(Math.min(count, maxLength - 2), missingLength));
      const name = truncateAndAppend(stem, (i % 3 === 2 ? "_" : suffixSeparator) + digits);
      // A pattern may not allow digits.
      yield policy.pattern === null || findMatchingSpelling(name, policy)
        ? name
        : truncateAndAppend(stem.replaceAll(/\d/g, ""), generateWordSuffix(digits));
    }
  }
}

/** A word, and for more than three digits also letters that make it as likely to be free. */
function generateWordSuffix(digits: string): string {
  const letters = Array.from(digits.slice(3), (digit) => "abeklmnorv"[Number(digit)]);
  return `_${nouns[getRandomInteger(nouns.length)]}${letters.join("")}`;
}

function listLetterCases(text: string): string[] {
  const capitalized = text.toLowerCase().replace(/^./u, (letter) => letter.toUpperCase());
  return [text, text.toLowerCase(), capitalized, text.toUpperCase()];
}

/** Changes the letter case and the separators of `name` until the pattern matches, if it ever does. */
function findMatchingSpelling(name: string, policy: Policy): string | undefined {
  const matchesPattern = (spelling: string) =>
    policy.validateUsername(spelling, true).refusal?.reason !== "PATTERN_MISMATCH";
  if (policy.pattern === null || matchesPattern(name)) return name;
  const spellings = new Set(separators.map((separator) => name.replaceAll(/[._ -]/g, separator)));
  return [...new Set([name, ...spellings].flatMap(listLetterCases))].find(matchesPattern);
}

/** Yields the variants that the pattern may match. It can limit the length, so shorter ones follow. */
function* generateMatchingVariants(
  words: string[][],
  inputSeparator: string,
  policy: Policy,
): Generator<string> {
  const shorterLengths = patternLengthLimits.filter(
    (length) => policy.pattern !== null && length < policy.maxLength && length >= policy.minLength,
  );
  for (const maxLength of [policy.maxLength, ...shorterLengths]) {
    let mismatchCount = 0;
    for (const variant of generateVariants(words, inputSeparator, policy, maxLength)) {
      const name = findMatchingSpelling(variant, policy);
      if (name) yield name;
      mismatchCount = name ? 0 : mismatchCount + 1;
      if (mismatchCount > maxConsecutiveMismatches) break;
    }
  }
}

/**
 * Yields valid names similar to `input`, best first, with distinct keys.
 * Numeric suffixes grow longer, so available names appear early even if many variants are taken.
 */
export function* generateCandidates(input: string, policy: Policy): Iterable<string> {
  const inputResult = policy.validateUsername(input);
  const inputSeparator = (policy.pattern ? /[._ -]/ : /[._-]/).exec(inputResult.key)?.[0] ?? ".";
  // Another spelling of a refused input can be valid: "marigold" under a lower-case pattern.
  const seenKeys = new Set(inputResult.refusal ? [] : [inputResult.key]);
  const seenSkeletons = new Set<string | null>();
  const inputWords = removeStaffWords(extractWords(input, policy), policy);
  const fallbackWords = [adjectives, nouns].map((list) => [list[getRandomInteger(list.length)]!]);

  for (const words of inputWords.length > 0 ? [inputWords, fallbackWords] : [fallbackWords]) {
    for (const name of generateMatchingVariants(words, inputSeparator, policy)) {
      const { key, skeleton, refusal } = policy.validateUsername(name);
      if (refusal || seenKeys.has(key) || containsProfanity(name)) continue;
      if (skeleton !== null && seenSkeletons.has(skeleton)) continue;
      seenKeys.add(key);
      seenSkeletons.add(skeleton);
      yield name;
    }
  }
}
