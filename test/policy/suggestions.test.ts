import { expect, test } from "@jest/globals";
import { createPolicy } from "../../src/policy/policy.ts";
import { generateCandidates } from "../../src/policy/suggestions.ts";
import { assertTextProperty } from "./texts.ts";

const ascii = createPolicy({});
const unicode = createPolicy({ alphabet: "unicode" });
const getSuggestions = (input, policy = ascii) => [...generateCandidates(input, policy)];

test.each([
  ["José García", ["Jose.Garcia", "Jose_Garcia", "Jose-Garcia", "JoseGarcia"]],
  ["Shi Ting", ["Shi.Ting", "Shi_Ting", "Shi-Ting"]],
  ["Koenig Gerhard", ["Koenig.Gerhard"]],
  ["ｋｅｎｊｉ", ["kenji"]],
  ["alice", ["alice1", "alice2"]],
  ["nora_haddad", ["nora.haddad", "nora-haddad", "norahaddad", "nora_haddad1"]],
  ["AnnLee", ["Ann.Lee", "Ann_Lee"]],
  ["ann77", ["ann.77", "ann_77", "ann-77", "ann77_1"]],
  ["--ann--lee--", ["ann-lee"]],
  ["O'Brien 🙂", ["OBrien"]],
  ["Łukasz Groß", ["Lukasz.Gross"]],
  ["Александр", ["Aleksandr"]],
  ["ann@example.com", ["ann"]],
  ["carol.PNG", ["carol"]],
  ["jo", ["jo1"]],
  ["90210", ["user90210"]],
  ["c3po", ["c3po1"]],
  ["the_real_slim_shady_please_stand_up", ["the_real_slim_shady_please"]],
  ["Maximiliana Wolfeschlegelsteinhausen", ["Maximiliana.Wolfeschlegelstein"]],
  ["design", ["design1"]],
  ["OfficialAnn", ["Ann"]],
  [`${"a".repeat(29)}.bcd`, ["a".repeat(29)]],
])("the first suggestions for %j are %j", (input, expected) => {
  expect(getSuggestions(input).slice(0, expected.length)).toEqual(expected);
});

test.each([
  ["José García", "José.García"],
  ["李 明", "李.明"],
  ["p\u0435ter", "peter"],
  ["कि".repeat(40), "कि".repeat(30)],
])("in the Unicode alphabet the first suggestion for %j is %j", (input, expected) => {
  expect(getSuggestions(input, unicode)[0]).toBe(expected);
});

test.each([
  "admin",
  "Admin1",
  "admin_ann",
  "SupportTeam",
  "no-reply",
  "a.d.m.i.n",
  "adm1n",
  "acme",
  "acme 2",
])("no suggestion for %j contains a staff word", (input) => {
  const suggestions = getSuggestions(
    input,
    createPolicy({ lookalikes: "refuse", reserved: ["acme"] }),
  );
  expect(suggestions.length).toBeGreaterThan(40);
  expect(suggestions.filter((name) => /a.?d.?m|support|team|reply|acme/i.test(name))).toEqual([]);
});

test("no suggestion has an offensive number", () => {
  const suggestions = Array.from({ length: 200 }, () => getSuggestions("alice")).flat();
  expect(suggestions.filter((name) => /^alice_?(69|88|420|666|1488)$/.test(name))).toEqual([]);
});

test("truncation never produces a staff word", () => {
  const suggestions = getSuggestions("adminicle", createPolicy({ maxLength: 8 }));
  expect(suggestions.filter((name) => /^admin[_\d]/.test(name))).toEqual([]);
});

test("the first 60 suggestions include ten with six or more digits", () => {
  const free = getSuggestions("alice")
    .slice(0, 60)
    .filter((name) => /^alice_?\d{6}/.test(name));
  expect(free.length).toBeGreaterThanOrEqual(10);
});

