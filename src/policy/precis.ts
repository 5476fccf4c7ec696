import * as unicode from "../generated/unicode.ts";

const { raw } = String;

/** The code points that are PVALID in the IdentifierClass: RFC 8264, sections 8 and 9. */
const letterDigits = raw`[\p{Ll}\p{Lu}\p{Lo}\p{Nd}\p{Lm}\p{Mn}\p{Mc}]`;
const validExceptions = raw`[\u06fd\u06fe\u0f0b\u3007]`;
const otherExceptions = raw`[\u0640\u07fa\u302e\u302f\u3031-\u3035\u303b\u0660-\u0669\u06f0-\u06f9]`;
const disallowed = raw`[\p{Default_Ignorable_Code_Point}${unicode.hasCompat}${unicode.oldHangulJamo}${otherExceptions}]`;
const valid = raw`[\x21-\x7e${validExceptions}[${letterDigits}--${disallowed}]]`;

/** The code points that are valid only in context: RFC 5892, appendix A. */
const validInContext = [
  raw`[\u200c\u200d](?<=${unicode.virama}.)`,
  raw`\u200c(?<=${unicode.joinsForward}${unicode.joinsThrough}*.)(?=${unicode.joinsThrough}*${unicode.joinsBackward})`,
  raw`\u00b7(?<=l.)(?=l)`,
  raw`\u0375(?=\p{sc=Greek})`,
  raw`[\u05f3\u05f4](?<=\p{sc=Hebrew}.)`,
  raw`\u30fb(?<=^(?=.*[\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Han}]).*)`,
  // Each Arabic digit looks ahead for one of the other set, which detects any mix.
  raw`[\u0660-\u0669](?!.*[\u06f0-\u06f9])`,
  raw`[\u06f0-\u06f9](?!.*[\u0660-\u0669])`,
];

function compilePatterns() {
  const { rightToLeft, arabicNumber, europeanNumber, bidiNeutral, nonspacingMark } = unicode;
  const strong = `[${rightToLeft}${arabicNumber}${europeanNumber}]`;
  return {
    invalid: new RegExp(`(?!${validInContext.join("|")})[^${valid}]`, "sv"),
    needsBidiRule: new RegExp(`[${rightToLeft}${arabicNumber}]`, "v"),
    // RFC 5893, section 2. Left-to-right text that is subject to the rule always violates it.
    bidiRule: new RegExp(
      `^(?=${rightToLeft})(?:[${bidiNeutral}${nonspacingMark}]*${strong})+${nonspacingMark}*$`,
      "v",
    ),
    mixedNumbers: new RegExp(`^(?=.*${arabicNumber}).*${europeanNumber}`, "sv"),
  };
}

let patterns: ReturnType<typeof compilePatterns> | undefined;

/** Whether each code point of `mapped` is valid in the IdentifierClass, in its context. */
export function hasValidCodePoints(mapped: string): boolean {
  return !(patterns ??= compilePatterns()).invalid.test(mapped);
}

/** Whether RFC 8265 UsernameCaseMapped allows text that `mapUsername` has mapped. */
export function isAllowedUsername(mapped: string): boolean {
  const { needsBidiRule, bidiRule, mixedNumbers } = (patterns ??= compilePatterns());
  if (mapped === "" || !hasValidCodePoints(mapped)) return false;
  return !needsBidiRule.test(mapped) || (bidiRule.test(mapped) && !mixedNumbers.test(mapped));
}
