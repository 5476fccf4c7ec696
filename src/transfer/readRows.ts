import { SetupError } from "../errors.ts";
import type { ImportRow, RejectedRow } from "../registry/importer.ts";
import { type ColumnOptions, createSelectors, findIdHeading } from "./columns.ts";
import { decodeText, peekChunks } from "./decode.ts";
import { isDumpRecord } from "./formats/dumpFormat.ts";
import { parseJsonLines } from "./formats/jsonLines.ts";
import { createJsonRowReader, type JsonRecord } from "./formats/jsonRecords.ts";
import { type Block, maxLineLength, readBlocks } from "./lines.ts";
import { createTableReader, type TableOptions } from "./formats/csvReader.ts";
import { isNonBlank, topRowCount } from "./formats/csvLayout.ts";

export interface ReadOptions extends ColumnOptions, Omit<TableOptions, "onIgnoredColumns"> {
  encoding: string;
  /** Receives what `export --all` writes beside users, before the users of the same batch. */
  onDumpRecords: (records: JsonRecord[]) => Promise<void>;
  /** Reads the input again from its start. Absent for a pipe. */
  reopenInput?: (() => AsyncIterable<Buffer>) | undefined;
}

const jsonArrayStart = /^\s*\[\s*([{"\]]|$)/;
const wrappedArrayStart = /"\s*:\s*\[/;

function createWrappedUsersError(problem: string): SetupError {
  return new SetupError(
    `The file is ${problem}. Import reads a JSON array or JSON Lines: ` +
      "extract the users first, as in `jq .users FILE`.",
  );
}

/** The format is detected from the top lines, since standard input has no file name. */
function detectLineFormat(block: Block): "jsonLines" | "table" | undefined {
  const top = block.lines.filter(isNonBlank).slice(0, topRowCount);
  if (top.length === 0) return undefined;
  const getFraction = (pattern: RegExp) =>
    top.filter((line) => pattern.test(line)).length / top.length;
  if (getFraction(/\0/) > 0.5) {
    throw new SetupError(
      "The file contains NUL bytes. If it is text, specify its encoding, as in --encoding utf-16le.",
    );
  }
  if (/^\s*\{\s*("[^"]*"\s*:\s*\[\s*)?$/.test(top[0]!)) {
    throw createWrappedUsersError("a JSON object over several lines");
  }
  return getFraction(/^\s*\{\s*"/) >= 0.5 ? "jsonLines" : "table";
}

/** A text search, which costs far less than parsing. A false positive only reorders rows. */
async function containsDibsIdKey({ reopenInput, encoding }: ReadOptions): Promise<boolean> {
  if (!reopenInput) return false;
  const overlapLength = 32;
  let overlap = "";
  try {
    for await (const chunk of decodeText(reopenInput(), encoding)) {
      const text = overlap + chunk;
      if (/dibs[\s_-]*id\s*"/i.test(text)) return true;
      overlap = text.slice(-overlapLength);
    }
  } catch (error) {
    // The import reports these when it reaches them.
    if (!(error instanceof SetupError)) throw error;
  }
  return false;
}

/** Assigns `namespace` to the rows that name none. */
export async function* assignNamespace(
  batches: AsyncIterable<ImportRow[]>,
  namespace: string,
): AsyncGenerator<ImportRow[]> {
  for await (const rows of batches) {
    for (const row of rows) if ("namespace" in row) row.namespace ||= namespace;
    yield rows;
  }
}

/** A file's rows, a batch at a time, in constant memory. */
export async function* readRows(
  input: AsyncIterable<Buffer>,
  options: ReadOptions,
): AsyncGenerator<ImportRow[]> {
  const selectors = createSelectors(options);

  function onIgnoredColumns(headings: string[]): void {
    const idHeading = findIdHeading(headings);
    if (idHeading === undefined || options.externalIdColumn !== undefined) return;
    const name = JSON.stringify(idHeading);
    options.notify(
      `The column ${name} is ignored. To store it as the externalId, now or in a second import, ` +
        `add --external-id-column ${name}.`,
    );
  }

  const readJsonRows = createJsonRowReader(selectors, options.onDateError, onIgnoredColumns);
  let hasDibsIdKey: boolean | undefined;

  async function readJsonBatch(records: Iterable<JsonRecord | RejectedRow>): Promise<ImportRow[]> {
    const dumpRecords: JsonRecord[] = [];
    const userRecords = Iterator.from(records).filter((record) => {
      if (!isDumpRecord(record)) return true;
      dumpRecords.push(record);
      return false;
    });
    const rows = readJsonRows(userRecords);
    // JSON has no header, so the first row signals to deferRowsWithoutId that ids follow.
    if (rows[0] && hasDibsIdKey === undefined) {
      hasDibsIdKey = rows[0].rawFields.dibsId !== undefined || (await containsDibsIdKey(options));
      if (hasDibsIdKey) rows[0].rawFields.dibsId ??= null;
    }
    if (dumpRecords.length > 0) await options.onDumpRecords(dumpRecords);
    return rows;
  }

  const [head, chunks] = await peekChunks(decodeText(input, options.encoding), (texts) => {
    const start = texts.join("");
    return start.trim().length >= 2 || start.length > maxLineLength;
  });
  if (jsonArrayStart.test(head.join(""))) {
    // Loaded on demand, so that other formats do not pay for stream-json at start-up.
    const { parseJsonArray } = await import("./formats/jsonArray.ts");
    for await (const records of parseJsonArray(chunks, options.column)) {
      yield await readJsonBatch(records);
    }
    return;
  }

  let format;
  let readTable;
  for await (const block of readBlocks(chunks)) {
    format ??= detectLineFormat(block);
    if (format === "table") {
      readTable ??= createTableReader(block, selectors, { ...options, onIgnoredColumns });
      yield readTable(block);
    } else if (format === "jsonLines") {
      const rows = await readJsonBatch(parseJsonLines(block));
      const isOnlyLine = block.firstLine === 1 && block.isLast && rows.length === 1;
      if (
        isOnlyLine &&
        "reason" in rows[0]! &&
        wrappedArrayStart.test(block.lines.find(isNonBlank)!)
      ) {
        throw createWrappedUsersError("one JSON object that is not a user");
      }
      yield rows;
    }
  }
}
