import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { SetupError } from "../../src/errors.ts";
import { validatePattern } from "../../src/config/pattern.ts";
import { matchesPattern } from "../../src/policy/patternMatcher.ts";
import { createPolicy } from "../../src/policy/policy.ts";
import { generateCandidates } from "../../src/policy/suggestions.ts";

function compilePattern(pattern) {
  validatePattern(pattern);
  return (name) => matchesPattern(pattern, name);
}

const getReason = (options, name) =>
  createPolicy(options).validateUsername(name).refusal?.reason ?? null;

test.each([
  /^[a-z0-9_]+$/,
  /^[a-z0-9_]+([.-]+[a-z0-9_]+)*$/i,
  /^[\w-.]{2,5}$/,
  /^a+$|^b+$/,
  /^(?=.{3,6}$)(?![_.])(?!.*[_.]{2})[a-zA-Z0-9._]+(?<![_.])$/,
  /^(?!a$|b_)(?:[(|)]|\w)+$/,
  /^[\p{Script=Latin}\p{Nd}]+$/u,
  /^[a$]+\$$/,
  /^[a-z[0-9]]+$/v,
  /^[\w--[b\d]]+$/iv,
  /^[\w[\]]+$/u,
  /^[+--a]+$/u,
  /^(?i:[\w--[a]])[\w--[a]]*$/v,
])("the pasted literal %s agrees with JavaScript", async (regexp) => {
  const matchesName = compilePattern(String(regexp));
  const names = fc.string({ unit: fc.constantFrom(..."aabbA1_.-$é".split("")), maxLength: 7 });
  await fc.assert(
    fc.property(names, (name) => matchesName(name) === regexp.test(name)),
    { seed: 1, numRuns: 2_000 },
  );
});

const joinParts = (...parts) =>
  fc
    .tuple(...parts.map((part) => (typeof part === "string" ? fc.constant(part) : part)))
    .map((texts) => texts.join(""));
const repeatParts = (part) => fc.array(part, { minLength: 1, maxLength: 3 }).map((x) => x.join(""));
const chooseWord = (text) => fc.constantFrom(...text.split(" "));

const operand = fc.oneof(
  chooseWord(String.raw`a B é _ \. \- \[ \] \x20 \u0436 \u{10400} \d \w \W \s \S`),
  chooseWord(String.raw`\p{L} \p{Lu} \P{Ll} \p{ASCII} \P{ASCII} \p{sc=Latn} \p{Script=Cyrillic}`),
  chooseWord(String.raw`\p{scx=Hira} \p{Letter} \p{gc=Nd} \p{Alphabetic} \p{Lowercase}`),
);
const { characterClass } = fc.letrec((tie) => ({
  setOperand: fc.oneof({ maxDepth: 2 }, operand, tie("characterClass")),
  characterClass: joinParts(
    chooseWord("[ [ [^"),
    fc.oneof(
      repeatParts(fc.oneof(tie("setOperand"), chooseWord("a-z A-C 0-9"))),
      joinParts(tie("setOperand"), chooseWord("-- &&"), tie("setOperand")),
    ),
    "]",
  ),
}));
const term = joinParts(
  fc.oneof(
    characterClass,
    operand.filter((text) => text !== "\\-"),
  ),
  fc.constantFrom("", "+", "*", "?", "{1,2}"),
);
const generatedSource = joinParts(
  fc.oneof(fc.constant(""), joinParts(chooseWord("(?= (?!"), term, ")")),
  repeatParts(fc.oneof(term, joinParts("(?:", term, "|", term, ")"))),
);

