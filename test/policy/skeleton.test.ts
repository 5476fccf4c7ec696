import { expect, test } from "@jest/globals";
import { computeSkeleton } from "../../src/policy/skeleton.ts";
import { assertTextProperty } from "./texts.ts";

test.each([
  ["Iemon77", "lemon77"],
  ["Iemon", "Lemon"],
  ["1emon", "LEMON"],
  ["b0b", "Bob"],
  ["rnary", "Mary"],
  ["\u0441\u043e\u0440\u0435", "cope"],
  ["\u0422\u041e\u041c", "tom"],
  ["\u039a\u0391\u03a4\u0395", "Kate"],
  ["İlknur", "ilknur"],
  ["i\u0307lknur", "ılknur"],
  ["ｌｅｍｏｎ", " le\u200bmon "],
  ["аррӏе", "apple"],
  ["аррӀе", "apple"],
  ["þaul", "paul"],
  ["カロ", "力口"],
])("%j is confusable with %j", (first, second) => {
  expect(computeSkeleton(first)).toBe(computeSkeleton(second));
});

test.each([
  ["Alia", "Aila"],
  ["mali", "mail"],
  ["rene", "rené"],
  ["ann.lee", "ann_lee"],
  ["ann1", "ann7"],
  ["иван", "иона"],
])("%j and %j have different skeletons", (first, second) => {
  expect(computeSkeleton(first)).not.toBe(computeSkeleton(second));
});

test("a skeleton is the same composed, decomposed or behind an invisible character", async () => {
  await assertTextProperty((text) => {
    const name = `a${text}`;
    const forms = [name.normalize("NFC"), name.normalize("NFD"), `\u200b${name}`];
    return forms.every((form) => computeSkeleton(form) === computeSkeleton(name));
  });
});

test("non-empty text has a non-empty, well-formed skeleton", async () => {
  await assertTextProperty(
    (text) => text === "" || (computeSkeleton(text) !== "" && computeSkeleton(text).isWellFormed()),
  );
});

test("the skeleton of long input fits in a PostgreSQL index entry", () => {
  for (const character of ["\ufdfa", "뷁", "𠮷", "\u200b", " "]) {
    expect(Buffer.byteLength(computeSkeleton(character.repeat(100_000)))).toBeLessThan(2400);
  }
});
