import { describe, expect, test } from "@jest/globals";
import { createPolicy } from "../../src/policy/policy.ts";
import { generateCandidates } from "../../src/policy/suggestions.ts";
import { describeEachDatabase } from "../harness/databases.ts";
import { getRefusalCode, openDibs } from "../harness/library.ts";

const pattern = String.raw`[\p{L}\p{M}\d\s._-]+`;
const getReason = (options, name) =>
  createPolicy({ pattern, ...options }).validateUsername(name).refusal?.reason ?? null;

describe.each(["ascii", "unicode"])("under %s and a pattern with a space", (alphabet) => {
  test.each([
    ["Ann Lee", null],
    [" Ann B. Lee ", null],
    ["Ann  Lee", "PATTERN_MISMATCH"],
    ["Ann \u3000Lee", "PATTERN_MISMATCH"],
    ["Ann\tLee", "PATTERN_MISMATCH"],
    ["Ann\nLee", "PATTERN_MISMATCH"],
    ["Ann\u00a0Lee", "PATTERN_MISMATCH"],
    ["ad min", "RESERVED"],
    ["No Reply", "RESERVED"],
    ["log in", null],
    ["s h i t", "PROFANITY"],
    ["Shi Ting", null],
  ])("%j has the reason %s", (name, reason) => {
    expect(getReason({ alphabet, profanity: "refuse" }, name)).toBe(reason);
  });

  test.each([
    ["acme-corp", ["Acme Corp", "acme.corp", "acmecorp"]],
    ["Acme Corp", ["Acme Corp", "acme.corp", "acmecorp"]],
    ["=Acme Corp", ["Acme Corp"]],
    ["acmecorp", ["Acme Corp", "acme.corp", "acmecorp"]],
    ["acme *", ["Acme Corp"]],
  ])("the entry %j reserves %j", (entry, expected) => {
    const names = ["Acme Corp", "acme.corp", "acmecorp"];
    expect(names.filter((name) => getReason({ alphabet, reserved: [entry] }, name))).toEqual(
      expected,
    );
  });

  test("an entry that ignores separators reserves a built-in path with a space", () => {
    expect(getReason({ alphabet, reserved: ["login"] }, "log in")).toBe("RESERVED");
  });

  test("suggestions keep the space of the input", () => {
    const policy = createPolicy({ alphabet, pattern: "[A-Za-z ]+" });
    const names = [...generateCandidates("Ann Lee", policy)];
    expect(names.slice(0, 2)).toEqual(["AnnLee", "Ann Lee x"]);
  });
});

test.each([
  ["José García", null],
  ["محمد علي", null],
  ["山田\u3000太郎", null],
  ["Ann Ли", "MIXED_SCRIPTS"],
  ["1 علي", "MIXED_DIRECTIONS"],
  ["Ann \u0301Lee", "MISPLACED_MARK"],
  ["r0 0t", "RESERVED"],
])("under unicode and a pattern with a space, %j has the reason %s", (name, reason) => {
  expect(getReason({ alphabet: "unicode" }, name)).toBe(reason);
});

test.each([
  String.raw`\S+`,
  ".+",
  ".{3,20}",
  "[^<>]+",
  String.raw`\p{ASCII}+`,
  String.raw`[\x00-\x7f]+`,
  String.raw`[^\s].*[^ ]`,
  String.raw`^(?!\s)(?!.*( ){2}).+(?<! )$`,
  String.raw`.+|\\s`,
])("%s names no space, so it refuses one", (source) => {
  expect(getReason({ pattern: source }, "Ann Lee")).toBe("PATTERN_MISMATCH");
});

test.each([
  "(?:[^<>]| )+",
  "[ -~]+",
  "[[:alpha:][:space:]]+",
  "[[:alpha:][:blank:]]+",
  "/^(?! )[[a-z][ ]]+$/iv",
  ...String.raw`\s \x20 \x{20} \u0020 \u{20} \040 \p{Zs} \pZ \p{White_Space}`
    .split(" ")
    .flatMap((space) => [`\\w+${space}\\w+`, `[\\w${space}]+`]),
])("%s names a space, so it admits one", (source) => {
  expect(getReason({ pattern: source }, "Ann Lee")).toBeNull();
});

test("a space among the ignored characters does not change the skeleton version", () => {
  const getVersion = (ignoredCharacters) =>
    createPolicy({ ignoredCharacters }).skeletonRule.version;
  expect(getVersion(". _")).toBe(getVersion("._"));
});

describeEachDatabase("a registered name with a space", (createDatabase) => {
  test.each([
    [{ alphabet: "unicode" }, [null, "TAKEN", "TAKEN", "LOOKALIKE"]],
    [{ alphabet: "unicode", ignoredCharacters: "_ " }, [null, "TAKEN", "TAKEN", "LOOKALIKE"]],
  ])("blocks its other spellings under %j", async (options, expected) => {
    const dibs = await openDibs(await createDatabase(), { pattern, ...options });
    expect((await dibs.registerUser({ username: "Ann Lee" })).user.username).toBe("Ann Lee");
    const names = ["ann_lee", "ann lee", "Ann\u3000Lee", "Ann 1ee"];
    expect(await Promise.all(names.map((name) => getRefusalCode(dibs, name)))).toEqual(expected);
  });
});
