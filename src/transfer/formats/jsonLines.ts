import type { RejectedRow } from "../../registry/importer.ts";
import type { JsonRecord } from "./jsonRecords.ts";
import { type Block, maxLineLength } from "../lines.ts";
import { createOverlongRow, createMalformedRow } from "../userRecord.ts";

function parseLine(text: string, line: number): JsonRecord | RejectedRow | undefined {
  if (text.length > maxLineLength) return createOverlongRow(line, text);
  const trimmed = text.trim();
  if (trimmed === "") return undefined;
  try {
    if (trimmed.startsWith("{")) return { line, object: JSON.parse(trimmed), text };
  } catch {
    // The parser's message would quote the line, which can hold a password hash.
  }
  return createMalformedRow(line, text, "The line is not a JSON object.");
}

/** Lazy, so that each parsed object is garbage before the next. */
export function* parseJsonLines({ lines, firstLine }: Block): Generator<JsonRecord | RejectedRow> {
  for (let index = 0; index < lines.length; index++) {
    const record = parseLine(lines[index]!, firstLine + index);
    if (record) yield record;
  }
}
