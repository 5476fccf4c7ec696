import { expect, jest, test } from "@jest/globals";
import { SetupError } from "../../src/errors.ts";
import { NameTable } from "../../src/policy/nameTable.ts";
import { compilePolicy, createPolicy } from "../../src/policy/policy.ts";
import { staffWords } from "../../src/policy/builtInReserved.ts";
import { registerCleanup } from "../harness/cleanup.ts";

const getRefusalCode = (name, options = {}) =>
  createPolicy(options).validateUsername(name).refusal?.code ?? null;

test("a policy that inherits an allowlist does not index the built-in names again", () => {
  const inherited = createPolicy({ reserved: ["!login"] });
  inherited.validateUsername("marigold");
  const addEntry = jest.spyOn(NameTable.prototype, "add");
  registerCleanup(() => addEntry.mockRestore());
  compilePolicy({ ...inherited, minLength: 4 }).validateUsername("marigold");
  expect(addEntry).not.toHaveBeenCalled();
});

test("every staff word is reserved with any separator at any index", () => {
  const policy = createPolicy();
  const variants = [...staffWords].flatMap((word) => {
    const letters = word.replaceAll("-", "").split("");
    return [".", "_", "-"].flatMap((separator) => [
      letters.join(separator),
      ...letters.slice(1).map((_, index) => letters.toSpliced(index + 1, 0, separator).join("")),
    ]);
  });
  const accepted = variants.filter(
    (name) => policy.validateUsername(name).refusal?.code !== "RESERVED",
  );
  expect(accepted).toEqual([]);
});

test.each(["r.0.0.t", "adm_1n", "n0_reply", "1.nfo"])("the look-alike %s is reserved", (name) => {
  expect(getRefusalCode(name, { lookalikes: "refuse" })).toBe("RESERVED");
});

test.each(["acmecorp", "acme_corp", "a.c.m.e.corp"])("the entry acme-corp reserves %s", (name) => {
  expect(getRefusalCode(name, { reserved: ["acme-corp"] })).toBe("RESERVED");
});

test.each(["log.in", "admin.ann", "al.l"])("%s is accepted", (name) => {
  expect(getRefusalCode(name)).toBeNull();
});

test("allowlisting a staff word allows its separator variants", () => {
  expect(getRefusalCode("te.am", { reserved: ["!team"] })).toBeNull();
});

test.each(["all", "here", "channel", "everyone"])("the mention keyword %s is reserved", (name) => {
  expect(getRefusalCode(name)).toBe("RESERVED");
});

test.each(["Ali", "ALI", "A.li"])("%s is not a look-alike of the mention keyword all", (name) => {
  expect(getRefusalCode(name, { lookalikes: "refuse" })).toBeNull();
});

test.each(
  `info marketing sales support abuse noc security postmaster hostmaster usenet news webmaster www
  uucp ftp`.split(/\s+/),
)("the RFC 2142 mailbox %s is reserved", (name) => {
  expect(getRefusalCode(name)).toBe("RESERVED");
});

test.each(["acme # the company", "acme#company"])("# starts a comment in %j", (line) => {
  expect(getRefusalCode("acme", { reserved: ["# our brands", line] })).toBe("RESERVED");
});

test.each([
  "^staff",
  "@brand",
  "foo, bar",
  "Acme Corp",
  '"quoted"',
  "mod?",
  ".*acme",
  "p\u0435ter",
  "!",
  "!two words",
])("the unmatchable entry %j is an error with its line number", (line) => {
  const createInvalidPolicy = () => createPolicy({ reserved: ["# comment", "", "acme", line] });
  expect(createInvalidPolicy).toThrow(SetupError);
  expect(createInvalidPolicy).toThrow(`can match line 4 (${JSON.stringify(line)}).`);
});

test.each(["admin.*", "*support*", "*", "*_1", "1*", "x", "Ärzte", "*علي*", "!*.zip"])(
  "the entry %j is valid under any settings",
  (line) => {
    expect(() => createPolicy({ reserved: [line] })).not.toThrow();
  },
);

test.each(["404", ".htaccess", "acme--*", "__proto__"])(
  "the entry %j is accepted, and reserved in a policy whose pattern admits it",
  (line) => {
    const policy = compilePolicy({ ...createPolicy({ reserved: [line] }), pattern: ".+" });
    expect(policy.validateUsername(line).refusal?.code).toBe("RESERVED");
  },
);

test("the error lists ten invalid lines and counts the rest", () => {
  const reserved = Array.from({ length: 25 }, () => "a b");
  expect(() => createPolicy({ reserved })).toThrow('line 10 ("a b") and 15 more.');
});

test.each(["brand2999x", "brand_2999.x", "BRAND0X"])("a long list reserves %s", (name) => {
  const reserved = Array.from({ length: 3_000 }, (_, index) => `brand${index}x`);
  expect(getRefusalCode(name, { reserved })).toBe("RESERVED");
});

test("with a pattern, repeated and outer separators do not evade a staff word", () => {
  expect(getRefusalCode("__ad..min_", { pattern: ".+" })).toBe("RESERVED");
});

test.each([
  ["acme-corp", "RESERVED"],
  ["ACME-Corp", "RESERVED"],
  ["acmecorp", undefined],
  ["acme.corp", undefined],
])("under the exact entry =acme-corp, the refusal of %s is %s", (username, code) => {
  const policy = createPolicy({ reserved: ["=acme-corp"] });
  expect(policy.validateUsername(username).refusal?.code).toBe(code);
});
