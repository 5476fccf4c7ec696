import { expect, test } from "@jest/globals";
import { containsProfanity } from "../../src/policy/profanity.ts";
import { describeWithData, readNameRows, readPersonalNames } from "./publicData.ts";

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
    "a split compound": "dick.head dumb_a55 a55_hole d.u.m.b.a.s.s sHiThEaD mother.fu.cker",
    "inside a longer token": "heilhitler ann.heilhitler88",
    "split by letter case":
      "theniGGer mynigGer dumbfaGGot gofUcKyourself myfuCk shiThead a.shiThead",
    "inflected and split": "wan.ker bit.ches sl.uts shi.tty",
    "part of a compound": "dickhead Big_Dick asshat dumbass bigtits xxfuckxx",
  }).flatMap(([form, names]) => names.split(" ").map((name) => [form, name])),
)("an obscenity is detected when it is %s: %s", (_form, name) => {
  expect(containsProfanity(name)).toBe(true);
});

test.each(
  `Scunthorpe Penistone Essex Sussex Middlesex Clitheroe Cockburn Chorlton-cum-Hardy Uranus Dickson
  Dick dick.smith Moby_Dick Anusha Hancock Cassandra Nazir Yamashita therapist assess analyst classic cl4ss1c assassin cocktail
  grapes document title snigger shiitake magna_cum_laude ann455 ann.lee Shi.Ting shi.ting5 Wan_King GalaxyA55
  Whitler anahitleroy Whitecock white.dick heil.dick Harshitler ajithitler Anuraghead 李明`.split(
    /\s+/,
  ),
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

  test("a pair in either order is profane only if it spells a listed word", () => {
    const [forenames, surnames] = ["forenames", "surnames"].map((kind) => [
      ...new Set(readNameRows(kind).flatMap((row) => row["Romanized Name"] || [])),
    ]);
    expect(forenames.length * surnames.length).toBeGreaterThan(2_500_000);
    const profanePairs = forenames.flatMap((forename) =>
      surnames
        .flatMap((surname) => [`${forename} ${surname}`, `${surname} ${forename}`])
        .filter(containsProfanity),
    );
    expect(profanePairs).toEqual(["Pae Do-yun"]);
  });
});
