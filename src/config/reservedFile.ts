import * as v from "valibot";

/** A bracket before a quote, a comma or the end of the line. An entry can start with one: `[bot]*`. */
const jsonStart = /^\s*[[{][ \t[{]*(?:["']|[^\]}\r\n]*,|[\]}]?[ \t]*(?:[\r\n]|$))/;
const jsonListSchema = v.array(v.union([v.string(), v.pipe(v.number(), v.toString())]));
/** A quoted value, a comment, or an unquoted value. */
const cellPattern = / *(?:"[^"]*"|'[^']*') *(?=[,;\t#]|$)|#.*|[^,;\t#]+/gs;
const quotedCell = /^(?:"[^"]*"|'[^']*')$/;

const isBareWildcard = (cell: string): boolean => /^=?\*+$/.test(cell);
const removeComment = (line: string): string => line.split("#", 1)[0]!.trim();

/** Returns the values of `line` that are not blank, with their quotes. */
function splitCells(line: string): string[] {
  const cells = line.replace(/^"#/, "#").match(cellPattern) ?? [];
  return cells.map((cell) => cell.trim()).filter((cell) => !/^(?:#|(?:""|'')?$)/.test(cell));
}

function parseCell(cell: string, lineIndex: number): string {
  if (quotedCell.test(cell)) return cell.slice(1, -1);
  // Otherwise a list with spaces, YAML or source code would load and reserve nothing.
  if (!/\s/.test(cell.replace(/^[!=]\s*/, ""))) return cell;
  throw new Error(
    `line ${lineIndex + 1} (${JSON.stringify(cell.slice(0, 60))}) has a space; ` +
      "an entry with a space needs quotes or JSON",
  );
}

function splitLines(lines: string[]): string[] {
  const rows = lines.map(splitCells);
  const filledRowCount = rows.filter((cells) => cells.length > 0).length;
  const isTable = rows.filter((cells) => cells.length > 1).length > filledRowCount / 2;
  return rows.flatMap((cells, index) => {
    const parseWholeLine = () => parseCell(removeComment(lines[index]!), index);
    if (cells.length === 0) return isTable ? [] : "";
    // `*,` reserves the names that end with a comma, not every name.
    if (cells.every(isBareWildcard)) return parseWholeLine();
    if (cells.length === 1) return parseCell(cells[0]!, index);
    if (filledRowCount === 1) {
      if (!cells.some(isBareWildcard)) return cells.map((cell) => parseCell(cell, index));
      throw new Error(
        `line ${index + 1} has a * that would reserve every name; quote the * or the whole line`,
      );
    }
    if (!isTable && !cells.some((cell) => quotedCell.test(cell))) return parseWholeLine();
    // The other columns of a table could be more names, or notes.
    throw new Error(
      `line ${index + 1} has several values, ${JSON.stringify(cells.slice(0, 3))}; write one ` +
        "entry per line or all entries on one line, and quote an entry that has a delimiter",
    );
  });
}

function parseJsonList(json: string): string[] {
  const { success, output } = v.safeParse(jsonListSchema, JSON.parse(json));
  if (success) return output;
  throw new Error("the JSON is not an array of strings");
}

/**
 * Converts a JSON array, one line with delimiters, or a column to lines of the option `reserved`.
 * An empty string keeps the position of each blank line. Throws if `text` is another structure.
 */
export function splitReservedFile(text: string): string[] {
  const body = text.replace(/^(?:\s*#.*$)*/m, "");
  const entries = jsonStart.test(body) ? parseJsonList(body) : splitLines(text.split(/\r\n?|\n/));
  // The comments are gone, so any remaining # is part of an entry.
  return entries.map((entry) => entry.replaceAll("#", "\\#"));
}
