// Translates the regular expressions of other dialects to the syntax of re2js.
import { LRUCache } from "lru-cache";
import { RE2JS } from "re2js";

const classMember = String.raw`\[:\^?[a-z]+:\]|\\.`;
const groupStart = String.raw`\((?:\?[a-zA-Z-]+[:)])?`;
/** An escape, a class without nesting, the start of a group with its flags, or one character. */
const syntaxToken = new RegExp(
  String.raw`\\Q.*?\\E|\\[pP]\{[^}]*\}|\\.|\[(?:${classMember}|[^\]\\])*\]|\{,\d+\}|${groupStart}|.`,
  "gs",
);
const classToken = new RegExp(String.raw`\\[pPu]\{[^}]*\}|${classMember}|.`, "gs");
/** Any other escaped letter or digit would match itself, unlike in the dialect that it came from. */
const supportedEscape = /^\\(?:[0-7ABDPSWabcdfnprstuvwxz]|[^A-Za-z\d])/;

export const splitTokens = (source: string): string[] => source.match(syntaxToken) ?? [];

/** A group of flags such as `(?i)` is one token, which opens and closes. */
export const closesGroup = (token: string): boolean => /^(?:\(.*)?\)$/.test(token);

/** Returns undefined for invalid syntax. */
function tryCompile<Result>(compile: () => Result): Result | undefined {
  try {
    return compile();
  } catch {
    return undefined;
  }
}

/** The surrogates are not characters, and no valid name has a code point of a higher plane. */
const codePointRanges = [
  [0, 0xd800],
  [0xe000, 0x40000],
] as const;
let codePointTexts: string[] | undefined;

/** By flags and source. A scan takes about a millisecond. */
const rangeCache = new LRUCache<string, string, RegExp>({
  max: 100,
  memoMethod(_key, _staleValue, { context: regexp }) {
    codePointTexts ??= codePointRanges.map(([start, end]) =>
      Array.from({ length: end - start }, (_, i) => String.fromCodePoint(start + i)).join(""),
    );
    const escape = (character: string) => `\\x{${character.codePointAt(0)!.toString(16)}}`;
    const ranges = codePointTexts
      .flatMap((text) => text.match(regexp) ?? [])
      .map((run) => `${escape(run)}-${escape(Array.from(run.slice(-2)).at(-1)!)}`);
    // The empty set on both sides keeps an adjacent hyphen from forming a range.
    return String.raw`\P{Any}${ranges.join("")}\P{Any}`;
  },
});

/** Returns what JavaScript matches with the class or property `source`, as members of a class. */
type RangeLister = (source: string, ignoresCase: boolean) => string | undefined;

function createRangeLister(setLimit: number): RangeLister {
  const cacheKeys = new Set<string>();
  return (source, ignoresCase) => {
    const regexp = tryCompile(() => new RegExp(`${source}+`, ignoresCase ? "giv" : "gv"));
    if (!regexp) return undefined;
    if (cacheKeys.add(String(regexp)).size > setLimit) {
      throw new Error(
        `it has more than ${setLimit} distinct classes that need the flag v's syntax`,
      );
    }
    return rangeCache.memo(String(regexp), { context: regexp });
  };
}

const setOperation = /(?:\]|\\[pP]\{[^}]*\})(?:--|&&)|(?:--|&&)(?:\[|\\[pP]\{)/;

/** Returns the class at the start of `source` if it has nested classes or set operations. */
function readClassSet(source: string, hasSetFlag: boolean): string | undefined {
  let text = "";
  let depth = 0;
  let isNested = false;
  let hasQuantifier = false;
  for (const [token] of source.matchAll(classToken)) {
    // JavaScript would misread a POSIX class, and `[[]` is the usual way to write a bracket.
    if (token.startsWith("[:") || (token === "]" && /[^\\]\[$/.test(text))) return undefined;
    depth += Number(token === "[") - Number(token === "]");
    isNested ||= depth > 1;
    // In `[[a-z]+]`, the + repeats a class, and the last bracket is literal.
    hasQuantifier ||= isNested && depth === 1 && "*+?{".includes(token);
    text += token;
    if (depth > 0) continue;
    // `[+--\p{L}]` has a range.
    const isRange = text.includes("--") && tryCompile(() => new RegExp(text, "u"));
    const hasOperation = setOperation.test(text) && !isRange;
    return hasSetFlag || hasOperation || (isNested && !hasQuantifier) ? text : undefined;
  }
  return undefined;
}

/** Rewrites or refuses the syntax that re2js would misread or does not know. */
function translateToken(token: string, ignoresCase: boolean, listRanges: RangeLister): string {
  if (token === "\\Z") return "\\z";
  if (token.startsWith("{,")) return `{0${token.slice(1)}`;
  if (token.startsWith("\\Q")) return token;
  if (token.includes("&&")) {
    throw new Error("&& in a character class needs brackets around each range: [[a-z]&&[^aeiou]]");
  }
  return token.replaceAll(/\\[pP]\{[^}]*\}|\\./gs, (escape) => {
    if (!supportedEscape.test(escape)) throw new Error(`the escape ${escape} is not supported`);
    // After a POSIX class, re2js would translate \s as if it were outside the brackets.
    if (/^\\s$/i.test(escape) && token.includes(":]")) return listRanges(escape, ignoresCase)!;
    if (!/^\\p\{/i.test(escape)) return escape;
    // The tables of re2js compile faster than a list of ranges.
    const re2Escape = escape.replace(/(?<=\{)(?:Script|sc)=/, "");
    const ranges = !tryCompile(() => RE2JS.compile(re2Escape)) && listRanges(escape, ignoresCase);
    if (!ranges) return re2Escape;
    return token === escape ? `(?-i:[${ranges}])` : ranges;
  });
}

/** `flags` are those of a JavaScript literal. Throws if more than `setLimit` classes need a scan. */
export function translateSyntax(source: string, flags: string, setLimit: number): string {
  const listRanges = createRangeLister(setLimit);
  let result = "";
  /** Whether each open group ignores letter case. */
  const caseStack = [flags.includes("i")];
  for (let rest = source; rest !== "";) {
    const ignoresCase = caseStack.at(-1) ?? false;
    const classSet = rest.startsWith("[") && readClassSet(rest, flags.includes("v"));
    if (classSet && classSet.includes("\\q")) throw new Error("the escape \\q is not supported");
    const ranges = classSet && listRanges(classSet, ignoresCase);
    const token = ranges ? classSet : rest.matchAll(syntaxToken).next().value![0];
    result += ranges ? `(?-i:[${ranges}])` : translateToken(token, ignoresCase, listRanges);
    rest = rest.slice(token.length);
    if (closesGroup(token)) caseStack.pop();
    if (token.startsWith("("))
      caseStack.push(token.includes("i") ? !/-.*i/.test(token) : ignoresCase);
  }
  return result;
}

/** Whether the translated `source` has a class that ends at different brackets in different dialects. */
export function hasAmbiguousClass(source: string): boolean {
  const tokens = splitTokens(source);
  const mayEndAtLaterBracket = (token: string) =>
    /^\[\^?\]$/.test(token) ||
    (token[0] === "[" && token.slice(1).match(classToken)?.includes("["));
  return tokens.some((token, index) => {
    const bracketIndex = tokens.indexOf("]", index);
    if (bracketIndex < 0 || !mayEndAtLaterBracket(token)) return false;
    // A quantifier directly after a class shows that the class has ended: `[[a-z]+]`.
    return !/\][*+?{]/.test(tokens.slice(index, bracketIndex).join(""));
  });
}
