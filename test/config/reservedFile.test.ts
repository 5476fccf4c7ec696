import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "@jest/globals";
import { policyOptions } from "../../src/config/options.ts";
import { parseOptions } from "../../src/config/parseOptions.ts";
import { createPolicy } from "../../src/policy/policy.ts";
import { createTempDirectory } from "../harness/cleanup.ts";

/** Returns which of `names` are reserved under the file `text`. */
function listReservedNames(text, pattern, names = ["acme", "globex", "initech", "marigold"]) {
  const baseDirectory = createTempDirectory();
  writeFileSync(join(baseDirectory, "reserved"), text);
  const source = { label: "DIBS_RESERVED_FILE", text: "reserved", baseDirectory };
  const policy = createPolicy(parseOptions(policyOptions, { pattern }, { reserved: source }));
  return names.filter((name) => policy.validateUsername(name).refusal?.code === "RESERVED");
}

const entries = ["acme", "globex", "init*"];

describe.each([undefined, "[a-z0-9_]+", ".+"])("with the pattern %s", (pattern) => {
  test.each([
    ["lines", "# brands, and others\nacme # the company\r\n\rglobex\ninit*\n"],
    ["a JSON array after a comment", `# brands\r\n${JSON.stringify(entries)}`],
    ["a JSON array", JSON.stringify(entries)],
    ["indented JSON with a number", `\ufeff${JSON.stringify([404, ...entries], null, 2)}\n`],
    ["one line with commas", "acme,globex,init*"],
    ["one line with commas and spaces", "# brands\nacme, globex, init*,\n"],
    ["one line with semicolons", "acme;globex;init*\r\n"],
    ["one line with tabs", "acme\tglobex\tinit*\n"],
    ["one line of quoted values", `"acme", 'globex', "init*"`],
    ["a quoted column", '"# brands"\n"acme"\n"globex"\n"init*"\n'],
    ["a column beside empty ones", ",acme,\n,,\n,globex,\n,init*,\n"],
    ["lines with names that are invalid anyway", "404\n.htaccess\n__\nxn--*\nacme\nglobex\ninit*"],
  ])("a file of %s reserves its names", (_, text) => {
    expect(listReservedNames(text, pattern)).toEqual(["acme", "globex", "initech"]);
  });

  test.each([
    ["a table", "\nacme,company\nglobex,rival\n", 'line 2 has several values, ["acme","company"]'],
    ["a JSON object", '{"reserved": ["acme"]}', "not an array of strings"],
    ["JSON records", '[{"name": "acme"}]', "not an array of strings"],
    ["an array without quotes", "[acme, globex]", "not valid JSON"],
    ["truncated JSON", '["acme", "glo', "JSON"],
    ["a list with a bare wildcard", "acme,*", "line 1 has a * that would reserve every name"],
    ["a quoted list among lines", '"acme","globex"\ninitech', "line 1 has several values"],
    ["typographic quotes", "“acme”\n", 'line 1 ("“acme”")'],
  ])("%s is an error that names the cause", (_, text, cause) => {
    expect(() => listReservedNames(text, pattern)).toThrow(cause);
  });
});

test("without a pattern, a regular expression is an error", () => {
  expect(() => listReservedNames("acme\n.*globex.*\n")).toThrow('line 2 (".*globex.*")');
});

test.each(["ann@acme.com", "c++", "o'brien", "~root", "$web", ".*rc", "^acme", "acme|globex"])(
  "the entry %j loads under any pattern",
  (line) => {
    expect(() => listReservedNames(line)).toThrow(`line 1 (${JSON.stringify(line)})`);
    expect(listReservedNames(`${line}\nglobex`, "[a-z.]+")).toEqual(["globex"]);
    expect(listReservedNames(line, ".+", [line])).toEqual([line]);
  },
);

test.each([
  "acme globex initech",
  "acme // ours",
  "acme: true",
  "- acme",
  'export default ["acme",',
  '"acme" "globex"',
  "acme, globex\ninitech",
  "acme, globex initech",
])("the unquoted space in %j is an error that asks for quotes", (text) => {
  expect(() => listReservedNames(text, "[a-z ]+")).toThrow(/line 1 .* needs quotes or JSON/);
});

test.each([
  ['"Lee, Ann"\nglobex', "Lee, Ann"],
  ["globex, 'Ann Lee' # a person", "Ann Lee"],
  ['["Ann Lee"]', "Ann Lee"],
  ["= ann-lee", "ann-lee"],
  ["[bot]*\nglobex", "[bot]ann"],
  ["[1337]*\nglobex", "[1337]ann"],
  ["[1337]", "[1337]"],
  ["{_}*", "{_}ann"],
  ["[bot]*,globex", "[bot]ann"],
  ["acme,b\nglobex", "acme,b"],
  ["*,\nglobex", "ann,"],
  ["*;*", "ann;lee"],
  ['["acme#1"]', "acme#1"],
  ['"acme#1" # the first', "acme#1"],
  ["o'brien # Ann's", "o'brien"],
])("under a pattern that admits it, the file %j reserves only %j", (text, name) => {
  expect(listReservedNames(text, "(?:.| )+", [name, "acme", "marigold"])).toEqual([name]);
});

test.each(["*,", "*;*", '["acme#1"]'])("without a pattern, the file %j is an error", (text) => {
  expect(() => listReservedNames(text)).toThrow("no valid username can match line 1");
});
