import { SetupError } from "../errors.ts";
import { normalizeUsername, maxUsernameCodeUnits } from "./normalization.ts";
import { validateCharacters } from "./characterRules.ts";
import { hasValidCodePoints } from "./precis.ts";

const maxReportedLineCount = 10;

export const entrySyntaxHint =
  "An entry has letters, digits (not only digits) and single inner . _ or -; with a pattern, " +
  "also other ASCII punctuation. * is a wildcard, a leading ! frees a name, and a leading = " +
  "reserves it only with these separators.";

export const removeEntryPrefix = (entry: string): string => entry.replace(/^[!=]/, "");

/** In the result, `*` is a wildcard, a leading `!` marks an allowlisted name, and `=` an exact one. */
export function normalizeEntry(text: string): string {
  return normalizeUsername(text).replace(/^([!=])\s+/, "$1");
}

/** Whether some setting of the alphabet and the lengths accepts a name that matches the normalized `entry`. */
export function isMatchable(entry: string, hasPattern: boolean): boolean {
  const name = removeEntryPrefix(entry);
  if (name === "" || name.length > maxUsernameCodeUnits) return false;
  if (hasPattern) return /^[!-~]+$/.test(name) || hasValidCodePoints(name);
  // One of the entry's own letters keeps the sample name in one script and direction.
  const sampleLetter = /\p{L}/u.exec(name)?.[0] ?? "a";
  const sampleName = name.replaceAll("*", () => sampleLetter);
  return validateCharacters(sampleName, () => null) === null;
}

/** Returns the normalized entries of a reserved file. Throws a SetupError that lists the unmatchable lines. */
export function parseReservedEntries(lines: readonly string[], hasPattern: boolean): string[] {
  const entries: string[] = [];
  const invalidLines: string[] = [];
  for (const [index, line] of lines.entries()) {
    const text = line.split("#", 1)[0]!.trim();
    if (text === "") continue;
    const entry = normalizeEntry(text);
    if (isMatchable(entry, hasPattern)) entries.push(entry);
    else invalidLines.push(`line ${index + 1} (${JSON.stringify(text.slice(0, 60))})`);
  }
  if (invalidLines.length === 0) return entries;

  const omittedCount = invalidLines.splice(maxReportedLineCount).length;
  const omitted = omittedCount > 0 ? ` and ${omittedCount} more` : "";
  throw new SetupError(
    `Reserved names: no valid username can match ${invalidLines.join(", ")}${omitted}. ` +
      `Write one entry per line; # starts a comment. ${entrySyntaxHint}`,
  );
}
