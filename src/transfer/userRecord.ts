import { maxUsernameCodeUnits } from "../policy/normalization.ts";
import {
  isStorable,
  isValidNamespace,
  maxExternalIdLength,
  maxNamespaceLength,
  parseId,
} from "../registry/validation.ts";
import type { ImportRow, RejectedRow } from "../registry/importer.ts";
import { parseDate } from "./dates.ts";
import { maxLineLength } from "./lines.ts";

/** The fields of every export. One that has only the default namespace has no others. */
export const baseFields = ["username", "externalId", "createdAt", "dibsId"] as const;
export const userFields = [...baseFields, "namespace"] as const;
export type UserField = (typeof userFields)[number];

/** A user's raw fields in a file. Null is an empty field. */
export type UserRecord = Partial<Record<UserField, string | null | undefined>>;

/** Reserves half of the safe integers for later registrations. */
const maxDibsId = 2 ** 52;

/** MySQL writes this for a date that is not set. */
const zeroDate = /^0000-00-00/;

/** Called for a row that is imported without its createdAt. `problem` completes "The createdAt". */
export type DateErrorHandler = (line: number, problem: string) => void;

export function createImportRow(
  line: number,
  rawFields: UserRecord,
  onDateError: DateErrorHandler,
): ImportRow {
  const username = rawFields.username ?? "";
  const externalId = rawFields.externalId ?? null;
  // A column of integers that has gaps is often saved as 1.0, 2.0 and so on.
  const id = rawFields.dibsId ? (parseId(rawFields.dibsId.replace(/\.0+$/, "")) ?? Infinity) : null;
  const reason =
    validateTextField("username", username.trim(), maxUsernameCodeUnits) ??
    (externalId === null ? null : validateTextField("externalId", externalId, maxExternalIdLength));
  if (reason) return { line, rawFields, reason };
  const namespace = rawFields.namespace ?? "";
  if (namespace !== "" && !isValidNamespace(namespace)) {
    const problem = `is longer than ${maxNamespaceLength} characters, or contains a NUL or a lone surrogate`;
    return { line, rawFields, reason: `The namespace ${problem}.` };
  }
  if (id !== null && id > maxDibsId) {
    return { line, rawFields, reason: `The dibsId is not an integer from 1 to ${maxDibsId}.` };
  }
  const date =
    rawFields.createdAt && !zeroDate.test(rawFields.createdAt)
      ? parseDate(rawFields.createdAt)
      : null;
  if (typeof date === "string") onDateError(line, date);
  const createdAt = typeof date === "number" ? date : null;
  return { line, rawFields, username, externalId, createdAt, id, namespace };
}

function validateTextField(field: UserField, text: string, maxLength: number): string | null {
  if (text === "") return `The ${field} is missing.`;
  if (text.length > maxLength) return `The ${field} is longer than ${maxLength} characters.`;
  return isStorable(text) ? null : `The ${field} contains a NUL or a lone surrogate.`;
}

/** A line that could not be split into fields. Its `text` is never written to standard error. */
export function createMalformedRow(line: number, text: string, reason: string): RejectedRow {
  return { line, rawFields: { text }, reason };
}

export function createOverlongRow(line: number, text: string): RejectedRow {
  return createMalformedRow(line, text, `The line is longer than ${maxLineLength} characters.`);
}
