import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { NameTable } from "./nameTable.ts";
import { removeEntryPrefix } from "./reservedEntries.ts";
import { computeSkeleton } from "./skeleton.ts";

/** Entries are compared with the key of a name, and with its skeleton if look-alikes are refused. */
export type NameForm = "key" | "skeleton";

/** Indexing this many code units takes a few milliseconds. */
const indexingBatchLength = 20_000;

/** Returns the literal text around the wildcards of `entry`. */
export function splitEntry(entry: string, form: NameForm): string[] {
  const parts = removeEntryPrefix(entry).split("*");
  if (form === "key") return parts;
  // Word by word, because `computeSkeleton` would trim the space of "acme *".
  return parts.map((part) => part.split(" ").map(computeSkeleton).join(" "));
}

export function countEntries(text: string): number {
  let count = Number(text !== "");
  for (let index = -1; (index = text.indexOf("\n", index + 1)) >= 0;) count++;
  return count;
}

export const listEntries = (text: string): string[] => (text === "" ? [] : text.split("\n"));

function readEntry(text: string, offset: number): string {
  const endOffset = text.indexOf("\n", offset);
  return text.slice(offset, endOffset < 0 ? undefined : endOffset);
}

export function listWildcardEntries(text: string): string[] {
  const entries: string[] = [];
  for (
    let offset = 0;
    (offset = text.indexOf("*", offset)) >= 0;
    offset += entries.at(-1)!.length
  ) {
    offset = text.lastIndexOf("\n", offset) + 1;
    entries.push(readEntry(text, offset));
  }
  return entries;
}

/** Normalized entries, separated by line feeds, with an index of those that have no wildcard. */
export class EntryText {
  readonly text: string;
  /** Each table maps a name to the offset of its entry, and covers the text up to `endOffset`. */
  readonly #indexes: Record<NameForm, { table: NameTable; endOffset: number } | undefined> = {
    key: undefined,
    skeleton: undefined,
  };

  constructor(text: string) {
    this.text = text;
  }

  /** Indexes a long text in batches, so that its first use does not block the event loop. */
  async prepareTable(form: NameForm): Promise<void> {
    for (let offset = 0; offset < this.text.length; offset += indexingBatchLength) {
      this.getTable(form, offset);
      await yieldToEventLoop();
    }
  }

  getTable(form: NameForm, endOffset = this.text.length): NameTable {
    const index = (this.#indexes[form] ??= {
      table: new NameTable(countEntries(this.text)),
      endOffset: 0,
    });
    while (index.endOffset < endOffset) {
      const entry = this.getEntry(index.endOffset);
      if (!entry.includes("*")) index.table.add(splitEntry(entry, form)[0]!, index.endOffset);
      index.endOffset += entry.length + 1;
    }
    return index.table;
  }

  getEntry(offset: number): string {
    return readEntry(this.text, offset);
  }
}
