import { CsvError, parse } from "csv-parse/sync";
import { maxRowLines, type TableRow } from "./csvParser.ts";
import { type Block, maxLineLength } from "../lines.ts";
import { createOverlongRow } from "../userRecord.ts";

const quotedCell = /^\s*"((?:[^"]|"")*)"\s*$/;

function unquoteCell(cell: string): string {
  return quotedCell.exec(cell)?.[1]!.replaceAll('""', '"') ?? cell;
}

const hasOddQuoteCount = (text: string) => text.split('"').length % 2 === 0;

/**
 * Splits tab- or pipe-separated lines into rows. Spreadsheets quote such cells, but mysql and psql
 * do not, so a quote may span delimiters and lines only where that yields exactly `columnCount`
 * cells from lines that are not complete rows themselves. Otherwise it is an ordinary character.
 */
export function createOptionalQuoteParser(
  delimiter: string,
  columnCount: number,
): (block: Block) => TableRow[] {
  const isCompleteRow = (text: string) => text.split(delimiter).length === columnCount;
  let pendingLines: string[] = [];

  function parseQuotedRow(lines: string[]): string[] | undefined {
    if (isCompleteRow(lines[0]!) && isCompleteRow(lines.at(-1)!)) return undefined;
    try {
      const records = parse(lines.join("\n"), { delimiter, record_delimiter: "\n" });
      return records.length === 1 && records[0]!.length === columnCount ? records[0] : undefined;
    } catch (error) {
      if (error instanceof CsvError) return undefined;
      throw error;
    }
  }

  return (block) => {
    const lines = pendingLines.concat(block.lines);
    const firstLine = block.firstLine - pendingLines.length;
    const rows: TableRow[] = [];
    let index = 0;
    for (; index < lines.length; index++) {
      const [text, line] = [lines[index]!, firstLine + index];
      if (text.length > maxLineLength) {
        rows.push(createOverlongRow(line, text));
        continue;
      }
      const cells = text.split(delimiter);
      if (!text.includes('"')) {
        rows.push({ line, cells });
        continue;
      }
      if (cells.some((cell) => cell.startsWith('"') && !quotedCell.test(cell))) {
        const lastIndex = findClosingLine(lines, index);
        if (lastIndex === lines.length && !block.isLast) break;
        const quotedCells = lastIndex >= 0 && parseQuotedRow(lines.slice(index, lastIndex + 1));
        if (quotedCells) {
          rows.push({ line, cells: quotedCells });
          index = lastIndex;
          continue;
        }
      }
      rows.push({ line, cells: cells.map(unquoteCell) });
    }
    pendingLines = lines.slice(index);
    return rows;
  };
}

/** The index at which the quotes balance: `lines.length` if not yet, -1 past the row size limit. */
function findClosingLine(lines: string[], start: number): number {
  let isOpen = false;
  let length = 0;
  for (let index = start; index < lines.length; index++) {
    length += lines[index]!.length;
    if (length > maxLineLength || index - start >= maxRowLines) return -1;
    if (hasOddQuoteCount(lines[index]!)) isOpen = !isOpen;
    if (!isOpen) return index;
  }
  return lines.length;
}