test.each([{}, { alphabet: "unicode" }, { minLength: 20 }, { minLength: 4, maxLength: 4 }])(
  "any input gets valid, distinct names under %j",
  async (options) => {
    const policy = createPolicy(options);
    function hasValidSuggestions(input) {
      const results = getSuggestions(input, policy).map((name) => policy.validateUsername(name));
      const validInputs = [policy.validateUsername(input)].filter(({ refusal }) => !refusal);
      const keys = [...validInputs, ...results].map(({ key }) => key);
      const isDistinct = new Set(keys).size === keys.length;
      return (
        isDistinct &&
        results.length >= 10 &&
        results.length < 200 &&
        results.every(({ refusal }) => !refusal)
      );
    }
    await assertTextProperty(hasValidSuggestions, 300);
    expect(["", "...", "x".repeat(1e6)].filter((input) => !hasValidSuggestions(input))).toEqual([]);
  },
);

test("a policy that reserves every name produces no suggestions", () => {
  expect(getSuggestions("alice", createPolicy({ reserved: ["*"] }))).toEqual([]);
});

test.each([
  ["Ann Lee <ann@example.com>", "Ann.Lee"],
  ['"Lee, Ann" <a.lee@mail.example.co.uk>', "Lee.Ann"],
  ["ann@example.com (Ann Lee)", "Ann.Lee"],
  ["<ann@example.com>", "ann"],
  ["mailto:ann@example.com?subject=hi", "ann"],
  ["ann+shop@example.com.", "ann"],
  ["ann@example", "ann"],
  ["ann @ example.com", "ann"],
  ["ann＠example．com", "ann"],
  ["ann@пример.рф", "ann"],
  ["ann(at)example.com", "ann"],
  ["ann at example dot com", "ann"],
  ["@ann@example.social", "ann"],
  ["@ann.lee", "ann.lee"],
  ["ann@example.com, bob@example.org", "ann.bob"],
  ["Ann +1 (415) 555-0134", "Ann"],
  ["ann4155550134", "ann"],
  ["ann 06.12.34.56.78", "ann"],
  ["ann ٠٥٠١٢٣٤٥٦٧", "ann"],
])("personal data in %j is removed, leaving %j", (input, expected) => {
  expect(getSuggestions(input)[0].replace(/[._-]/g, ".")).toBe(expected);
});

test.each(["+1 415 555 0134", "4155550134@example.com"])(
  "%j produces generated names without its digits",
  (input) => {
    expect(getSuggestions(input)[0]).toMatch(/^[a-z]+\.[a-z]+$/);
    expect(
      getSuggestions(input).filter((name) => /415.?555.?0|555.?0134|example/.test(name)),
    ).toEqual([]);
  },
);

test.each([
  ["ana_l", /^ana.?l/],
  ["ana", /^ana1$/],
  ["pen is", /^pen.?is/],
  ["fuck you", /fuck/],
])("suggestions for %j exclude %s", (input, obscenity) => {
  const suggestions = getSuggestions(input);
  expect(suggestions.length).toBeGreaterThan(40);
  expect(suggestions.filter((name) => obscenity.test(name))).toEqual([]);
});

test("truncation never produces an obscenity", () => {
  expect(getSuggestions("analyst", createPolicy({ maxLength: 4 }))).not.toContain("anal");
});

test.each([
  ["[a-z0-9_]+", "Marigold", "marigold"],
  ["[a-z0-9_]+", "marigold", "marigold1"],
  ["[A-Z]+", "Marigold", "MARIGOLD"],
  [String.raw`\p{Lu}\p{Ll}+`, "josé", "José"],
])("under the pattern %s, the first suggestion for %s is %s", (pattern, input, expected) => {
  expect(getSuggestions(input, createPolicy({ alphabet: "unicode", pattern }))[0]).toBe(expected);
});

test("a mention keyword stays in a suggestion", () => {
  expect(getSuggestions("all stars")[0]).toBe("all.stars");
});
