import { removeComment } from "../config/reservedFile.ts";
import { SetupError } from "../errors.ts";
import { normalizeUsername, maxUsernameCodeUnits } from "./normalization.ts";
import { validateCharacters } from "./characterRules.ts";
import { admitsCharacter } from "./patternMatcher.ts";
import { hasValidCodePoints } from "./precis.ts";

const maxReportedLineCount = 10;

export const entrySyntaxHint =
  "An entry is one name of letters, digits, . _ and -, and not a regular expression; it has a " +
  "space or other punctuation only if the pattern admits it. * is a wildcard, a leading ! frees " +
  "a name, and a leading = reserves it only with these separators.";

export const removeEntryPrefix = (entry: string): string => entry.replace(/^[!=]/, "");

/** In the result, `*` is a wildcard, a leading `!` marks an allowlisted name, and `=` an exact one. */
export function normalizeEntry(text: string): string {
  return normalizeUsername(text).replace(/^([!=])\s+/, "$1");
}

/** Whether the normalized `entry` has only characters that a name can have under some pattern. */
export function isWellFormedEntry(entry: string): boolean {
  const name = removeEntryPrefix(entry);
  if (name === "" || name.length > maxUsernameCodeUnits) return false;
  return /^[ -~]+$/.test(name) || hasValidCodePoints(name.replaceAll(" ", "_"));
}

/**
 * Whether the normalized `entry` reserves what its author intended. `404` and `.htaccess` do, even
 * if the policy refuses them anyway. `@acme`, `^acme` and `.*acme` would leave `acme` available.
 */
export function isValidEntry(entry: string, pattern: string | null): boolean {
  const name = removeEntryPrefix(entry);
  if (!isWellFormedEntry(entry) || /^\.\*./.test(name)) return false;
  if (pattern !== null) {
    const punctuation = name.match(/[^\w.*\P{ASCII}-]/gu) ?? [];
    return punctuation.every((character) => admitsCharacter(pattern, character));
  }
  // One of the entry's own letters keeps the sample name in one script and direction.
  const sampleLetter = /\p{L}/u.exec(name)?.[0] ?? "a";
  const sampleName = name.replaceAll("*", () => sampleLetter);
  const reason = validateCharacters(sampleName, () => null)?.reason;
  return reason === undefined || reason === "ONLY_DIGITS" || reason === "MISPLACED_SEPARATOR";
}

/** Returns the normalized entries of a reserved file. Throws a SetupError that lists the unmatchable lines. */
export function parseReservedEntries(lines: readonly string[], pattern: string | null): string[] {
  const entries: string[] = [];
  const invalidLines: string[] = [];
  for (const [index, line] of lines.entries()) {
    const text = removeComment(line);
    if (text === "") continue;
    const entry = normalizeEntry(text);
    if (isValidEntry(entry, pattern)) entries.push(entry);
    else invalidLines.push(`line ${index + 1} (${JSON.stringify(text.slice(0, 60))})`);
  }
  if (invalidLines.length === 0) return entries;

  const omittedCount = invalidLines.splice(maxReportedLineCount).length;
  const omitted = omittedCount > 0 ? ` and ${omittedCount} more` : "";
  throw new SetupError(
    `Reserved names: no valid username can match ${invalidLines.join(", ")}${omitted}. ` +
      `Write one entry per line; # starts a comment. Each item of a list counts as a line. ${entrySyntaxHint}`,
  );
}
