import { Readable } from "node:stream";
import { readRows } from "../../src/transfer/readRows.ts";

export async function readContent(content, { chunkBytes = 65_536, ...options } = {}) {
  const bytes = Buffer.from(content);
  const chunks = [];
  for (let offset = 0; offset < bytes.length; offset += chunkBytes) {
    chunks.push(bytes.subarray(offset, offset + chunkBytes));
  }
  const defaults = {
    column: "username",
    encoding: "utf-8",
    notify() {},
    onDateError() {},
    isAllowedName: () => false,
  };
  return (
    await Array.fromAsync(readRows(Readable.from(chunks), { ...defaults, ...options }))
  ).flat();
}

export const summarizeRows = (rows) => rows.map((row) => [row.line, row.reason ?? row.username]);
