import { SetupError } from "../../errors.ts";
import type { ImportRow } from "../../registry/importer.ts";
import type { ColumnSelector } from "../columns.ts";
import type { Block } from "../lines.ts";
import { type DateErrorHandler, createImportRow, createMalformedRow } from "../userRecord.ts";
import { ambiguousNullPattern, type CellOptions, createCellReader } from "./csvCells.ts";
import { createRowParser, findLayout, isNonBlank } from "./csvLayout.ts";
import type { TableRow } from "./csvParser.ts";
import { isPlausibleName } from "./nameSyntax.ts";

export interface TableOptions extends CellOptions {
  /** Reads each line of a file with no header as a name, whatever it contains. */
  allowOffPolicy?: boolean | undefined;
  /** True if the namespace's policy accepts `username`, or refuses it only as reserved. */
  isAllowedName: (username: string, namespace: string) => boolean;
  onDateError: DateErrorHandler;
  /** Receives the headings of the columns that are not read, if no external id is. */
  onIgnoredColumns: (headings: string[]) => void;
}

const singleWordPattern = /^\s*[\p{L}\p{M}\p{N}._@+-]+\s*$/u;
const valuePattern = /[\p{L}\p{N}]/u;

/** Reads a plain list, CSV or TSV, whose layout is detected from `firstBlock`. */
export function createTableReader(
  firstBlock: Block,
  selectors: ColumnSelector[],
  options: TableOptions,
): (block: Block) => ImportRow[] {
  const { notify, isAllowedName, onDateError, nullTexts, allowOffPolicy } = options;
  const layout = findLayout(firstBlock, selectors);
  const { delimiter, headerLine, headings, columnCount, indexes, sampleRows } = layout;
  const { name: column, index: columnIndex } = selectors[0]!;
  if (headerLine > 1)
    notify(`The header is on line ${headerLine}; the lines above it are skipped.`);
  if (headerLine === 0 && column !== "username" && columnIndex === undefined) {
    notify(`No column is named ${JSON.stringify(column)}, so every line is read as a name.`);
  }
  if (indexes.externalId === undefined) {
    const readIndexes = Object.values(indexes);
    options.onIgnoredColumns(headings.filter((_, index) => !readIndexes.includes(index)));
  }
  const parseRows = createRowParser(delimiter, columnCount);
  const readCells = createCellReader(layout, options);
  const usernameHeading = headings[indexes.username!];
  const acceptsAnyName = layout.isDibsExport || (allowOffPolicy && headerLine === 0);
  const isHeaderRow = (cells: string[]) =>
    cells.every((cell, index) => cell.trim() === (headings[index] ?? ""));

  /** Where each record labels its own fields, one field looks like a header, and the labels repeat. */
  function assertRealHeader(rows: TableRow[]): void {
    // Each namespace can have the same names.
    if (headerLine === 0 || indexes.namespace !== undefined || layout.isDibsExport) return;
    const labels = rows
      .filter((row) => "cells" in row)
      .filter(({ cells }) => cells.length === columnCount)
      .filter(({ line, cells }) => line === headerLine || !isHeaderRow(cells));
    const rowsByLabel = Map.groupBy(labels, ({ cells }) => cells[indexes.username!]!.trim());
    const repeatedRow = rowsByLabel.get(usernameHeading!)?.[1];
    const repeatedCount = [...rowsByLabel.values()].filter(({ length }) => length > 1).length;
    if (!repeatedRow || repeatedCount <= rowsByLabel.size / 2) return;
    throw new SetupError(
      `Line ${repeatedRow.line} has ${JSON.stringify(usernameHeading)} again, so line ${headerLine} is not a ` +
        "header. Import reads one user on each row: export the users as CSV.",
    );
  }

  /** A file with no header is a list only if it starts like one. The line may hold a secret. */
  function assertBelowTopRows(line: number): void {
    if (headerLine > 0 || line > (sampleRows.at(-1)?.line ?? 0)) return;
    throw new SetupError(
      `Line ${line} is not a name, and no column is named ${JSON.stringify(column)}. Choose the ` +
        "column with --column or, if the file is an SQL dump or a report, export the users as " +
        "CSV. If every line is a name, add --allow-off-policy.",
    );
  }

  /** A bare word, such as Nan or None, is also a name. */
  const isProbablyNull = (username: string) =>
    !nullTexts?.length && ambiguousNullPattern.test(username) && /\W/.test(username);

  /** Any line of any file is a row with one value, so only its text can show that it is a user. */
  const isSyntax = (username: string, cells: string[]) =>
    !isPlausibleName(username) &&
    !cells.some((cell, index) => index !== indexes.username && valuePattern.test(cell));

  function readRow(row: TableRow): ImportRow | undefined {
    if (row.line <= headerLine) return undefined;
    if ("reason" in row) return row;
    const { line, cells } = row;
    if (!cells.some(isNonBlank)) return undefined;
    if (cells.length > columnCount && cells.slice(columnCount).some(isNonBlank)) {
      const reason = `The row has ${cells.length} cells, not ${columnCount}. Is a quote missing?`;
      return createMalformedRow(line, cells.join(delimiter), reason);
    }
    // Empty cells at the end may be omitted, but a footer is not a user.
    if (cells.length === 1 && columnCount > 1 && !singleWordPattern.test(cells[0]!)) {
      const reason = `The row has 1 cell, not ${columnCount}, and is probably a footer.`;
      return createMalformedRow(line, cells[0]!, reason);
    }
    const rawFields = readCells(cells, line);
    const { username, namespace } = rawFields;
    if (username?.includes("\n")) {
      const reason = "The username spans several lines. Is a quote misplaced?";
      return createMalformedRow(line, cells.join(delimiter), reason);
    }
    if (username === usernameHeading && isHeaderRow(cells)) {
      return { line, rawFields, reason: "The row repeats the header." };
    }
    if (username && !acceptsAnyName) {
      const isNull = isProbablyNull(username);
      if ((isNull || isSyntax(username, cells)) && !isAllowedName(username, namespace ?? "")) {
        if (isNull) return { line, rawFields, reason: "The username is probably a null." };
        assertBelowTopRows(line);
        // `text` keeps the line off standard error: it may be a whole record, with a password hash.
        const reason = "The text is not like a name. Is it a rule or a footer?";
        return { line, rawFields: { ...rawFields, text: cells.join(delimiter) }, reason };
      }
    }
    return createImportRow(line, rawFields, onDateError);
  }

  return (block) => {
    const rows = parseRows(block);
    if (block === firstBlock) assertRealHeader(rows);
    return rows.map(readRow).filter((row) => row !== undefined);
  };
}
