import { statSync } from "node:fs";
import { dirname } from "node:path";
import { parseEnv } from "node:util";
import type { Command, OptionValues } from "commander";
import type { allOptions, OptionDefinition, ParsedOptions } from "../config/options.ts";
import { parseOptions, type TextSource } from "../config/parseOptions.ts";
import { readTextFile } from "../config/textFile.ts";
import { getErrorMessage } from "../errors.ts";
import { UsageError } from "./exitStatus.ts";
import { findUnknownVariables, getVariableName, isKubernetesServiceLink } from "./variables.ts";

export type Settings = ParsedOptions<typeof allOptions>;

const getFlagName = (name: string) => `--${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`;

/** Adds a flag for each option, or a line of help for one that has no flag. */
export function addSettingFlags(command: Command, definitions: Record<string, OptionDefinition>) {
  let footer = "\nSettings also come from DIBS_ variables and .env. These have no flag:";
  command.optionsGroup("Settings:");
  for (const [name, definition] of Object.entries(definitions)) {
    const { type, help, isSecret, settingName = name } = definition;
    const defaultHelp = definition.defaultHelp ?? definition.default?.toString();
    const description = defaultHelp ? `${help} (default: ${defaultHelp})` : help;
    if (isSecret) footer += `\n  ${getVariableName(settingName).padEnd(23)}${description}`;
    else command.option(`${getFlagName(settingName)} <${type.placeholder}>`, description);
  }
  command.addHelpText("after", footer);
}

/** The user's working directory. In a checkout, npm has since changed to the repository root. */
export function getInvocationDirectory(): string {
  const { npm_package_name, npm_package_json = "", INIT_CWD } = process.env;
  const isOwnScript =
    npm_package_name === "dibs-graphql" && dirname(npm_package_json) === process.cwd();
  return (isOwnScript && INIT_CWD) || process.cwd();
}

function readEnvFile(): NodeJS.Dict<string> {
  // A Python virtual environment is often a directory named .env.
  const isFile = statSync(".env", { throwIfNoEntry: false })?.isFile();
  return isFile ? parseEnv(readTextFile(".env")) : {};
}

/** One for each unknown DIBS_ variable. Its value is omitted, because it may be a secret. */
export function listVariableWarnings(): string[] {
  const listWarnings = (variables: NodeJS.Dict<string>, origin: string) =>
    findUnknownVariables(variables).map(
      ({ name, nearestName }) =>
        `${name}${origin} is not a setting and is ignored. Did you mean ${nearestName}?`,
    );
  return [...listWarnings(process.env, ""), ...listWarnings(readEnvFile(), " in .env")];
}

/** The precedence is flag, environment, `.env`, fallback variable. An empty value counts as unset. */
export function readSettings<Group extends Record<string, OptionDefinition>>(
  definitions: Group,
  flags: OptionValues,
): ParsedOptions<Group> {
  const envFile = readEnvFile();

  function createSource(label: string, text = "", baseDirectory = getInvocationDirectory()) {
    return { label, text: text.trim(), baseDirectory };
  }

  const textSources: Record<string, TextSource | undefined> = {};
  for (const [name, { settingName = name, fallbackVariable = "" }] of Object.entries(definitions)) {
    const variable = getVariableName(settingName);
    textSources[name] = [
      createSource(getFlagName(settingName), flags[settingName]),
      createSource(variable, process.env[variable]),
      createSource(`${variable} in .env`, envFile[variable], process.cwd()),
      createSource(fallbackVariable, process.env[fallbackVariable]),
    ].find(({ label, text }) => text && !isKubernetesServiceLink(label, text));
  }
  try {
    return parseOptions(definitions, {}, textSources);
  } catch (error) {
    throw new UsageError(getErrorMessage(error));
  }
}
