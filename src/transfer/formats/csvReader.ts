import type { ImportRow } from "../../registry/importer.ts";
import type { TableRow } from "./csvParser.ts";
import type { ColumnSelector } from "../columns.ts";
import { unescapeFormula } from "./formulas.ts";
import type { Block } from "../lines.ts";
import { createRowParser, findLayout, isNonBlank, type TableLayout } from "./csvLayout.ts";
import {
  type DateErrorHandler,
  createImportRow,
  createMalformedRow,
  type UserField,
} from "../userRecord.ts";

const singleWordPattern = /^\s*[\p{L}\p{M}\p{N}._@+-]+\s*$/u;

/** Auth0 prefixes every string with an apostrophe, so that no spreadsheet evaluates it. */
function hasApostrophePrefixes({ sampleRows, indexes }: TableLayout): boolean {
  const isPrefixed = (cell: string) => /^'.*[^']$/.test(cell.trim());
  const usernames = sampleRows
    .map(({ cells }) => cells[indexes.username!] ?? "")
    .filter(isNonBlank);
  const prefixedCount = sampleRows.flatMap(({ cells }) => cells.filter(isPrefixed)).length;
  return prefixedCount > 1 && usernames.every(isPrefixed);
}

const decimalIntegerPattern = /^\d{1,15}\.0+$/;

/** pandas saves an integer column that has gaps as 1.0, 2.0 and so on. */
function hasDecimalIntegers({ sampleRows, indexes }: TableLayout, field: UserField): boolean {
  const index = indexes[field];
  if (index === undefined) return false;
  const ids = sampleRows.map(({ cells }) => cells[index]?.trim() ?? "").filter(isNonBlank);
  return ids.length > 0 && ids.every((id) => decimalIntegerPattern.test(id));
}

/** Reads a plain list, CSV or TSV, whose layout is detected from `firstBlock`. */
export function createTableReader(
  firstBlock: Block,
  selectors: ColumnSelector[],
  { notify, onDateError }: { notify: (message: string) => void; onDateError: DateErrorHandler },
): (block: Block) => ImportRow[] {
  const layout = findLayout(firstBlock, selectors);
  const { delimiter, headerLine, columnCount, indexes, isDibsExport } = layout;
  const { name: column, index: columnIndex } = selectors[0]!;
  if (headerLine > 1)
    notify(`The header is on line ${headerLine}; the lines above it are skipped.`);
  if (headerLine === 0 && column !== "username" && columnIndex === undefined) {
    notify(`No column is named ${JSON.stringify(column)}, so every line is read as a name.`);
  }
  const parseRows = createRowParser(delimiter, columnCount);
  const isPlainList = headerLine === 0 && columnCount === 1;
  const isPrefixed = !isDibsExport && hasApostrophePrefixes(layout);
  if (isPrefixed)
    notify("Every username starts with an apostrophe, which is removed from each cell.");
  const decimalFields = (["externalId", "namespace"] as const).filter(
    (field) => !isDibsExport && hasDecimalIntegers(layout, field),
  );
  for (const field of decimalFields)
    notify(`Every ${field} is an integer followed by .0, which is removed.`);

  function getText(cells: string[], index: number | undefined): string | null | undefined {
    if (index === undefined) return undefined;
    const text = cells[index]?.trim();
    if (!text) return null;
    if (isDibsExport) return unescapeFormula(text);
    return isPrefixed && text.startsWith("'") ? text.slice(1) || null : text;
  }

  /** Database tools write a null in these ways. */
  function getNullableText(cells: string[], index: number | undefined): string | null | undefined {
    const text = getText(cells, index);
    return text === "NULL" || text === "\\N" ? null : text;
  }
  // In a Dibs export or a plain list, NULL is a username.
  const getUsername = isDibsExport || isPlainList ? getText : getNullableText;

  /** Namespaces are compared exactly, so a Dibs export's are not trimmed. */
  function getNamespace(cells: string[], index: number | undefined): string | null | undefined {
    if (!isDibsExport || index === undefined) return getNullableText(cells, index);
    return unescapeFormula(cells[index] ?? "") || null;
  }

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
    const rawFields = {
      username: getUsername(cells, indexes.username),
      externalId: getNullableText(cells, indexes.externalId),
      createdAt: getNullableText(cells, indexes.createdAt),
      dibsId: getNullableText(cells, indexes.dibsId),
      namespace: getNamespace(cells, indexes.namespace),
    };
    for (const field of decimalFields) {
      const text = rawFields[field];
      if (text && decimalIntegerPattern.test(text)) rawFields[field] = text.split(".")[0];
    }
    if (!rawFields.username?.includes("\n")) return createImportRow(line, rawFields, onDateError);
    const reason = "The username spans several lines. Is a quote misplaced?";
    return createMalformedRow(line, cells.join(delimiter), reason);
  }

  return (block) =>
    parseRows(block)
      .map(readRow)
      .filter((row) => row !== undefined);
}
