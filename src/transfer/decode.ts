import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { detectBomEncoding } from "../config/textFile.ts";
import { getErrorMessage, SetupError } from "../errors.ts";

const gzipSignature = /^1f8b/;
/** ZIP (.xlsx, .ods) and OLE (.xls). */
const workbookSignature = /^(504b0304|d0cf11e0)/;
/** Enough bytes for each signature and byte-order mark. */
const signatureLength = 4;
const hasSignature = (head: Buffer[]) => Buffer.concat(head).length >= signatureLength;

/** Reads chunks until `isHeadComplete`, and returns them with a stream that starts at the first again. */
export async function peekChunks<Chunk>(
  input: AsyncIterable<Chunk>,
  isHeadComplete: (head: Chunk[]) => boolean,
): Promise<[head: Chunk[], all: AsyncIterable<Chunk>]> {
  const iterator = input[Symbol.asyncIterator]();
  const head: Chunk[] = [];
  while (!isHeadComplete(head)) {
    const next = await iterator.next();
    if (next.done) break;
    head.push(next.value);
  }
  async function* replayChunks() {
    yield* head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return [head, replayChunks()];
}

async function* decompress(input: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const [head, chunks] = await peekChunks(input, hasSignature);
  const signature = Buffer.concat(head).toString("hex", 0, signatureLength);
  if (workbookSignature.test(signature)) {
    throw new SetupError("The file is a workbook or a ZIP archive. Save or extract it as CSV.");
  }
  if (!gzipSignature.test(signature)) return yield* chunks;
  try {
    yield* pipeline(chunks, createGunzip(), () => {});
  } catch (error) {
    throw new SetupError(`Cannot decompress the gzip file: ${getErrorMessage(error)}.`);
  }
}

/** Decompresses gzip. A byte-order mark overrides `encoding`, as in the WHATWG Encoding Standard. */
export async function* decodeText(
  input: AsyncIterable<Buffer>,
  encoding: string,
): AsyncGenerator<string> {
  const [head, chunks] = await peekChunks(decompress(input), hasSignature);
  const decoder = new TextDecoder(detectBomEncoding(Buffer.concat(head)) ?? encoding, {
    fatal: true,
  });
  let line = 1;
  /** Without `chunk`, flushes the decoder. */
  function decodeChunk(chunk?: Buffer): string {
    try {
      const text = decoder.decode(chunk, { stream: chunk !== undefined });
      line += countLineBreaks(text);
      return text;
    } catch {
      // A chunk may begin in the middle of a character.
      const [validText = ""] =
        new TextDecoder(decoder.encoding).decode(chunk).match(/[^\uFFFD]+/) ?? [];
      throw new SetupError(
        `The bytes near line ${line + countLineBreaks(validText)} are not valid ${decoder.encoding}. ` +
          "Specify the file's encoding, as in --encoding windows-1252.",
      );
    }
  }
  for await (const chunk of chunks) yield decodeChunk(chunk);
  yield decodeChunk();
}

function countLineBreaks(text: string): number {
  const lineBreak = text.includes("\n") ? "\n" : "\r";
  let count = 0;
  for (let index = -1; (index = text.indexOf(lineBreak, index + 1)) >= 0;) count++;
  return count;
}
