import { Assembler } from "stream-json/core/assembler.js";
import { jsonParser, type Token } from "stream-json/core/parser.js";
import { getErrorMessage, SetupError } from "../../errors.ts";
import { isJsonObject, type JsonRecord } from "./jsonRecords.ts";
import { maxBlockLength, maxBlockLines, maxLineLength } from "../lines.ts";

const maxDepth = 100;

/** Streams the elements of a JSON array in batches. A scalar element is the value of `column`. */
export async function* parseJsonArray(
  chunks: AsyncIterable<string>,
  column: string,
): AsyncGenerator<JsonRecord[]> {
  const tokenize = jsonParser({ streamValues: false, maxDepth });
  const assembler = new Assembler();
  let records: JsonRecord[] = [];
  let line = 1;
  let elementLine = 1;
  let elementLength = 0;
  let batchLength = 0;

  function consumeText(text: string): void {
    let tokens: Token[];
    try {
      tokens = (tokenize(text) as { values?: Token[] }).values ?? [];
    } catch (error) {
      throw new SetupError(`The JSON is invalid at line ${line}. ${getErrorMessage(error)}.`);
    }
    elementLength += text.length;
    batchLength += text.length;
    for (const token of tokens) {
      if (assembler.depth === 1) elementLine = line;
      assembler.consume(token);
      const elements = assembler.current as unknown[];
      if (assembler.depth !== 1 || elements.length === 0) continue;
      const value = elements.pop();
      records.push({
        line: elementLine,
        object: isJsonObject(value) ? value : { [column]: value },
      });
      elementLength = 0;
    }
    if (elementLength > maxLineLength) {
      throw new SetupError(
        `The array element at line ${elementLine} is longer than ${maxLineLength} characters.`,
      );
    }
  }

  for await (const chunk of chunks) {
    // The parser reports no positions, so it is given one line at a time.
    for (const text of chunk.split(/(?<=\n)/)) {
      consumeText(text);
      if (text.endsWith("\n")) line++;
    }
    while (records.length >= maxBlockLines || batchLength >= maxBlockLength) {
      yield records.splice(0, maxBlockLines);
      batchLength = 0;
    }
  }
  if (assembler.depth > 0) {
    throw new SetupError(`The JSON array is not closed at line ${line}: the file is truncated.`);
  }
  yield records;
}
