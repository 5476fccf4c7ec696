import { resolve } from "node:path";
import * as v from "valibot";
import { readTextFile } from "./textFile.ts";
import { getErrorMessage } from "../errors.ts";
import { validatePattern } from "./pattern.ts";
import { splitReservedFile } from "./reservedFile.ts";

/** The message of each schema completes the sentence "NAME must be …". */
export interface ValueType<Value> {
  /** Validates a JavaScript value. */
  schema: v.GenericSchema<Value>;
  /** Converts the text of a flag or a variable. Relative paths start at `baseDirectory`. */
  createTextSchema(baseDirectory: string): v.GenericSchema<string, Value>;
  /** Names a flag's value in the help. */
  placeholder: string;
}

function createRangeType(
  placeholder: string,
  schema: v.GenericSchema<number>,
  expected: string,
): ValueType<number> {
  const textSchema = v.pipe(v.string(), v.regex(/^\d+(\.\d+)?$/), v.toNumber(), schema);
  return {
    placeholder,
    schema: v.message(schema, expected),
    createTextSchema: () => v.message(textSchema, expected),
  };
}

export function createNumberType(placeholder: string, min: number, max: number) {
  const schema = v.pipe(v.number(), v.minValue(min), v.maxValue(max));
  return createRangeType(placeholder, schema, `a number from ${min} to ${max}`);
}

export function createIntegerType(placeholder: string, min: number, max: number) {
  const schema = v.pipe(v.number(), v.integer(), v.minValue(min), v.maxValue(max));
  return createRangeType(placeholder, schema, `an integer from ${min} to ${max}`);
}

export function createEnumType<const Value extends string>(...values: Value[]): ValueType<Value> {
  const schema = v.picklist(values, values.join(" or "));
  return {
    placeholder: values.join("|"),
    schema,
    createTextSchema: () => v.pipe(v.string(), v.toLowerCase(), schema),
  };
}

export function createBooleanType(trueText: string, falseText: string): ValueType<boolean> {
  const textType = createEnumType(trueText, falseText);
  const toBoolean = v.transform((text: string) => text === trueText);
  return {
    placeholder: textType.placeholder,
    schema: v.boolean("true or false"),
    createTextSchema: (directory) => v.pipe(textType.createTextSchema(directory), toBoolean),
  };
}

/** `convertText` applies only to the text of a flag or a variable, after validation. */
export function createStringType(
  placeholder: string,
  schema: v.GenericSchema<string> = v.string("a string"),
  convertText = (text: string, _baseDirectory: string) => text,
): ValueType<string> {
  return {
    placeholder,
    schema,
    createTextSchema: (directory) =>
      v.pipe(
        schema,
        v.transform((text) => convertText(text, directory)),
      ),
  };
}

/** As text, the items are separated by commas or white space. */
export function createListType(itemType: ValueType<string>): ValueType<string[]> {
  const splitItems = v.transform((text: string): string[] => text.match(/[^\s,]+/g) ?? []);
  return {
    placeholder: itemType.placeholder,
    schema: v.array(itemType.schema, "an array"),
    createTextSchema: (directory) =>
      v.pipe(v.string(), splitItems, v.array(itemType.createTextSchema(directory))),
  };
}

const createPatternSchema = (pattern: RegExp, expected: string) =>
  v.message(v.pipe(v.string(), v.regex(pattern)), expected);

export const directoryType = createStringType("directory", undefined, (path, baseDirectory) =>
  resolve(baseDirectory, path),
);

export const databaseUrlType = createStringType(
  "url",
  createPatternSchema(/^postgres(ql)?:\/\/|^file:./, "file:PATH or postgresql://…"),
  (url, baseDirectory) =>
    /^file:[^/]/.test(url) ? `file:${resolve(baseDirectory, url.slice("file:".length))}` : url,
);

export const bearerKeyType = createStringType(
  "key",
  createPatternSchema(/^[!-~]+$/, "printable ASCII with no spaces, because it is sent in a header"),
);

export const createPatternType = (validate: (pattern: string) => void) =>
  createStringType(
    "regexp",
    v.pipe(
      v.string("a string"),
      v.rawCheck(({ dataset, addIssue }) => {
        try {
          if (dataset.typed) validate(dataset.value);
        } catch (error) {
          addIssue({ message: `a supported regular expression (${getErrorMessage(error)})` });
        }
      }),
    ),
  );

export const patternType = createPatternType(validatePattern);

export const patternMessageType = createStringType(
  "text",
  createPatternSchema(/^.{0,500}$/, "one line of at most 500 characters"),
);

export const ignoredCharactersType = createStringType(
  "characters",
  createPatternSchema(/^[\p{P}\p{S} ]{0,64}$/u, "at most 64 punctuation characters or symbols"),
);

function parseOrigin(text: string): string | undefined {
  if (text === "*") return text;
  const url = URL.parse(text);
  return url?.host && url.pathname.length <= 1 ? `${url.protocol}//${url.host}` : undefined;
}

export const originType = createStringType(
  "origins",
  v.pipe(
    v.string(),
    v.check((text) => parseOrigin(text) !== undefined, "origins such as https://example.com, or *"),
  ),
  (text) => parseOrigin(text)!,
);

/** As text, the path of a file that has the entries. */
export const entriesType: ValueType<readonly string[]> = {
  placeholder: "file",
  schema: v.message(v.array(v.string()), "an array of strings"),
  createTextSchema: (baseDirectory) =>
    v.pipe(
      v.string(),
      v.rawTransform(({ dataset, addIssue, NEVER }) => {
        try {
          const path = resolve(baseDirectory, dataset.value);
          return splitReservedFile(readTextFile(path, { fatal: true }));
        } catch (error) {
          addIssue({ message: `a readable file of names in UTF-8 (${getErrorMessage(error)})` });
          return NEVER;
        }
      }),
    ),
};
