import * as types from "./valueTypes.ts";

/** The option `dataDir` is also the variable `DIBS_DATA_DIR` and the flag `--data-dir`. */
export interface OptionDefinition {
  type: types.ValueType<unknown>;
  help: string;
  /** A function receives the options that are defined above this one. */
  default?: unknown;
  /** Describes the default in the help, where its value would not. */
  defaultHelp?: string;
  /** A secret is omitted from errors, and has no flag because any user can read a command line. */
  isSecret?: boolean;
  /** Replaces the option's name in the variable and the flag. */
  settingName?: string;
  /** An environment variable that applies when the option is otherwise unset. */
  fallbackVariable?: string;
}

type Definitions = Record<string, OptionDefinition>;

/** No longer name can be stored. */
const lengthType = types.createIntegerType("characters", 1, 255);

export const databaseOptions = {
  dataDir: {
    type: types.directoryType,
    default: "./data",
    help: "holds dibs.db, api-key and filter.snapshot",
  },
  databaseUrl: {
    type: types.databaseUrlType,
    isSecret: true,
    defaultHelp: "dibs.db in the data directory",
    help: "file:PATH or postgresql://…",
  },
} satisfies Definitions;

export const policyOptions = {
  alphabet: {
    type: types.createEnumType("ascii", "unicode"),
    default: "ascii",
    help: "the letters that a new name may contain",
  },
  lookalikes: {
    type: types.createEnumType("allow", "refuse"),
    default: ({ alphabet = "" }) => (alphabet === "unicode" ? "refuse" : "allow"),
    defaultHelp: "refuse under unicode, else allow",
    help: "names that are confusable with a taken one",
  },
  minLength: {
    type: lengthType,
    default: ({ alphabet = "" }) => (alphabet === "unicode" ? 2 : 3),
    defaultHelp: "3, or 2 under unicode",
    help: "the minimum length of a new name, in grapheme clusters",
  },
  maxLength: {
    type: lengthType,
    default: 30,
    help: "the maximum length of a new name, in grapheme clusters",
  },
  pattern: {
    type: types.patternType,
    defaultHelp: "the built-in rule",
    help: "a regular expression that a whole new name must match",
  },
  patternMessage: {
    type: types.patternMessageType,
    help: "the refusal message for a name that does not match the pattern",
  },
  ignoredCharacters: {
    type: types.ignoredCharactersType,
    help: "characters that do not distinguish names: with . a.nn is a look-alike of ann",
  },
  profanity: {
    type: types.createEnumType("allow", "refuse"),
    default: "allow",
    help: "new names that contain English profanity",
  },
  reserved: {
    type: types.entriesType,
    settingName: "reservedFile",
    default: [],
    defaultHelp: "none",
    help: "additional reserved names: one per line, or a JSON array",
  },
} satisfies Definitions;

/** The options of `createDibs`. */
export const libraryOptions = {
  ...databaseOptions,
  ...policyOptions,
  filter: {
    type: types.createBooleanType("on", "off"),
    default: true,
    defaultHelp: "on",
    help: "off sends every check to the database",
  },
  maxStalenessMs: {
    type: types.createNumberType("ms", 0, Number.MAX_SAFE_INTEGER),
    default: 0,
    help: "the maximum staleness of the filter when it decides a check",
  },
  reconcileSeconds: {
    // A timer's delay is limited to 24 days.
    type: types.createNumberType("seconds", 0.001, 2_000_000),
    default: 3_600,
    help: "the interval between reconciliations",
  },
  requireAttached: {
    type: types.createBooleanType("true", "false"),
    default: false,
    help: "check names only against an attached table, never the claims table",
  },
  publicNamespaces: {
    type: types.createEnumType("default", "all", "none"),
    default: "default",
    help: "the namespaces in which a check needs no API key",
  },
  cooldownSeconds: {
    type: types.createNumberType("seconds", 0, 1e10),
    default: 0,
    help: "how long a name stays blocked after a deletion or a rename",
  },
} satisfies Definitions;

export const serverOptions = {
  host: {
    type: types.createStringType("address"),
    default: "127.0.0.1",
    help: "the address to listen on",
  },
  port: {
    type: types.createIntegerType("number", 0, 65_535),
    fallbackVariable: "PORT",
    default: 4000,
    help: "the port to listen on; 0 selects a free one; also read from PORT",
  },
  keepAliveSeconds: {
    type: types.createIntegerType("seconds", 1, 86_400),
    // Above the idle timeout of common load balancers (at most 600), so that they close first.
    default: 620,
    help: "the idle timeout of a connection",
  },
  apiKey: {
    type: types.bearerKeyType,
    isSecret: true,
    defaultHelp: "generated into api-key; required on PostgreSQL",
    help: "authorizes every operation that does not need the admin key",
  },
  previousApiKey: {
    type: types.bearerKeyType,
    isSecret: true,
    help: "also accepted as the API key, during a rotation",
  },
  adminKey: {
    type: types.bearerKeyType,
    isSecret: true,
    help: "authorizes every operation; if set, administrative ones need it",
  },
  metricsKey: { type: types.bearerKeyType, isSecret: true, help: "authorizes only /metrics" },
  logLevel: {
    type: types.createEnumType("trace", "debug", "info", "warn", "error", "fatal", "silent"),
    default: "info",
    help: "the minimum level that is logged; audit lines are info",
  },
  rateLimit: {
    type: types.createIntegerType("names", 1, Number.MAX_SAFE_INTEGER),
    default: 600,
    help: "names per minute for each anonymous client",
  },
  trustProxy: {
    type: types.createListType(types.createStringType("addresses")),
    default: [],
    defaultHelp: "none",
    help: "proxies whose X-Forwarded-For is trusted, separated by commas, or a hop count",
  },
  corsOrigins: {
    type: types.createListType(types.originType),
    defaultHelp: "loopback origins",
    help: "origins that may call from a browser",
  },
} satisfies Definitions;

export const allOptions = { ...libraryOptions, ...serverOptions };

type ValueOf<Definition> = Definition extends { type: types.ValueType<infer Value> }
  ? Value
  : never;

/** The options as a caller passes them. */
export type OptionsInput<Group> = { [Name in keyof Group]?: ValueOf<Group[Name]> | undefined };

/** The options after validation, with their defaults. */
export type ParsedOptions<Group> = {
  [Name in keyof Group]:
    | ValueOf<Group[Name]>
    | (Group[Name] extends { default: unknown } ? never : undefined);
};
