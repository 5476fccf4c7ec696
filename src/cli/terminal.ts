const escapeCodeUnit = (character: string) =>
  `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Prevents terminal escape sequence injection from untrusted text. */
export function escapeControlCharacters(text: string): string {
  return text.replace(/\p{Cc}/gu, escapeCodeUnit);
}

/** Escapes the control, line-separator and bidirectional characters that JSON permits unescaped. */
export function escapeJsonControlCharacters(json: string): string {
  return json.replace(/[\x7f-\x9f\u2028\u2029\p{Bidi_Control}]/gu, escapeCodeUnit);
}
