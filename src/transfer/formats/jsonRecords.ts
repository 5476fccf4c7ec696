import { LRUCache } from "lru-cache";
import { SetupError } from "../../errors.ts";
import type { ImportRow } from "../../registry/importer.ts";
import { type ColumnSelector, foldHeading } from "../columns.ts";
import {
  type DateErrorHandler,
  createImportRow,
  createMalformedRow,
  type UserRecord,
} from "../userRecord.ts";

export type JsonObject = Record<string, unknown>;

/** One line of JSON Lines, or one element of an array. */
export interface JsonRecord {
  line: number;
  object: JsonObject;
  /** The source line, where there is one. */
  text?: string;
}

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null;
}

function getNestedValue(value: unknown, path: string[]): unknown {
  for (const segment of path) {
    if (!isJsonObject(value)) return undefined;
    const key = Object.hasOwn(value, segment)
      ? segment
      : Object.keys(value).find((candidate) => foldHeading(candidate) === foldHeading(segment));
    value = key === undefined ? undefined : value[key];
  }
  return value;
}

/** MongoDB's extended JSON wraps dates, object ids and integers. */
function unwrapExtendedJson(value: unknown): unknown {
  while (isJsonObject(value)) {
    const inner = value.$date ?? value.$oid ?? value.$numberLong ?? value.$numberInt;
    if (inner === undefined) break;
    value = inner;
  }
  return value;
}

/** Returns a function that converts a batch of JSON objects to rows. */
export function createJsonRowReader(
  selectors: ColumnSelector[],
  onDateError: DateErrorHandler,
  onIgnoredColumns: (keys: string[]) => void,
): (records: Iterable<JsonRecord | ImportRow>) => ImportRow[] {
  const usernameColumn = JSON.stringify(selectors[0]!.name);
  // A key that has the full name, dots included, matches as well as a nested one.
  const pathsByKey = new LRUCache<string, { selector: ColumnSelector; path: string[] }[]>({
    max: 256,
    memoMethod: (key) =>
      selectors.flatMap((selector) => {
        if (selector.matches(key)) return [{ selector, path: [] }];
        const [first, ...path] = selector.name.split(".");
        return foldHeading(first!) === foldHeading(key) ? [{ selector, path }] : [];
      }),
  });
  const unseen = new Set(selectors.slice(1).filter(({ flag }) => flag));

  let isFirstUser = true;

  function readRecord({ line, object, text }: JsonRecord): ImportRow {
    const rawFields: UserRecord = {};
    let reason: string | undefined;
    for (const key in object) {
      for (const { selector, path } of pathsByKey.peek(key) ?? pathsByKey.memo(key)) {
        const { field } = selector;
        const value = unwrapExtendedJson(getNestedValue(object[key], path));
        if (value === undefined) continue;
        if (unseen.size > 0) unseen.delete(selector);
        if (value === null || value === "") rawFields[field] ??= null;
        else if (rawFields[field]) reason ??= `The ${field} occurs twice.`;
        else if (typeof value === "string") rawFields[field] = value;
        // JSON.parse has already rounded a larger number. createImportRow reports an invalid date.
        else if (Number.isSafeInteger(value) || field === "createdAt") {
          rawFields[field] = JSON.stringify(value);
        } else reason ??= `The ${field} is not a string or an integer below 2^53.`;
      }
    }
    if (!rawFields.username) reason ??= `The object has no value for ${usernameColumn}.`;
    if (reason) return createMalformedRow(line, text ?? JSON.stringify(object), reason);
    if (isFirstUser && rawFields.externalId === undefined) {
      onIgnoredColumns(Object.keys(object).filter((key) => pathsByKey.memo(key).length === 0));
    }
    isFirstUser = false;
    return createImportRow(line, rawFields, onDateError);
  }

  return (records) => {
    const rows = Array.from(records, (record) =>
      "object" in record ? readRecord(record) : record,
    );
    const [missing] = unseen;
    if (missing && rows.length > 0) {
      throw new SetupError(
        `None of the first ${rows.length} objects has the key ${JSON.stringify(missing.name)}, ` +
          `which ${missing.flag} selects.`,
      );
    }
    return rows;
  };
}
