import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import {
  normalizeUsername,
  mapUsername,
  normalizeSpelling,
} from "../../src/policy/normalization.ts";
import { assertTextProperty } from "./texts.ts";

test.each([
  [" Ann.Lee\t", "ann.lee"],
  ["ＫＥＮＪＩ＿１", "kenji_1"],
  ["ｶﾞｸ", "ガク"],
  ["BJO\u0308RN", "bj\u00f6rn"],
  ["\u1100\u1161", "가"],
  ["ΟΔΥΣΣΕΥΣ", "οδυσσευσ"],
  ["Straße", "strasse"],
  ["İ", "i"],
  ["Yıldız", "yildiz"],
  ["น้ำ", "น้\u0e4dา"],
  ["فاطمه\u200cزهرا", "فاطمهزهرا"],
  ["\u200d", "\u200d"],
  ["a\ud800", "a\ufffd"],
  ["", ""],
])("the key of %j is %j", (username, key) => {
  expect(normalizeUsername(username)).toBe(key);
});

test("an ASCII name's key equals SQL's lower(trim(name))", async () => {
  const matchesSqlKey = (name) =>
    normalizeUsername(name) === name.replace(/^ +| +$/g, "").toLowerCase();
  await fc.assert(fc.property(fc.string(), matchesSqlKey), { seed: 1, numRuns: 1000 });
});

test("the fast paths of normalizeSpelling equal the RFC 8265 mapping", async () => {
  await assertTextProperty(
    (text) =>
      normalizeSpelling(text) ===
      mapUsername(text.trim().toWellFormed().replaceAll("ำ", "\u0e4dา")),
  );
});

test("normalizeUsername is idempotent", async () => {
  await assertTextProperty(
    (text) => normalizeUsername(normalizeUsername(text)) === normalizeUsername(text),
  );
});

function hasCaseInvariantKey(text) {
  const key = normalizeUsername(text);
  const variants = [text.toUpperCase(), text.toLowerCase(), key];
  return variants.every((variant) => variant === text || normalizeUsername(variant) === key);
}

test("every code point has the key of its upper case and of its lower case", () => {
  const { fromCodePoint } = String;
  const mismatches = [];
  for (let codePoint = 0; codePoint <= 0x10ffff; codePoint++) {
    const character = fromCodePoint(codePoint);
    if (character.toUpperCase() === character && character.toLowerCase() === character) continue;
    const contexts = [character, `a${character}`, `${character}a`, `a${character}.a`];
    mismatches.push(...contexts.filter((text) => !hasCaseInvariantKey(text)));
  }
  expect(mismatches).toEqual([]);
});

test("a string has the key of its upper case and of its lower case", async () => {
  // Upper-casing turns the mark U+0345 into a letter, so the marks must be in canonical order.
  await assertTextProperty((text) => hasCaseInvariantKey(text.normalize("NFD")));
});

test.each(["ibrahim", "Işıl", "İLKNUR", "yıldız"])(
  "%s keeps its key under Turkish casing",
  (name) => {
    expect(normalizeUsername(name.toLocaleUpperCase("tr"))).toBe(normalizeUsername(name));
    expect(normalizeUsername(name.toLocaleLowerCase("tr"))).toBe(normalizeUsername(name));
  },
);

test("every character has one key, composed or not", () => {
  const characters = Array.from({ length: 0x20000 }, (_, code) => String.fromCodePoint(code));
  expect(
    characters.filter(
      (character) => normalizeUsername(character) !== normalizeUsername(character.normalize("NFD")),
    ),
  ).toEqual([]);
});
