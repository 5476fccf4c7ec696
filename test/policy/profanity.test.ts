import { expect, test } from "@jest/globals";
import { containsProfanity } from "../../src/policy/profanity.ts";
import { describeWithData, readPersonalNames } from "./publicData.ts";

// The examples are model-labelled.
test.each(
  Object.entries({
    "a whole name": "shit Bitch wankers dick",
    "a token": "ann_shit ShitAnn shit99 99shit",
    "split by separators": "s.h.i.t ana_l pen-is f_u_c_k",
    "spelled with digits": "sh1t a55 5lut ana1 b1tch p0rn",
    "spelled with repeated or accented letters": "shiiiit fuuuck shït ｓｈｉｔ",
    "spelled with symbols": "a$$ sh!t b!tch",
    "a hate term": "na.zi hit.ler k.k.k",
    "part of a compound": "dickhead Big_Dick asshat dumbass bigtits xxfuckxx",
  }).flatMap(([form, names]) => names.split(" ").map((name) => [form, name])),
)("an obscenity is detected when it is %s: %s", (_form, name) => {
  expect(containsProfanity(name)).toBe(true);
});

test.each(
  `Scunthorpe Penistone Essex Sussex Middlesex Clitheroe Cockburn Chorlton-cum-Hardy Uranus Dickson
  Dick dick.smith Moby_Dick Anusha Hancock Cassandra Nazir Yamashita therapist assess analyst classic cl4ss1c assassin cocktail
  grapes document title snigger shiitake magna_cum_laude ann455 ann.lee 李明`.split(/\s+/),
)("%s is not profane", (name) => {
  expect(containsProfanity(name)).toBe(false);
});

test("an allowed phrase does not hide another obscenity", () => {
  expect(containsProfanity("cum_laude_shit")).toBe(true);
});

describeWithData("common forenames and surnames", () => {
  test("none is profane", () => {
    const names = ["Romanized Name", "Localized Name"].flatMap(readPersonalNames);
    expect(names.length).toBeGreaterThan(9000);
    expect(names.filter(containsProfanity)).toEqual([]);
  });
});
