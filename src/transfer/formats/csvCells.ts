import { SetupError } from "../../errors.ts";
import type { UserField, UserRecord } from "../userRecord.ts";
import { isNonBlank, type TableLayout } from "./csvLayout.ts";
import { unescapeFormula } from "./formulas.ts";

export interface CellOptions {
  /** Texts that mean null, beside `NULL`, `\N` and an empty cell. If set, no other text does. */
  nullTexts?: string[] | undefined;
  /** Receives each assumption made about the format. */
  notify: (message: string) => void;
}

/** Text that some programs write for a null, and others for a value. */
export const ambiguousNullPattern =
  /^([<([{#]?(null|nil|none|nan|n\/?a|undefined)[>)\]}]?|[-?∅])$/i;

const identifierFields = ["externalId", "namespace"] as const;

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

/** Returns a function that reads a row's fields, and undoes how the file's writer encoded them. */
export function createCellReader(
  layout: TableLayout,
  { nullTexts = [], notify }: CellOptions,
): (cells: string[], line: number) => UserRecord {
  const { headerLine, columnCount, indexes, isDibsExport } = layout;
  const isPrefixed = !isDibsExport && hasApostrophePrefixes(layout);
  if (isPrefixed)
    notify("Every username starts with an apostrophe, which is removed from each cell.");
  const decimalFields = identifierFields.filter(
    (field) => !isDibsExport && hasDecimalIntegers(layout, field),
  );
  for (const field of decimalFields)
    notify(`Every ${field} is an integer followed by .0, which is removed.`);

  const nulls = ["NULL", "\\N", ...nullTexts];
  // A Dibs export writes null as an empty cell, and in a plain list NULL is a username.
  const namespaceNulls = isDibsExport ? nullTexts : nulls;
  const isPlainList = headerLine === 0 && columnCount === 1;
  const usernameNulls = isPlainList ? ["\\N", ...nullTexts] : namespaceNulls;
  const checkedFields = isDibsExport || nullTexts.length > 0 ? [] : identifierFields;

  function readCell(
    cells: string[],
    index: number | undefined,
    fieldNulls: string[],
  ): string | null | undefined {
    if (index === undefined) return undefined;
    let text = cells[index] ?? "";
    // Namespaces are compared exactly, so a Dibs export's are not trimmed.
    if (!isDibsExport || index !== indexes.namespace) text = text.trim();
    if (isDibsExport) text = unescapeFormula(text);
    else if (isPrefixed && text.startsWith("'")) text = text.slice(1);
    return text === "" || fieldNulls.includes(text) ? null : text;
  }

  return (cells, line) => {
    const rawFields = {
      username: readCell(cells, indexes.username, usernameNulls),
      externalId: readCell(cells, indexes.externalId, nulls),
      createdAt: readCell(cells, indexes.createdAt, nulls),
      dibsId: readCell(cells, indexes.dibsId, nulls),
      namespace: readCell(cells, indexes.namespace, namespaceNulls),
    };
    for (const field of checkedFields) {
      const text = rawFields[field];
      if (!text || !ambiguousNullPattern.test(text)) continue;
      throw new SetupError(
        `Line ${line}: the ${field} "${text}" may be a value or a null. ` +
          `Add --null "${text}" if it is a null, or --null "" if it is a value.`,
      );
    }
    for (const field of decimalFields) {
      const text = rawFields[field];
      if (text && decimalIntegerPattern.test(text)) rawFields[field] = text.split(".")[0];
    }
    return rawFields;
  };
}
