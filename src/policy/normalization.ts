/** The maximum length of any username in UTF-16 code units, including imported ones. */
export const maxUsernameCodeUnits = 255;

/** Increment when `normalizeUsername` changes for any input: stored keys must then be recomputed. */
export const keyVersion = 2;

/** Character class ranges. No username that contains one of these characters has an ASCII key. */
export const nonAsciiKeyRanges =
  "\u00c0-\u00de\u00e0-\u012f\u0386-\u167f\u1ea0-\u1ef9\u3041-\ud7a3";

// Half-width Hangul and the wide macron are excluded: NFKC would change more than their width.
const widthVariants = /[\u3000\uff01-\uff9f\uffe0-\uffe2\uffe4-\uffee]/g;

/** Armenian և, Thai and Lao AM, and Lao ໜ and ໝ: standard orthography that RFC 8265 disallows. */
const compatibilityLetters = /[\u0587\u0e33\u0eb3\u0edc\u0edd]/g;

const normalizeNfkc = (character: string): string => character.normalize("NFKC");

export function mapWidths(text: string): string {
  return text.replace(widthVariants, normalizeNfkc);
}

/** The mappings of RFC 8265, section 3.3: width, then case, then NFC. */
export function mapUsername(text: string): string {
  return mapWidths(text).toLowerCase().normalize("NFC");
}

function mapSpelling(text: string): string {
  return mapUsername(text.replace(compatibilityLetters, normalizeNfkc));
}

// Each mapping is slow and most names need none, so the flags of each UTF-16 code unit are cached.
const needsNoMapping = 1;
const needsLowerCase = 2;
const needsFullMapping = 4;
const mappingFlagCache = new Uint8Array(0x10000);

function computeMappingFlags(unit: string): number {
  // Marks and Hangul jamo compose with their neighbours, and so may a pair of surrogates.
  if (/[\p{M}\p{Cs}\u1100-\u11ff]/u.test(unit)) return needsFullMapping;
  const mapped = mapSpelling(unit);
  if (mapped === unit) return needsNoMapping;
  return mapped === unit.toLowerCase() && mapped.length === 1 ? needsLowerCase : needsFullMapping;
}

/**
 * Returns the form that validation inspects. The key is unsuitable: case folding changes the
 * length (ß) and replaces disallowed characters with allowed ones (ſ, ﬁ).
 */
export function normalizeSpelling(username: string): string {
  const trimmed = username.trim();
  let flags = 0;
  for (let i = 0; i < trimmed.length; i++) {
    flags |= mappingFlagCache[trimmed.charCodeAt(i)]! ||= computeMappingFlags(trimmed[i]!);
  }
  // A database would store a lone surrogate as U+FFFD, and return a different key.
  if (flags & needsFullMapping) return mapSpelling(trimmed.toWellFormed());
  return flags & needsLowerCase ? trimmed.toLowerCase() : trimmed;
}

const needsFolding = /[\p{Changes_When_Casefolded}ı]|\u0307|\u200c|\u200d/u;
const joinersAfterLetter = /(?<=[\p{L}\p{M}])[\u200c\u200d]+/gu;

/** Converts the result of `normalizeSpelling` to the key. */
export function foldSpelling(spelling: string): string {
  if (!needsFolding.test(spelling)) return spelling;
  return spelling
    // Joiners select a glyph variant, and are often invisible.
    .replace(joinersAfterLetter, "")
    .normalize("NFD")
    .toUpperCase()
    .toLowerCase()
    .replaceAll("ς", "σ")
    // Turkish pairs i with İ and ı with I, other languages pair i with I: all four are one letter.
    .replace(/i\p{M}+/gu, (letter) => letter.replaceAll("\u0307", ""))
    .normalize("NFC");
}

/**
 * Returns the unique form of a username, which its upper case and its lower case share. It is
 * defined for any text and independent of settings. For ASCII it equals SQL's `lower(trim(…))`.
 */
export function normalizeUsername(username: string): string {
  return foldSpelling(normalizeSpelling(username));
}
