import { expect, test } from "@jest/globals";
import { describeWithData, readData } from "./publicData.ts";
import { enforceUsernameCaseMapped } from "./texts.ts";

test.each([
  ["Juliet@Example.com", "juliet@example.com"],
  ["ＡＢ", "ab"],
  ["col·lega", "col·lega"],
  ["co·lega", null],
  ["क्\u200dष", "क्\u200dष"],
  ["क\u200dष", null],
  ["می\u200cخ", "می\u200cخ"],
  ["ا\u200cخ", null],
  ["カ・ナ", "カ・ナ"],
  ["a・b", null],
  ["علي١", "علي١"],
  ["علي١1", null],
  ["علي۱١", null],
  ["1علي", null],
  ["aعلي", null],
  ["two words", null],
  ["ﬁsh", null],
  ["\u1100", null],
  ["", null],
])("UsernameCaseMapped maps %j to %j", (input, output) => {
  expect(enforceUsernameCaseMapped(input)).toBe(output);
});

describeWithData("the conformance vectors of precis_i18n", () => {
  test("all 325 for UsernameCaseMapped pass", () => {
    const all = JSON.parse(readData("precis/golden.json"));
    const vectors = all.filter(({ profile }) => profile === "UsernameCaseMapped");
    expect(vectors).toHaveLength(325);
    expect(
      vectors.filter(({ input, output }) => enforceUsernameCaseMapped(input) !== output),
    ).toEqual([]);
  });
});
