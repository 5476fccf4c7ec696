import { inspect } from "node:util";
import * as v from "valibot";
import { SetupError } from "../errors.ts";
import type { OptionDefinition, OptionsInput, ParsedOptions } from "./options.ts";

/** The text of a flag or a variable. */
export interface TextSource {
  /** The option's name as the user spelled it. */
  label: string;
  text: string;
  /** Where a relative path in `text` starts. */
  baseDirectory: string;
}

function formatValue(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value);
  return inspect(value, { depth: 0, maxArrayLength: 10, compact: true, breakLength: Infinity });
}

function parseValue(schema: v.GenericSchema, input: unknown, label: string, isSecret = false) {
  const { issues, output } = v.safeParse(schema, input, { abortEarly: true });
  if (!issues) return output;
  const receivedSuffix = isSecret ? "" : ` Received ${formatValue(input)}.`;
  throw new SetupError(`${label} must be ${issues[0].message}.${receivedSuffix}`);
}

/**
 * Validates the options in `definitions` and applies their defaults, or throws a `SetupError`.
 * An option is read from `textSources`, or else from `values`. Other properties are ignored.
 */
export function parseOptions<Group extends Record<string, OptionDefinition>>(
  definitions: Group,
  values: OptionsInput<Group>,
  textSources: Record<string, TextSource | undefined> = {},
): ParsedOptions<Group> {
  const options: Record<string, unknown> = {};
  for (const [name, { type, isSecret, default: defaultValue }] of Object.entries(definitions)) {
    const source = textSources[name];
    if (source) {
      const schema = type.createTextSchema(source.baseDirectory);
      options[name] = parseValue(schema, source.text, source.label, isSecret);
    } else {
      options[name] =
        parseValue(v.nullish(type.schema), values[name], name, isSecret) ??
        (typeof defaultValue === "function" ? defaultValue(options) : defaultValue);
    }
  }

  const { minLength = 0, maxLength = Infinity } = options as Record<string, number>;
  if (minLength > maxLength) {
    const getLabel = (name: string) => textSources[name]?.label ?? name;
    throw new SetupError(
      `${getLabel("minLength")} (${minLength}) must not exceed ${getLabel("maxLength")} (${maxLength}).`,
    );
  }
  return options as ParsedOptions<Group>;
}
