import { readFileSync } from "node:fs";

const byteOrderMarks = { fffe: "utf-16le", feff: "utf-16be", efbbbf: "utf-8" };

/** Returns the encoding that a leading byte-order mark specifies. */
export function detectBomEncoding(bytes: Buffer): string | undefined {
  const start = bytes.toString("hex", 0, 3);
  return Object.entries(byteOrderMarks).find(([mark]) => start.startsWith(mark))?.[1];
}

/** Reads UTF-8, or the UTF-16 that Windows PowerShell writes. `fatal` throws on invalid bytes. */
export function readTextFile(path: string, { fatal = false } = {}): string {
  const bytes = readFileSync(path);
  return new TextDecoder(detectBomEncoding(bytes), { fatal }).decode(bytes);
}
