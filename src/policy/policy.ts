import { type OptionsInput, policyOptions } from "../config/options.ts";
import { parseOptions } from "../config/parseOptions.ts";
import { hasExplicitSpace } from "../config/pattern.ts";
import { type PatternMode, validateCharacters } from "./characterRules.ts";
import { EntryText } from "./entryText.ts";
import { foldSpelling, maxUsernameCodeUnits, normalizeSpelling } from "./normalization.ts";
import { matchesPattern } from "./patternMatcher.ts";
import { containsProfanity } from "./profanity.ts";
import { type Refusal, createInvalidRefusal, createLengthRefusal, refusals } from "./refusal.ts";
import { createReservedNameMatcher, ReservedList } from "./reserved.ts";
import { parseReservedEntries } from "./reservedEntries.ts";
import { createSkeletonRule, type SkeletonRule } from "./skeletonRule.ts";

export type PolicyOptions = OptionsInput<typeof policyOptions>;

export interface ValidationResult {
  /** The trimmed input, otherwise unchanged. */
  username: string;
  /** Empty for input longer than `maxUsernameCodeUnits`, which no claim can have. */
  key: string;
  /** Null unless look-alikes are refused and there is no refusal. */
  skeleton: string | null;
  refusal: Refusal | null;
}

/** The rules that can differ by namespace, because they apply only to new names. */
export interface PolicyRules {
  /** Null if the built-in rules on separators and all-digit names apply. */
  pattern: string | null;
  patternMessage: string | null;
  minLength: number;
  maxLength: number;
  refuseProfanity: boolean;
}

export interface PolicyDefinition extends PolicyRules {
  alphabet: "ascii" | "unicode";
  skeletonRule: SkeletonRule | null;
  /** A later list takes precedence. */
  reservedLists: readonly ReservedList[];
}

/** Decides which new names are accepted, for checks and writes alike. */
export interface Policy extends Readonly<PolicyDefinition> {
  /** `allowReserved` also allows profanity. */
  validateUsername(input: string, allowReserved?: boolean): ValidationResult;
  /** Adds the skeleton to a refused name that is stored anyway, so that it blocks look-alikes. */
  withSkeleton(name: ValidationResult): ValidationResult;
}

const notAscii = createInvalidRefusal(
  "INVALID_ASCII_CHARACTER",
  "Use only a to z, digits, dots, underscores and hyphens.",
);
const defaultPatternMessage = "That username has a character or a format that is not allowed.";

/** Returns the key of a well-formed ASCII name in one pass, or null if full validation is needed. */
function tryComputeAsciiKey(username: string): string | null {
  let hasLetter = false;
  let hasUpperCase = false;
  let isInWord = false;
  for (let i = 0; i < username.length; i++) {
    const code = username.charCodeAt(i);
    if (code >= 0x61 && code <= 0x7a) isInWord = hasLetter = true;
    else if (code >= 0x30 && code <= 0x39) isInWord = true;
    else if (code >= 0x41 && code <= 0x5a) isInWord = hasLetter = hasUpperCase = true;
    else if (isInWord && (code === 0x2d || code === 0x2e || code === 0x5f)) isInWord = false;
    else return null;
  }
  if (!hasLetter || !isInWord) return null;
  return hasUpperCase ? username.toLowerCase() : username;
}

export function createPolicy(options: PolicyOptions = {}): Policy {
  const parsed = parseOptions(policyOptions, options);
  const pattern = parsed.pattern || null;
  const entries = parseReservedEntries(parsed.reserved, pattern !== null);
  return compilePolicy({
    alphabet: parsed.alphabet,
    skeletonRule: createSkeletonRule(parsed.lookalikes === "refuse", parsed.ignoredCharacters),
    pattern,
    patternMessage: parsed.patternMessage || null,
    minLength: parsed.minLength,
    maxLength: parsed.maxLength,
    refuseProfanity: parsed.profanity === "refuse",
    reservedLists: [new ReservedList(new EntryText(entries.join("\n")))],
  });
}

/** Takes microseconds: the pattern is compiled, and the lists are indexed, on first use. */
export function compilePolicy(definition: PolicyDefinition): Policy {
  const { alphabet, skeletonRule, pattern, minLength, maxLength, refuseProfanity } = definition;
  const matchesReservedEntry = createReservedNameMatcher(definition.reservedLists);
  const tooShort = createLengthRefusal("TOO_SHORT", minLength);
  const tooLong = createLengthRefusal("TOO_LONG", maxLength);
  const mismatch = createInvalidRefusal(
    "PATTERN_MISMATCH",
    definition.patternMessage ?? defaultPatternMessage,
  );
  // The single-script rule exists to prevent confusables.
  const allowsMixedScripts = !skeletonRule?.mapsConfusables;
  const patternMode: PatternMode | undefined =
    pattern === null ? undefined : { mismatch, allowsMixedScripts };
  let admitsSpaces: boolean | undefined;

  function validateLength(length: number): Refusal | null {
    if (length < minLength) return tooShort;
    return length > maxLength ? tooLong : null;
  }

  function validateFormat(username: string, spelling: string, key: string): Refusal | null {
    if (pattern !== null && spelling.includes(" ")) {
      admitsSpaces ??= hasExplicitSpace(pattern);
      if (!admitsSpaces || spelling.includes("  ")) return mismatch;
    }
    // Tests `username`, because normalization maps the Kelvin sign to k.
    if (alphabet === "ascii") {
      if (patternMode) return /[^ -~]/.test(username) ? mismatch : validateLength(key.length);
      if (/[^\w.-]/.test(username)) return notAscii;
    }
    if (Math.max(spelling.length, key.length) > maxUsernameCodeUnits) return tooLong;
    return validateCharacters(spelling, validateLength, patternMode);
  }

  function isReserved(username: string, key: string, skeleton: string | null): boolean {
    if (matchesReservedEntry(username, key, skeletonRule?.mapsConfusables ? skeleton : null)) {
      return true;
    }
    if (!skeletonRule?.ignoredCharacters) return false;
    const remainder = skeletonRule.removeIgnored(key);
    return remainder !== key && matchesReservedEntry(remainder, remainder, null);
  }

  function validateUsername(input: string, allowReserved = false): ValidationResult {
    const username = input.trim();
    if (username.length > maxUsernameCodeUnits) {
      return { username, key: "", skeleton: null, refusal: tooLong };
    }
    const asciiKey = tryComputeAsciiKey(username);
    const spelling = asciiKey ?? normalizeSpelling(username);
    const key = asciiKey ?? foldSpelling(spelling);
    let refusal =
      asciiKey === null ? validateFormat(username, spelling, key) : validateLength(key.length);
    if (!refusal && pattern !== null && !matchesPattern(pattern, username)) refusal = mismatch;
    if (refusal) return { username, key, skeleton: null, refusal };

    const skeleton = skeletonRule && skeletonRule.computeSkeleton(username, key);
    if (!allowReserved) {
      if (isReserved(username, key, skeleton)) refusal = refusals.reserved;
      else if (refuseProfanity && containsProfanity(username)) refusal = refusals.profanity;
    }
    return { username, key, skeleton: refusal ? null : skeleton, refusal };
  }

  function withSkeleton(name: ValidationResult): ValidationResult {
    if (!name.refusal || !skeletonRule) return name;
    return { ...name, skeleton: skeletonRule.computeSkeleton(name.username, name.key) };
  }

  return { ...definition, validateUsername, withSkeleton };
}
