import { stringify } from "csv-stringify/sync";
import { escapeFormula } from "./formulas.ts";

export type OutputFormat = "jsonl" | "csv";

export interface RecordWriter {
  header: string;
  serializeRecords(records: object[]): string;
}

export function createRecordWriter(format: OutputFormat, columns: readonly string[]): RecordWriter {
  if (format === "jsonl") {
    return {
      header: "",
      serializeRecords: (records) =>
        records.map((record) => `${JSON.stringify(record)}\n`).join(""),
    };
  }
  // Where spreadsheets split at a semicolon or a tab, one inside a cell would start a new cell.
  const options = { columns, cast: { string: escapeFormula }, quoted_match: /[;\t\r]/ };
  return {
    header: stringify([columns]),
    serializeRecords: (records) => stringify(records, options),
  };
}
