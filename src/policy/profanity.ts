// English profanity in usernames. The word list is that of the `obscenity` package. Its matcher is
// not used: it matches substrings, which refuses "Dickson", and it does not match across separators.
import { englishDataset } from "obscenity";
import { splitWords } from "./splitWords.ts";

/** Listed words that are also personal names, place names or ordinary words. */
const ambiguousWords = new Set(splitWords("abo dyke felch hooker kike negro scat semen"));

/** Hate terms, sexual terms and misspellings that the package omits from its base words. */
const additionalWords = splitWords(`arsehole asshole beaner beastiality biatch bollock boner
  boobies bukkake bulldyke bunghole butthole buttplug chinaman clitoris creampie cumshot
  cunnilingus darkie ejaculation faggot fagot fcuk fuk golliwog heilhitler hitler jackass jailbait
  jigaboo jism kkk kunt masturbating masturbation milf nazi neonazi nigga nympho orgies paedo
  paedophile pedophile phuck pickaninny poontang porno pornography pussies queef raghead raping
  rapist retarded rimjob schlong shemale shite skank sodomize sodomy spic swastika titties titty
  towelhead wetback wigger zoophilia`);

/** Common in offensive compounds. Any other adjacent letters make a different word: "Essex". */
const prefixes = splitWords(`ape bad bat big bull butt cyber dip dog dumb eat fat free gay hard
  holy horse hot huge im kick lick little love mother mr my nice smart sonofa suck wet xx xxx your`);
const suffixes =
  splitWords(`bag boy brain breath clown eater face faced girl god hat head hole house
  hub king licker lord lover master me munch muncher off queen slayer stain star sucker sucking wad
  weed wipe xx xxx you`);

/** Only these words are inflected. The inflections of others are words: "cocker", "titer". */
const inflectedWords = splitWords("bitch cunt jizz piss shit shitt slut slutt twat wank");
const inflections = splitWords("ed er es ing y");

/** Place names and phrases in which a listed word is a separate token. */
const allowedPhrases =
  /\b(?:(?:chorlton|hockwold) cum|cum laude|jackass flat|pissy poville|tit mellil)\b/g;

/** Dick is a forename and a surname, so it is allowed when capitalized or beside another word. */
const personalNamePattern = /\bDick\b|(?<=\p{L}{2} )dick\b|\bdick(?= \p{L}{2})/u;

/** Beside another word, one letter and a number is a product: "galaxy_a55". */
const modelNumberPattern = /^\p{L}\d+$/u;

/** A pattern can admit these symbols. */
const symbolSubstitutions: Record<string, string> = { $: "s", "@": "a", "!": "i" };

/** Indexed by digit. 1 stands for i or for l, and 2 for no letter. */
const digitSubstitutions = ["oi2easgtbg", "ol2easgtbg"];

/** Returns a pattern for `word` with repeated letters, digits for letters and any separators. */
function toLoosePattern(word: string): string {
  const characterClasses = Array.from(word, (letter) => {
    const digits = Array.from("0123456789").filter((_, digit) =>
      digitSubstitutions.some((letters) => letters[digit] === letter),
    );
    return letter + digits.join("");
  });
  return characterClasses
    .map((members, index) => `[${members}]` + (index < word.length - 1 ? `[${members}\\W_]*` : ""))
    .join("");
}

/** No ordinary word or place name contains a listed word of this length. */
const minSubstringLength = 8;
const maxCompoundLength = 32;

function compilePatterns() {
  const listedWords = englishDataset.build().blacklistedTerms.map(({ id }) => {
    const payload = { termId: id, startIndex: 0, endIndex: 0, matchLength: 0 };
    const { phraseMetadata } = englishDataset.getPayloadWithPhraseMetadata(payload);
    return phraseMetadata!.originalWord.replaceAll(" ", "");
  });
  const words = [...new Set([...listedWords, ...additionalWords]).difference(ambiguousWords)];
  const toGroup = (alternatives: string[]): string => `(?:${alternatives.join("|")})`;
  const stem = toGroup([...words, toGroup(inflectedWords) + toGroup(inflections)]);
  const longWords = words.filter((word) => word.length >= minSubstringLength);
  const substring = toGroup([...longWords, "fuck", "(?<!s)nigger", "faggot"]);
  return {
    prefilter: new RegExp(toGroup(words.map(toLoosePattern)), "i"),
    compound: new RegExp(`^${toGroup(prefixes)}{0,2}${stem}{1,2}${toGroup(suffixes)}{0,2}s?$`),
    // Many romanized Chinese names end in -ing: "shi.ting", "wan.king".
    word: new RegExp(`^(?:${toGroup(words)}|${stem}(?<!ing))s?$`),
    substring: new RegExp(substring),
    leadingSubstring: new RegExp(`^${substring}`),
  };
}

