import * as fc from "fast-check";
import { mapUsername } from "../../src/policy/normalization.ts";
import { isAllowedUsername } from "../../src/policy/precis.ts";

/** Characters that some rule treats specially, in groups that can form a valid name. */
const groups = [
  "aAiIlLmM01._-",
  "aeEiIjıİßẞøłéÅ\u212a\u212b\u0301\u0307\u0308\u0323\u0338\u0345ｋＫ１．_ʻ",
  "σςΣΟαΐ\u0301\u0345\u0375.1",
  "аАеЕёйИ\u0306\u0308_1",
  "محاآ\u064e\u0651\u0653\u0640٠١۱۲1._\u200c",
  "אוש\u05b8\u05bc\u05c1\u05f3\ufb2a1-ʻ",
  "कषरन\u093c\u093e\u094d\u0902\u0958१1\u200d",
  "李明あカｶﾞー・〇々가\u1100\u1161\u11a8ㄱㄅa𠮷",
  "สมำ\u0e31\u0e38\u0e48ᎠꭰⴰⴱᏸᲐა𐐀𐐨𞤀𞤢𞥐\u0d4e\u0d15\u{16d43}\u{16d67}",
  "a \t\0\u00a0\u00ad\u200b\u202e\u3000\u3164\ufe0f\ufeff\ufdfa\udc00\ud800🙂@*",
].map((group) => Array.from(group));

const createStringArbitrary = (characters) =>
  fc.string({ unit: fc.constantFrom(...characters), maxLength: 6 });

const textArbitrary = fc.oneof(
  ...groups.map(createStringArbitrary),
  createStringArbitrary(groups.flat()),
  fc.string({ unit: "binary" }),
);

export function assertTextProperty(predicate, numRuns = 10_000) {
  return fc.assert(fc.property(textArbitrary, predicate), { seed: 1, numRuns });
}

/** Enforces RFC 8265 UsernameCaseMapped. Returns null if the profile disallows `input`. */
export function enforceUsernameCaseMapped(input) {
  const mapped = mapUsername(input);
  return isAllowedUsername(mapped) ? mapped : null;
}
