import { open } from "node:fs/promises";
import { getErrorMessage, SetupError } from "../errors.ts";
import type { RejectedRow } from "../registry/importer.ts";
import { baseFields, userFields } from "../transfer/userRecord.ts";
import { createRecordWriter } from "../transfer/formats/writeRecords.ts";
import { escapeControlCharacters } from "./terminal.ts";

export type RejectsSink = (rows: RejectedRow[]) => Promise<void>;

const truncateText = (text: string | null | undefined, length: number) =>
  text && text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text;

export const writeRejectsToStderr: RejectsSink = (rows) => {
  const lines = rows.map(({ line, rawFields, reason }) => {
    // A row with `text` was not split into its columns, which can hold password hashes.
    const fields = rawFields.text === undefined ? userFields : [];
    const values = fields.map((field) => rawFields[field]?.split("\n", 1)[0]).filter(Boolean);
    const valueList = values.map((value) => JSON.stringify(truncateText(value, 100))).join(", ");
    return `${escapeControlCharacters(`line ${line}: ${valueList && `${valueList}: `}${reason}`)}\n`;
  });
  return new Promise((resolve) => process.stderr.write(lines.join(""), () => resolve()));
};

/** Writes CSV, or JSON Lines if `path` has a JSON extension. Either can be corrected and imported. */
export async function openRejectsFile(
  path: string,
  resources: AsyncDisposableStack,
): Promise<RejectsSink> {
  const format = /\.(jsonl?|ndjson)$/i.test(path) ? "jsonl" : "csv";
  const writer = createRecordWriter(format, ["line", "reason", ...baseFields, "text", "namespace"]);
  const throwWriteError = (error: unknown) => {
    throw new SetupError(`Cannot write the rejects to ${path}: ${getErrorMessage(error)}`);
  };
  const file = resources.use(await open(path, "w", 0o600).catch(throwWriteError));
  const appendText = (text: string) => file.appendFile(text).catch(throwWriteError);
  await appendText(writer.header);
  return (rows) => {
    const records = rows.map(({ line, reason, rawFields }) => {
      const values = Object.entries(rawFields).map(([field, value]) => [
        field,
        truncateText(value, 2_000),
      ]);
      return { line, reason, ...Object.fromEntries(values) };
    });
    return appendText(writer.serializeRecords(records));
  };
}
