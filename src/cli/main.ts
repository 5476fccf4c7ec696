#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import { allOptions, databaseOptions, libraryOptions, policyOptions } from "../config/options.ts";
import type { OptionDefinition, ParsedOptions } from "../config/options.ts";
import { DibsError, getErrorMessage } from "../errors.ts";
import { isValidNamespace, maxNamespaceLength } from "../registry/validation.ts";
import { exitStatus, UsageError } from "./exitStatus.ts";
import { createRedactor } from "./secrets.ts";
import { addSettingFlags, listVariableWarnings, readSettings } from "./settings.ts";

const manifest = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));

const program = new Command("dibs")
  .description("Checks whether a username is available, for sign-up forms.")
  .version(manifest.version)
  .configureOutput({ outputError: (text, write) => write(text.replace(/^error/, "dibs")) })
  .exitOverride();

let redactSecrets = createRedactor({});

/** Adds the flags of `definitions` to `command`, whose action is `run` with their values. */
function defineCommand<Group extends Record<string, OptionDefinition>>(
  command: Command,
  definitions: Group,
  run: (settings: ParsedOptions<Group>, command: Command) => Promise<void>,
): void {
  addSettingFlags(command, definitions);
  command.action(() => {
    const settings = readSettings(definitions, command.opts());
    redactSecrets = createRedactor(settings);
    // The standard error of serve is a JSON log, to which it writes these itself.
    if (command.name() !== "serve") {
      for (const warning of listVariableWarnings()) console.error(`dibs: warning: ${warning}`);
    }
    return run(settings, command);
  });
}

// Each command's code is loaded when it runs, so that none waits for the others' libraries.
defineCommand(
  program
    .command("serve")
    .description("migrate the database and serve")
    .option("--demo", "use a temporary database of 100,000 names, with the filter at capacity"),
  allOptions,
  async (settings, command) => (await import("./serve.ts")).runServe(settings, command.opts()),
);

function parseEncoding(label: string): string {
  try {
    return new TextDecoder(label).encoding;
  } catch {
    throw new InvalidArgumentError("Try utf-8, utf-16le, windows-1252 or another WHATWG label.");
  }
}

function parseNamespace(text: string): string {
  if (isValidNamespace(text)) return text;
  throw new InvalidArgumentError(`It must have at most ${maxNamespaceLength} characters.`);
}

function parseNonEmpty(text: string): string {
  if (text.trim() === "") throw new InvalidArgumentError("It cannot be empty.");
  return text;
}

defineCommand(
  program
    .command("import")
    .description("load names from a plain list, CSV, TSV, JSON or JSON Lines, optionally gzipped")
    .argument("<file>", "the file, or - for standard input")
    .option(
      "--column <column>",
      "usernames: a name, JSON path or 1-based index",
      parseNonEmpty,
      "username",
    )
    .option("--external-id-column <column>", "external ids, or none", parseNonEmpty)
    .option("--created-at-column <column>", "creation times, or none", parseNonEmpty)
    .option("--namespace-column <column>", "namespaces, or none", parseNonEmpty)
    .option("--namespace <name>", "the namespace of the rows that name none", parseNamespace)
    .option(
      "--null <text>",
      "a cell with no value, beside NULL and \\N (repeatable)",
      (text, texts?: string[]) => [...(texts ?? []), text],
    )
    .option("--allow-off-policy", "import even if the first lines do not look like names")
    .option("--encoding <name>", "for a file with no byte-order mark", parseEncoding, "utf-8")
    .option("--dry-run", "report what would happen, and store nothing")
    .option("--rejects <file>", "write rejected rows here, not to standard error", parseNonEmpty)
    .option("--json", "print the counts as JSON"),
  { ...databaseOptions, ...policyOptions },
  async (settings, command) =>
    (await import("./import.ts")).runImport(command.args[0]!, settings, command.opts()),
);

defineCommand(
  program
    .command("export")
    .description("write every user to standard output")
    .option("--namespace <name>", "write only this namespace", parseNamespace)
    .option("--all", "also write holds, cooldowns, the id sequence and the filter size")
    .addOption(
      new Option("--format <name>", "jsonl is lossless").choices(["jsonl", "csv"]).default("jsonl"),
    ),
  databaseOptions,
  async (settings, command) => (await import("./export.ts")).runExport(settings, command.opts()),
);

defineCommand(
  program
    .command("attach")
    .description("check names against a column of an existing PostgreSQL table; repeat for each")
    .requiredOption("--table <name>", "the application's table")
    .requiredOption("--column <name>", "its column of usernames")
    .option("--where <sql>", "only rows that satisfy this condition occupy a name", parseNonEmpty)
    .option("--namespace <name>", "the namespace of every row")
    .option("--namespace-column <name>", "the column of each row's namespace", parseNonEmpty)
    .option("--print", "show the SQL, and change nothing"),
  { databaseUrl: databaseOptions.databaseUrl },
  async (settings, command) => (await import("./attach.ts")).runAttach(settings, command.opts()),
);

defineCommand(
  program
    .command("detach")
    .description("remove the triggers and indexes that attach created")
    .option("--table <name>", "remove only the sources on this table", parseNonEmpty)
    .option("--use-claims", "then serve from dibs.claims; otherwise checks are UNAVAILABLE"),
  { databaseUrl: databaseOptions.databaseUrl },
  async (settings, command) => (await import("./attach.ts")).runDetach(settings, command.opts()),
);

const { requireAttached } = libraryOptions;

defineCommand(
  program
    .command("check")
    .description("check names without a server; exit with status 3 unless all are available")
    .argument("<name...>", "the names; put -- before a name that starts with -")
    .option("--namespace <name>", "the namespace of the names", parseNamespace)
    .option("--json", "print one JSON object for each name"),
  { ...databaseOptions, ...policyOptions, requireAttached },
  async (settings, command) =>
    (await import("./check.ts")).runCheck(command.args, settings, command.opts()),
);

defineCommand(
  program
    .command("status")
    .description("show the database, its sources and their health; exit with status 1 if unhealthy")
    .option("--json", "print the status as JSON"),
  { ...databaseOptions, requireAttached },
  async (settings, command) => (await import("./status.ts")).runStatus(settings, command.opts()),
);

/** One line, which includes the cause: the user of the command is the operator. */
function formatError(error: unknown): string {
  const cause =
    error instanceof DibsError && error.cause ? ` (${getErrorMessage(error.cause)})` : "";
  return redactSecrets(`${getErrorMessage(error)}${cause}`.replace(/\s*\n\s*/g, " ").trim());
}

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? exitStatus.success : exitStatus.usageError;
  } else {
    console.error(`dibs: ${formatError(error)}`);
    process.exitCode = error instanceof UsageError ? exitStatus.usageError : exitStatus.failure;
  }
}
