import { RE2JS } from "re2js";
import { getErrorMessage } from "../errors.ts";
import { exceedsStateCount } from "./patternStates.ts";

const maxPatternLength = 1_000;
/** Bounds the time to compile. `[a-z]{1,255}` has 511. */
const maxInstructionCount = 600;
/** Beyond its cache of states, re2js takes a step per instruction and character. */
const maxStateCount = 1_000;

export type PatternMatcher = (username: string) => boolean;

const regexpLiteral = /^\/(?<source>.+)\/(?<flags>[A-Za-z]*)$/s;
const syntaxToken = /\\Q.*?\\E|\\.|\[(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*\]|\{,\d+\}|./gs;
/** Any other escaped letter or digit would match itself, unlike in the dialect that it came from. */
const supportedEscape = /^\\(?:[0-7ABDPSWabcdfnprstuvwxz]|[^A-Za-z\d])/;

/** Rewrites or refuses the syntax of other dialects that re2js would read as literal text. */
function translateToken(token: string): string {
  if (token === "\\Z") return "\\z";
  if (token.startsWith("{,")) return `{0${token.slice(1)}`;
  if (token.startsWith("\\Q")) return token;
  if (token.includes("&&")) throw new Error("&& in a character class is not supported");
  const escape = token.match(/\\./gs)?.find((text) => !supportedEscape.test(text));
  if (escape) throw new Error(`the escape ${escape} is not supported`);
  return token;
}

/** Splits `source` into its top-level tokens. A group is one token. */
function splitTopLevel(source: string): string[] {
  const tokens: string[] = [];
  let depth = 0;
  for (const [token] of source.matchAll(syntaxToken)) {
    tokens.push(depth > 0 ? tokens.pop()! + token : token);
    depth += Number(token === "(") - Number(token === ")");
  }
  return tokens;
}

/**
 * Rewrites `source` as conditions on the whole name. RE2 has no lookahead, but a leading lookahead
 * or a trailing lookbehind is such a condition.
 */
function splitConditions(source: string): { source: string; isNegated: boolean }[] {
  const tokens = splitTopLevel(source);
  if (tokens.includes("|")) return [{ source, isNegated: false }];
  const conditions = [];
  while (/^(?:\^|\\A|\(\?[=!].*\))$/s.test(tokens[0] ?? "")) {
    const [, sign, body] = /^\(\?(.)(.*)\)$/s.exec(tokens.shift()!) ?? [];
    if (sign) conditions.push({ source: `(?:${body}).*`, isNegated: sign === "!" });
  }
  while (/^(?:\$|\\z|\(\?<[=!].*\))$/s.test(tokens.at(-1) ?? "")) {
    const [, sign, body] = /^\(\?<(.)(.*)\)$/s.exec(tokens.pop()!) ?? [];
    if (sign) conditions.push({ source: `.*(?:${body})`, isNegated: sign === "!" });
  }
  return [{ source: tokens.join(""), isNegated: false }, ...conditions];
}

function compileRe2(source: string, isCaseInsensitive: boolean): RE2JS {
  const re2Source = RE2JS.translateRegExp(source.replaceAll(/(?<=\\[pP]\{)(?:Script|sc)=/g, ""));
  try {
    return RE2JS.compile(re2Source, isCaseInsensitive ? RE2JS.CASE_INSENSITIVE : 0);
  } catch (error) {
    const hint = /\(\?<?[=!]|\\[1-7]/.test(source)
      ? "; backreferences are not supported, a lookahead must be first, and a lookbehind last"
      : "";
    throw new Error(getErrorMessage(error).replace("error parsing regexp: ", "") + hint, {
      cause: error,
    });
  }
}

function compileConditions(pattern: string): { regexp: RE2JS; isNegated: boolean }[] {
  const { source = pattern, flags = "" } = regexpLiteral.exec(pattern)?.groups ?? {};
  const unsupportedFlag = /[^dgimsuy]/.exec(flags)?.[0];
  if (unsupportedFlag) throw new Error(`the flag ${unsupportedFlag} is not supported`);
  const body = source.replace(/^(?:\^|\\A)?\(\?i\)/, "");
  return splitConditions(body.replace(syntaxToken, translateToken)).map((condition) => ({
    regexp: compileRe2(condition.source, flags.includes("i") || body !== source),
    isNegated: condition.isNegated,
  }));
}

/** Throws if `pattern` is invalid or could be slow. The message is the cause, in lower case. */
export function validatePattern(pattern: string): void {
  if (pattern.length > maxPatternLength) {
    throw new Error(`it has ${pattern.length} characters; the limit is ${maxPatternLength}`);
  }
  const regexps = compileConditions(pattern).map(({ regexp }) => regexp);
  const instructionCount = regexps.reduce((sum, regexp) => sum + regexp.programSize(), 0);
  const hint = "use the length settings instead of counted repetition";
  if (instructionCount > maxInstructionCount) {
    throw new Error(
      `it compiles to ${instructionCount} instructions; the limit is ${maxInstructionCount}; ${hint}`,
    );
  }
  if (regexps.some((regexp) => exceedsStateCount(regexp, maxStateCount))) {
    throw new Error(`its automaton may have more than ${maxStateCount} states; ${hint}`);
  }
}

/**
 * Compiles a valid regular expression, or a JavaScript literal such as `/^[a-z]+$/i`, to a
 * linear-time test of the whole name.
 */
export function compilePattern(pattern: string): PatternMatcher {
  const conditions = compileConditions(pattern);
  return (username) => {
    for (const { regexp, isNegated } of conditions) {
      if (regexp.testExact(username) === isNegated) return false;
    }
    return true;
  };
}
