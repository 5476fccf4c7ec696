import { CsvError, type Options, parse } from "csv-parse/sync";
import { type Block, maxLineLength } from "../lines.ts";
import { createOverlongRow, createMalformedRow } from "../userRecord.ts";
import type { RejectedRow } from "../../registry/importer.ts";

export type TableRow = { line: number; cells: string[] } | RejectedRow;

/** A quote that is still open after this many lines is treated as unclosed. */
export const maxRowLines = 1_000;

/**
 * Splits blocks of lines into rows of cells. A stray quote would merge the following rows into one
 * cell, so parsing stops at a malformed row and resumes on the next line.
 */
export function createCsvParser(delimiter: string): (block: Block) => TableRow[] {
  const strictOptions: Options = { delimiter, record_delimiter: "\n", relax_column_count: true };
  const lenientOptions: Options = { ...strictOptions, relax_quotes: true, trim: true };
  let pendingLines: string[] = [];

  /** Returns the rows before the first parse error, and that error. */
  function parseUntilError(lines: string[], options: Options): [string[][], CsvError?] {
    const text = `${lines.join("\n")}\n`;
    if (!text.includes(delimiter) && !text.includes('"')) return [lines.map((line) => [line])];
    try {
      return [parse(text, options)];
    } catch (error) {
      if (!(error instanceof CsvError)) throw error;
      const to = Number(error.records);
      return [to > 0 ? parse(text, { ...options, to }) : [], error];
    }
  }

  function parseSingleLine(text: string, line: number): TableRow {
    if (text.length > maxLineLength) return createOverlongRow(line, text);
    const [[cells]] = parseUntilError([text], lenientOptions);
    return cells
      ? { line, cells }
      : createMalformedRow(line, text, "A quote is unclosed or misplaced.");
  }

  return (block) => {
    const lines = pendingLines.concat(block.lines);
    const firstLine = block.firstLine - pendingLines.length;
    const rows: TableRow[] = [];
    let index = 0;
    while (index < lines.length) {
      const end = findWindowEnd(lines, index);
      const [records, parseError] =
        end > index ? parseUntilError(lines.slice(index, end), strictOptions) : [[]];
      const isOneLinePerRecord = records.length === end - index;
      for (const cells of records) {
        rows.push({ line: firstLine + index, cells });
        index += isOneLinePerRecord ? 1 : cells.join("").split("\n").length;
      }
      if (records.length > 0) continue;
      if (parseError?.code === "CSV_QUOTE_NOT_CLOSED" && end === lines.length && !block.isLast)
        break;
      rows.push(parseSingleLine(lines[index]!, firstLine + index++));
    }
    pendingLines = lines.slice(index);
    return rows;
  };
}

/** Returns the end index of the longest allowed row that begins at index `start`. */
function findWindowEnd(lines: string[], start: number): number {
  const limit = Math.min(lines.length, start + maxRowLines);
  let length = 0;
  for (let end = start; end < limit; end++) {
    length += lines[end]!.length;
    if (length > maxLineLength) return end;
  }
  return limit;
}
