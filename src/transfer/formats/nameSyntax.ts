const alphanumeric = String.raw`\p{L}\p{N}\p{Extended_Pictographic}\p{Regional_Indicator}`;

/** Decides nearly every line, several times faster than the patterns below. */
const commonNamePattern = /^[a-z\d][\w.@-]*$/i;

const syntaxPatterns = [
  // A rule or a comment marker.
  `^[^${alphanumeric}]*$`,
  // A remark in brackets, or a string literal.
  String.raw`^[(\[{<'"][^)\]}>'"]*[)\]}>'"]$`,
  // An escape sequence, a statement, an assignment, a tag or a control character.
  String.raw`^\\|;$|^\w[\w.-]*=|</?\w+>|\p{Cc}`,
  // Several words that start with a symbol or a count, are aligned, or have a program's punctuation.
  String.raw`^(?=.*\s)([^${alphanumeric}]|\d+\s|.*(\s\s|["#$%()*/:;<=>\[\\\]^${"`"}{|}]))`,
].map((source) => new RegExp(source, "u"));

/**
 * False for text that a program writes around its data. It is far more lenient than a policy,
 * because another system may have allowed spaces, symbols and any script.
 */
export function isPlausibleName(text: string): boolean {
  return commonNamePattern.test(text) || !syntaxPatterns.some((pattern) => pattern.test(text));
}