let patterns: ReturnType<typeof compilePatterns> | undefined;

/** A separator, a camelCase boundary, or the edge of a number unless it is inside a word: "cl4ss". */
const tokenBoundary =
  /[^\p{L}\d]+|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{L})(?=\d)(?!\d{1,2}\p{Ll})|(?<=\d)(?=\p{L})(?!(?<=\p{L}\d{1,2})\p{Ll})/u;

/** Returns the readings of `text`: with letters for its digits, and without repeated letters. */
function getReadings(text: string): string[] {
  // A number is not a word, although 455 could be read as one.
  if (!/\p{L}/u.test(text)) return [];
  const readings = /\d/.test(text)
    ? digitSubstitutions.map((letters) => text.replace(/\d/g, (digit) => letters[Number(digit)]!))
    : [text];
  if (!/(.)\1\1/.test(text)) return readings;
  return readings.flatMap((reading) =>
    ["$1", "$1$1", "$&"].map((replacement) => reading.replace(/(.)\1{2,}/g, replacement)),
  );
}

/**
 * Whether consecutive tokens of `username` spell an obscenity or a compound of one, also through
 * accents, and digits or symbols for letters.
 */
export function containsProfanity(username: string): boolean {
  const lettered = username.replace(/[$@!]/g, (symbol) => symbolSubstitutions[symbol]!);
  return matchesProfanity(username) || (lettered !== username && matchesProfanity(lettered));
}

const matchesAnyReading = (tokens: string[], pattern: RegExp): boolean =>
  getReadings(tokens.join("")).some((reading) => pattern.test(reading));

/** Whether `tokens` together spell a listed word or a compound of one. */
function spellsCompound(tokens: string[]): boolean {
  const { word, compound } = patterns!;
  if (!matchesAnyReading(tokens, compound)) return false;
  // Two names often join into a compound by chance: "shi.ting", "a.petit". So two tokens count only
  // if they spell a form of a listed word, or if one of them is offensive alone.
  if (tokens.filter((token) => /\p{L}/u.test(token)).length !== 2) return true;
  return (
    matchesAnyReading(tokens, word) ||
    tokens.some((_, index) =>
      [tokens.slice(0, index), tokens.slice(index + 1)].some(spellsCompound),
    )
  );
}

function matchesProfanity(username: string): boolean {
  const { prefilter } = (patterns ??= compilePatterns());
  const unaccented = /^[\w.-]*$/.test(username)
    ? username
    : username.normalize("NFKD").replace(/[\p{M}\p{Default_Ignorable_Code_Point}]/gu, "");
  // Tokenizing is slow, and most names contain the letters of no listed word.
  if (!prefilter.test(unaccented)) return false;

  const [phrase, lowerCasePhrase] = [unaccented, unaccented.toLowerCase()].map((text) =>
    text.split(tokenBoundary).join(" "),
  ) as [string, string];
  const isPersonalName = personalNamePattern.test(phrase);
  // Letter case can reveal a word ("ShitAnn"), but must not hide one ("shiThead"): the key is equal.
  return [...new Set([phrase.toLowerCase(), lowerCasePhrase])].some((text) =>
    hasProfaneTokens(text.replace(allowedPhrases, "").match(/\S+/g) ?? [], isPersonalName),
  );
}

function hasProfaneTokens(tokens: string[], isPersonalName: boolean): boolean {
  const { substring, leadingSubstring } = patterns!;
  for (let startIndex = 0; startIndex < tokens.length; startIndex++) {
    // A word that continues in the next token must start a token, unlike in "koenig.gerhard".
    if (matchesAnyReading([tokens[startIndex]!], substring)) return true;
    if (matchesAnyReading(tokens.slice(startIndex), leadingSubstring)) return true;

    for (let endIndex = startIndex + 1; endIndex <= tokens.length; endIndex++) {
      const run = tokens.slice(startIndex, endIndex);
      const joined = run.join("");
      if (joined.length > maxCompoundLength) break;
      if (isPersonalName && joined === "dick") continue;
      if (run.length < tokens.length && modelNumberPattern.test(joined)) continue;
      if (spellsCompound(run)) return true;
    }
  }
  return false;
}
