import { SetupError } from "../../errors.ts";
import { createCsvParser, type TableRow } from "./csvParser.ts";
import { type ColumnSelector, createSelectors, foldHeading } from "../columns.ts";
import type { Block } from "../lines.ts";
import { createOptionalQuoteParser } from "./optionalQuoteParser.ts";
import type { UserField } from "../userRecord.ts";

export const topRowCount = 10;
const delimiters = [",", ";", "\t", "|"];
/** Words, unlike the ids, hashes and addresses of a data row, which must not be printed. */
const headingPattern = /^[\p{L}\p{M}\s_.#()?'/-]*\d?$/u;

interface SampleRow {
  line: number;
  cells: string[];
}

interface Sample {
  delimiter: string;
  rows: SampleRow[];
}

export interface TableLayout {
  delimiter: string;
  /** 0 if there is no header. */
  headerLine: number;
  /** Trimmed. Empty if there is no header. */
  headings: string[];
  columnCount: number;
  indexes: Partial<Record<UserField, number>>;
  /** The header has every column of `dibs export`, whichever of them are selected. */
  isDibsExport: boolean;
  /** The first data rows. */
  sampleRows: SampleRow[];
}

export const isNonBlank = (cell: string) => cell.trim() !== "";

export function createRowParser(
  delimiter: string,
  columnCount: number,
): (block: Block) => TableRow[] {
  return delimiter === "\t" || delimiter === "|"
    ? createOptionalQuoteParser(delimiter, columnCount)
    : createCsvParser(delimiter);
}

function sampleTopRows(block: Block, delimiter: string): Sample {
  // The wrong delimiter causes a parse error on every quoted line, which is slow, so stop early.
  const lines = block.lines.slice(0, block.lines.findIndex(isNonBlank) + 20 * topRowCount);
  const rows = createRowParser(
    delimiter,
    0,
  )({ ...block, lines, isLast: true })
    .filter((row) => "cells" in row)
    .filter((row) => row.cells.some(isNonBlank));
  return { delimiter, rows: rows.slice(0, topRowCount) };
}

/** One outlier among several rows is a bad row, not a second column. */
function isFrequent(subset: unknown[], all: unknown[]): boolean {
  return subset.length > 0 && subset.length >= Math.min(2, all.length / 2);
}

/** The sample whose delimiter splits the most rows, and among those into the most cells. */
function findSplitSample(samples: Sample[]): Sample | undefined {
  return samples
    .map((sample) => ({ ...sample, split: sample.rows.filter(({ cells }) => cells.length > 1) }))
    .filter(({ rows, split }) => isFrequent(split, rows))
    .sort(
      (a, b) =>
        b.split.length - a.split.length || b.split[0]!.cells.length - a.split[0]!.cells.length,
    )[0];
}

/** A number that is too large for an index may be a heading, such as 2024. */
function resolveNumericName(selector: ColumnSelector, samples: Sample[]): ColumnSelector {
  const rows = samples.flatMap((sample) => sample.rows);
  const isHeading =
    rows.every(({ cells }) => cells.length <= (selector.index ?? 0)) &&
    rows.some(({ cells }) => cells.some((cell) => selector.matches(cell)));
  return isHeading ? { ...selector, index: undefined } : selector;
}

/** SQL lists a table's columns in parentheses, and what follows is not rows of those columns. */
function assertNotColumnList({ line, cells }: SampleRow, username: ColumnSelector): void {
  const index = username.index ?? cells.findIndex((cell) => username.matches(cell));
  const isOpened = /\([^)]*$/.test(cells.slice(0, index).join());
  if (!isOpened || !/^[^(]*\)/.test(cells.slice(index).join())) return;
  throw new SetupError(
    `Line ${line} is a statement, not a header. If the file is an SQL dump, export the users as CSV.`,
  );
}

/** The header is the first top row with the username column's name, which reveals the delimiter. */
export function findLayout(block: Block, requestedSelectors: ColumnSelector[]): TableLayout {
  const samples = delimiters.map((delimiter) => sampleTopRows(block, delimiter));
  const selectors = requestedSelectors.map((selector) => resolveNumericName(selector, samples));
  const username = selectors[0]!;
  const isHeader = (cells: string[]) =>
    username.index === undefined
      ? cells.some((cell) => username.matches(cell))
      : foldHeading(cells[username.index] ?? "") === "username";
  const [header] = samples
    .flatMap((sample) => sample.rows.map((row) => ({ ...sample, ...row })))
    .filter(({ cells }) => isHeader(cells))
    .sort((a, b) => a.line - b.line || b.cells.length - a.cells.length);
  if (header) {
    assertNotColumnList(header, username);
    const { delimiter, line: headerLine, cells, rows } = header;
    const indexes = resolveIndexes(selectors, cells.length, header);
    const sampleRows = rows.filter(({ line }) => line > headerLine);
    const isDibsExport = createSelectors({ column: "username", namespaceColumn: "none" }).every(
      (selector) => cells.some((cell) => selector.matches(cell)),
    );
    const headings = cells.map((cell) => cell.trim());
    return {
      delimiter,
      headerLine,
      headings,
      columnCount: cells.length,
      indexes,
      isDibsExport,
      sampleRows,
    };
  }

  const split = findSplitSample(samples);
  const { delimiter, rows } = split ?? samples[0]!;
  let columnCount = split ? Math.max(...rows.map(({ cells }) => cells.length)) : 1;
  let usernameIndex = username.index;
  if (usernameIndex === undefined) {
    const wideRows = rows.filter(({ cells }) => cells.filter(isNonBlank).length > 1);
    if (split && isFrequent(wideRows, rows)) {
      const widest = wideRows.find(({ cells }) => cells.length === columnCount) ?? wideRows[0]!;
      throw createMissingColumnError(username, widest.cells);
    }
    usernameIndex = split ? rows[0]!.cells.findIndex(isNonBlank) : 0;
    columnCount = usernameIndex + 1;
  }
  const indexed = selectors.with(0, { ...username, index: usernameIndex });
  const indexes = resolveIndexes(indexed, columnCount);
  return {
    delimiter,
    headerLine: 0,
    headings: [],
    columnCount,
    indexes,
    isDibsExport: false,
    sampleRows: rows,
  };
}

function resolveIndexes(
  selectors: ColumnSelector[],
  columnCount: number,
  header?: SampleRow,
): TableLayout["indexes"] {
  const headings = header?.cells ?? [];
  const indexes: TableLayout["indexes"] = {};
  for (const selector of selectors) {
    const { field, name, flag } = selector;
    const matching = [...headings.keys()].filter((index) => selector.matches(headings[index]!));
    if (selector.index === undefined && matching.length > 1) {
      throw new SetupError(`Line ${header!.line} has two columns named ${name}. Rename one.`);
    }
    const index = selector.index ?? matching[0];
    if (index === undefined) {
      if (flag) throw createMissingColumnError(selector, headings);
    } else if (index < 0 || index >= columnCount) {
      throw new SetupError(`${flag} ${name} is out of range: the columns are 1 to ${columnCount}.`);
    } else indexes[field] = index;
  }
  return indexes;
}

function createMissingColumnError({ name, flag }: ColumnSelector, cells: string[]): SetupError {
  const headings = cells.map((cell) => cell.trim()).filter(isNonBlank);
  const listed = headings.slice(0, 50).map((heading) => JSON.stringify(heading.slice(0, 60)));
  const hint =
    headings.length > 0 && headings.every((heading) => headingPattern.test(heading))
      ? `The columns are ${listed.join(", ")}. Choose one with ${flag}.`
      : `Give ${flag} a column's name or, if the file has no header, its 1-based index.`;
  return new SetupError(`No column is named ${JSON.stringify(name)}. ${hint}`);
}
