import * as v from "valibot";

/** An entry can also start with a bracket: `[bot]*`. */
const jsonStart = /^\s*[[{](?![\p{L}*][^,\n]*(?:\n|$))/u;
const jsonListSchema = v.array(v.union([v.string(), v.pipe(v.number(), v.toString())]));
const cellPattern = / *"[^"]*" *(?=[,;\t]|$)|[^,;\t]+/g;

export const removeComment = (line: string): string => line.split("#", 1)[0]!.trim();

/** Returns the values of `line` that are not blank, without their delimiters and quotes. */
function splitCells(line: string): string[] {
  const cells = removeComment(line.replace(/^"#/, "#")).match(cellPattern) ?? [];
  return cells.flatMap((cell) => cell.trim().replace(/^(["'])(.*)\1$/, "$2") || []);
}

/**
 * Returns the entries of a JSON array, of one line with delimiters, or of a column, in which an
 * empty string keeps the position of each blank line. Throws if `text` is another structure.
 */
export function splitReservedFile(text: string): string[] {
  const body = text.replace(/^(?:\s*#.*$)*/m, "");
  if (jsonStart.test(body)) {
    const { success, output } = v.safeParse(jsonListSchema, JSON.parse(body));
    if (success) return output;
    throw new Error("the JSON is not an array of strings");
  }
  const rows = text.split(/\r\n?|\n/).map(splitCells);
  const filledRows = rows.filter((cells) => cells.length > 0);
  const listIndex = rows.findIndex((cells) => cells.length > 1);
  if (listIndex < 0) return rows.map((cells) => cells[0] ?? "");
  if (filledRows.length === 1) return filledRows[0]!;
  // The other columns of a table could be more names, or notes.
  throw new Error(
    `line ${listIndex + 1} has several values, ${JSON.stringify(rows[listIndex]!.slice(0, 3))}; ` +
      "write one entry per line, or all entries on one line",
  );
}
