/** `@`, with any spaces around it, or its bracketed spelling. A leading `@` marks a handle. */
const atSign = String.raw`(?:\s*@\s*(?=[^\s@]+\.)|@|\s*[(\[]at[)\]]\s*|\sat\s(?=\S+(?:\.|\sdot\s)\S))`;
const domain = String.raw`[^\s<>,;]+(?:\sdot\s\S+)*`;
const emailAddress = new RegExp(String.raw`([^\s<>(),;:@]+)${atSign}${domain}`, "giu");

/** The domain of an address that is malformed or percent-encoded. A leading `@` marks a handle. */
const strayDomain = /(?<!^)(?:@|%40)[^\s<>,;.]+\.[^\s<>,;]+/gu;

/** Seven digits, the length of a local phone number, with any punctuation between them. */
const longNumber = /\p{Nd}(?:[^\p{L}\p{Nd}]*\p{Nd}){6,}/gu;

/**
 * Removes e-mail addresses and phone numbers, which autofill and paste put into a username field.
 * If `text` has no letter outside its addresses, their local parts are kept, without `+tag`.
 */
export function removePersonalData(text: string): string {
  if (/^[a-z._-]*\d{0,6}$/i.test(text)) return text;
  const input = text.replace(/\bmailto:/gi, "");
  const displayName = input.replace(emailAddress, " ");
  const remainder = /\p{L}/u.test(displayName)
    ? displayName
    : input.replace(emailAddress, (_, localPart: string) => localPart.replace(/(?<=.)\+.*/, ""));
  return remainder.trim().replace(strayDomain, " ").replace(longNumber, " ").trim();
}
