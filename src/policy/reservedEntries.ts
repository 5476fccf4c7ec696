import { SetupError } from "../errors.ts";
import { normalizeUsername, maxUsernameCodeUnits } from "./normalization.ts";
import { validateCharacters } from "./characterRules.ts";
import { hasValidCodePoints } from "./precis.ts";

const maxReportedLineCount = 10;

export const entrySyntaxHint =
  "An entry is one name of letters, digits, . _ and -, and not a regular expression; with a " +
  "pattern, it may also have spaces and other ASCII punctuation. * is a wildcard, a leading ! " +
  "frees a name, and a leading = reserves it only with these separators.";

export const removeEntryPrefix = (entry: string): string => entry.replace(/^[!=]/, "");

/** In the result, `*` is a wildcard, a leading `!` marks an allowlisted name, and `=` an exact one. */
export function normalizeEntry(text: string): string {
  return normalizeUsername(text).replace(/^([!=])\s+/, "$1");
}

/**
 * Whether the normalized `entry` is accepted. Without a pattern, `404` and `.htaccess` are, although
 * the policy refuses them anyway. `@acme` and `.*acme` are not: they would leave `acme` available.
 */
export function isValidEntry(entry: string, hasPattern: boolean): boolean {
  const name = removeEntryPrefix(entry);
  if (name === "" || name.length > maxUsernameCodeUnits) return false;
  // The pattern itself is irrelevant, because a namespace can inherit the entry and have another.
  if (hasPattern) return /^[ -~]+$/.test(name) || hasValidCodePoints(name.replaceAll(" ", "_"));
  if (/^\.\*./.test(name)) return false;
  // One of the entry's own letters keeps the sample name in one script and direction.
  const sampleLetter = /\p{L}/u.exec(name)?.[0] ?? "a";
  const sampleName = name.replaceAll("*", () => sampleLetter);
  const reason = validateCharacters(sampleName, () => null)?.reason;
  return reason === undefined || reason === "ONLY_DIGITS" || reason === "MISPLACED_SEPARATOR";
}

/** Returns the normalized entries of a reserved file. Throws a SetupError that lists the unmatchable lines. */
export function parseReservedEntries(lines: readonly string[], hasPattern: boolean): string[] {
  const entries: string[] = [];
  const invalidLines: string[] = [];
  for (const [index, line] of lines.entries()) {
    const text = line
      .split(/(?<!\\)#/, 1)[0]!
      .replaceAll("\\#", "#")
      .trim();
    if (text === "") continue;
    const entry = normalizeEntry(text);
    if (isValidEntry(entry, hasPattern)) entries.push(entry);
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
