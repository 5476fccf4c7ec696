/** A longer line is truncated just past this length, so that it can be rejected in bounded memory. */
export const maxLineLength = 1_000_000;

/** One block becomes one write, small enough not to delay a running service's feed and writes. */
export const maxBlockLines = 5_000;
export const maxBlockLength = 4_000_000;

export interface Block {
  lines: string[];
  /** 1-based. */
  firstLine: number;
  isLast: boolean;
}

/** The lines of a text, without their endings. The last block may be empty. */
export async function* readBlocks(chunks: AsyncIterable<string>): AsyncGenerator<Block> {
  let lines: string[] = [];
  let firstLine = 1;
  let length = 0;
  let partialLine = "";
  let endedWithCarriageReturn = false;
  for await (const text of chunks) {
    if (text === "") continue;
    const segments = text.split(text.includes("\r") ? /\r\n?|\n/ : "\n");
    if (endedWithCarriageReturn && text.startsWith("\n")) segments.shift();
    endedWithCarriageReturn = text.endsWith("\r");
    segments[0] = partialLine.length > maxLineLength ? partialLine : partialLine + segments[0];
    partialLine = segments.pop()!;
    for (const line of segments) {
      lines.push(line);
      length += line.length;
      if (lines.length < maxBlockLines && length < maxBlockLength) continue;
      yield { lines, firstLine, isLast: false };
      firstLine += lines.length;
      [lines, length] = [[], 0];
    }
  }
  if (partialLine !== "") lines.push(partialLine);
  yield { lines, firstLine, isLast: true };
}
