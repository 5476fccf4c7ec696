import { RE2JS } from "re2js";
import { getErrorMessage } from "../errors.ts";
import { exceedsStateCount, type Instruction } from "./patternStates.ts";
import { closesGroup, hasAmbiguousClass, splitTokens, translateSyntax } from "./patternSyntax.ts";

const maxPatternLength = 1_000;
/** Bounds the time to compile. `[a-z]{1,255}` has 511. */
const maxInstructionCount = 600;
/** Beyond its cache of states, re2js takes a step per instruction and character. */
const maxStateCount = 1_000;
/** Each takes a scan of the code points, and lengthens the count of the states. */
const maxSetCount = 10;

/** A test of the whole name. The first condition of a pattern is the one without its lookarounds. */
export interface Condition {
  regexp: RE2JS;
  isNegated: boolean;
}

const regexpLiteral = /^\/(?<source>.+)\/(?<flags>[A-Za-z]*)$/s;

/** Splits `source` into its top-level tokens. A group is one token. */
function splitTopLevel(source: string): string[] {
  const tokens: string[] = [];
  let depth = 0;
  for (const token of splitTokens(source)) {
    tokens.push(depth > 0 ? tokens.pop()! + token : token);
    if (token.startsWith("(")) depth++;
    if (closesGroup(token)) depth--;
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

const spaceSyntax =
  / |\\(?:s|x20|u0020|[xu]\{0*20\}|0?40|pZ)|\[:(?:space|blank):\]|\\p\{(?:\w+=)?(?:Zs?|\w*[Ss]pace|(?:Space_)?Separator)\}/;

/** Whether `pattern` names the space outside negated classes and negative lookarounds. `.` does not. */
export function hasExplicitSpace(pattern: string): boolean {
  const source = regexpLiteral.exec(pattern)?.groups!.source ?? pattern;
  const positiveTokens = splitTopLevel(source)
    .filter((token) => !/^\(\?<?!/.test(token))
    .flatMap(splitTokens)
    .filter((token) => !token.startsWith("[^"));
  // Without the escaped backslashes, every backslash starts an escape.
  return spaceSyntax.test(positiveTokens.join("").replaceAll("\\\\", "_"));
}

function compileRe2(source: string, isCaseInsensitive: boolean): RE2JS {
  try {
    const re2Source = RE2JS.translateRegExp(source);
    const regexp = RE2JS.compile(re2Source, isCaseInsensitive ? RE2JS.CASE_INSENSITIVE : 0);
    // Both are optional, and the first copies a class for each repetition: megabytes for \p{L}{200}.
    Object.assign(regexp.re2(), { onepass: null, prefilter: null });
    return regexp;
  } catch (error) {
    const hint = /\(\?<?[=!]|\\[1-7]/.test(source)
      ? "; backreferences are not supported, a lookahead must be first, and a lookbehind last"
      : "";
    const cause = getErrorMessage(error)
      .replace("error parsing regexp: ", "")
      .replaceAll(/\\P\{Any\}.*?\\P\{Any\}/g, "…");
    throw new Error(cause + hint, { cause: error });
  }
}

function translatePattern(pattern: string, setLimit = Infinity) {
  const { source = pattern, flags = "" } = regexpLiteral.exec(pattern)?.groups ?? {};
  const unsupportedFlag = /[^dgimsuvy]/.exec(flags)?.[0];
  if (unsupportedFlag) throw new Error(`the flag ${unsupportedFlag} is not supported`);
  const body = source.replace(/^(?:\^|\\A)?\(\?i\)/, "");
  const allFlags = body === source ? flags : `${flags}i`;
  return {
    source: translateSyntax(body, allFlags, setLimit),
    isCaseInsensitive: allFlags.includes("i"),
  };
}

/** Compiles a regular expression, or a JavaScript literal such as `/^[a-z]+$/i`. */
export function compileConditions(pattern: string, setLimit?: number): Condition[] {
  const { source, isCaseInsensitive } = translatePattern(pattern, setLimit);
  return splitConditions(source).map((condition) => ({
    regexp: compileRe2(condition.source, isCaseInsensitive),
    isNegated: condition.isNegated,
  }));
}

export const listInstructions = ({ regexp }: Condition): Instruction[] => regexp.re2().prog.inst;

/** Throws if `pattern` is invalid or could be slow. The message is the cause, in lower case. */
export function validatePatternLimits(pattern: string, setLimit?: number): void {
  if (pattern.length > maxPatternLength) {
    throw new Error(`it has ${pattern.length} characters; the limit is ${maxPatternLength}`);
  }
  const regexps = compileConditions(pattern, setLimit).map(({ regexp }) => regexp);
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

/** Also throws if a new `pattern` may not mean what its author intended. */
export function validatePattern(pattern: string): void {
  validatePatternLimits(pattern, maxSetCount);
  if (!hasAmbiguousClass(translatePattern(pattern).source)) return;
  throw new Error(
    "a character class is ambiguous; write a literal bracket as \\[ or \\], and nested classes " +
      "in a literal with the flag v, /…/v, which needs \\- for a hyphen",
  );
}