/** A set operation without a bracketed or property operand, or one that is also a range. */
const needsSetFlag = /(?<![^\\]\]|\\[pP]\{[^}]*\})(?:--|&&)(?!\[|\\[pP])|\\x20--/;

test("a generated pattern agrees with JavaScript", async () => {
  const name = fc.string({
    unit: fc.constantFrom(...Array.from("aAbBeéÉжЖあー李𐐀𐐨1٣_.-[]& ")),
    maxLength: 3,
  });
  let matchCount = 0;
  const property = fc.property(
    generatedSource,
    fc.constantFrom("", "i"),
    fc.array(name, { minLength: 60, maxLength: 60 }),
    (source, flag, names) => {
      const regexp = new RegExp(`^(?:${source})$`, `${flag}v`);
      const expected = names.filter((text) => regexp.test(text));
      const flags = needsSetFlag.test(source) ? `${flag}v` : flag;
      const pattern = flags ? `/${source}/${flags}` : source;
      expect(names.filter((text) => matchesPattern(pattern, text))).toEqual(expected);
      matchCount += expected.length;
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
  expect(matchCount).toBeGreaterThan(1_000);
});

test.each(["[a-z]+", "^[a-z]+$", String.raw`\A[a-z]+\z`, String.raw`^[a-z]+\Z`, "ann|[a-z]+"])(
  "%s must match the whole name",
  (pattern) => {
    expect(["annie", "ann1", "1ann"].filter(compilePattern(pattern))).toEqual(["annie"]);
  },
);

test.each([
  [String.raw`\A[a-z]+\Z|\A\d+\Z`, "ann", "annZ"],
  [String.raw`(?!admin\Z)\w+`, "admins", "admin"],
  ["[a-z[0-9]]+", "ann1", "a]"],
  ["[[a-z]--[aeiou]]+", "nth", "ann"],
  ["[[a-z]&&[^aeiou]]+", "nth", "ann"],
  [String.raw`/[\w--_]+/v`, "ann", "a@_"],
  [String.raw`[\w--[_]]+`, "ann", "a@_"],
  [String.raw`[\p{L}--a]+`, "nth", "ann"],
  [String.raw`[\w--.]+`, "a.b-c", "a@b"],
  ["[[a-z]+]", "[abc]", "a"],
  ["[[a-z][a-z0-9]*]", "[a1]", "a"],
  ["[[a-z]_]+", "a_b", "[_]"],
  [String.raw`\p{ASCII}+`, "ann!", "é"],
  [String.raw`[\p{sc=Latn}-]+`, "é-a", "ж"],
  [String.raw`[[:alpha:]\s]+`, "ann lee", "a]"],
  [String.raw`[[]\w+\]`, "[ann]", "ann"],
  ["[a-z]{,4}", "ann", "a{,4}"],
  ["^(?i)[a-z]+(?<!bot)$", "Ann", "annBOT"],
  ["[[:alpha:]|(]+(?<!x)", "a|(", "ax"],
  [String.raw`\Qa|\E(?<!x)`, "a|", "a"],
])("%s has the meaning that it has in its dialect", (pattern, validName, invalidName) => {
  expect([validName, invalidName].filter(compilePattern(pattern))).toEqual([validName]);
});

test.each([
  ["[a-z", /missing closing \]/],
  ["a)(b", /pattern must be/],
  [String.raw`(a)\1`, /backreferences are not supported/],
  ["a(?=b)b", /a lookahead must be first/],
  ["[a-z[0-9]_-]+", /a character class is ambiguous/],
  ["[[:alpha:][0-9]]+", /a character class is ambiguous/],
  [String.raw`[[a-z]\w+]`, /a character class is ambiguous/],
  [String.raw`[\w&&\d]`, /&& in a character class/],
  [
    Array.from({ length: 70 }, (_, index) => `[\\p{L}[${index}]]`).join(""),
    /more than 10 distinct/,
  ],
  ["[]a-z]+", /a character class is ambiguous/],
  [String.raw`[\q{ab}[c]]`, /the escape \\q is not supported/],
  [String.raw`\p{Lettre}`, /Lettre/],
  [String.raw`[.-\p{ASCII}]`, /invalid escape/],
  ["/[a-z] +/ix", /the flag x is not supported/],
  [String.raw`\h+`, /the escape \\h is not supported/],
  [String.raw`[\h_]+`, /the escape \\h is not supported/],
  [String.raw`(?<first>a)\k<first>`, /the escape \\k is not supported/],
  ["[a-z&&[^aeiou]]+", /&& in a character class/],
  ["a{900}", /instructions; the limit is 600/],
  [".*a.{20}", /more than 1000 states/],
  ["[a-z]*(?i:m)[a-z]{12}", /more than 1000 states/],
  ["a".repeat(1_001), /1001 characters/],
])("invalid pattern %# is refused with its cause", (pattern, cause) => {
  expect(() => createPolicy({ pattern })).toThrow(SetupError);
  expect(() => createPolicy({ pattern })).toThrow(cause);
});

test.each([
  "[a-z0-9][a-z0-9_]{0,253}[a-z0-9]",
  String.raw`[\p{L}\p{N}_.@+-]{1,150}`,
  "/^(?=.{8,20}$)(?![_.])(?!.*[_.]{2})[a-z0-9._]+(?<![_.])$/i",
])("the ordinary pattern %s is within the limits", (pattern) => {
  expect(getReason({ pattern }, "marigold")).toBeNull();
});

test.each([
  ["Mastodon", "/^[a-z0-9_]+([.-]+[a-z0-9_]+)*$/i", "_why..1", "why."],
  [
    "Discourse",
    String.raw`/^(?!.*[-_.]{2})\w[\w.-]*(?<![-_.])(?<!\.(?:js|json|css|html?|xml|jpe?g|png|gif))$/i`,
    "_ann.lee",
    "ann.JSON",
  ],
  ["Gitea", String.raw`^(?!.*[-._]{2})[\da-zA-Z][-.\w]*(?<![-._])$`, "1234", "_ann"],
  ["Django", String.raw`^[\w.@+-]+\Z`, "ann+1@example.com", "ann!"],
  ["Better Auth", "/^[a-zA-Z0-9_.]+$/", ".ann..", "john-smith"],
])("a pattern of the form that %s uses is supported", (_, pattern, validName, invalidName) => {
  const options = { pattern, reserved: ["!*"] };
  const accepted = ["admin", validName, invalidName].filter((name) => !getReason(options, name));
  expect(accepted).toEqual(["admin", validName]);
});

test("a pattern with exponential backtracking terminates", () => {
  const options = { pattern: "(a+)+", maxLength: 255 };
  expect(getReason(options, `${"a".repeat(254)}!`)).toBe("PATTERN_MISMATCH");
});

test.each([
  ["ascii", "_why", null],
  ["ascii", "1234", null],
  ["ascii", "a..b@c+d", null],
  ["ascii", "ann lee", "PATTERN_MISMATCH"],
  ["ascii", "renée", "PATTERN_MISMATCH"],
  ["ascii", "\u212aelvin", "PATTERN_MISMATCH"],
  ["ascii", "a", "TOO_SHORT"],
  ["ascii", "admin", "RESERVED"],
  ["unicode", "_renée@1", null],
  ["unicode", "ann lee", "PATTERN_MISMATCH"],
  ["unicode", "ann😀", "PATTERN_MISMATCH"],
  ["unicode", "@annд", "MIXED_SCRIPTS"],
  ["unicode", "@שלום", "MIXED_DIRECTIONS"],
])("under %s and the pattern .+, %j has the reason %s", (alphabet, name, reason) => {
  expect(getReason({ alphabet, pattern: ".+" }, name)).toBe(reason);
});

test("a pattern can admit mixed scripts if look-alikes are allowed", () => {
  expect(getReason({ alphabet: "unicode", lookalikes: "allow", pattern: ".+" }, "annд")).toBeNull();
});

test("a mismatch has the code INVALID and the configured message", () => {
  const policy = createPolicy({ pattern: "[a-z]+", patternMessage: "Lower case only." });
  expect(policy.validateUsername("Ann").refusal).toMatchObject({
    code: "INVALID",
    message: "Lower case only.",
  });
});

test("with a pattern, a reserved entry may have any punctuation", () => {
  expect(getReason({ pattern: ".+", reserved: [".htaccess"] }, ".htaccess")).toBe("RESERVED");
});

test.each(
  ["[a-z0-9_]+", "[a-z]+", "[A-Z0-9]+", "[a-z0-9]+(-[a-z0-9]+)*", "[a-z][a-z0-9]{2,7}"].flatMap(
    (pattern) => ["John.Smith", "john-smith77", "Jöhn"].map((input) => [pattern, input]),
  ),
)("%s has ten matching suggestions that resemble %s", (pattern, input) => {
  const candidates = Iterator.from(generateCandidates(input, createPolicy({ pattern })));
  const names = candidates.take(10).toArray();
  const expected = expect.stringMatching(new RegExp(`^(?=[jJ][oO])(?:${pattern})$`));
  expect(names).toEqual(Array(10).fill(expected));
});

test("a pattern that no variant matches has no suggestion", () => {
  expect([...generateCandidates("ann", createPolicy({ pattern: "@+" }))]).toEqual([]);
});
