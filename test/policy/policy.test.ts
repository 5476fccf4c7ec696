import { describe, expect, test } from "@jest/globals";
import { SetupError } from "../../src/errors.ts";
import { normalizeUsername, normalizeSpelling } from "../../src/policy/normalization.ts";
import { createPolicy } from "../../src/policy/policy.ts";
import { computeSkeleton } from "../../src/policy/skeleton.ts";
import { nameCases } from "./cases.ts";
import { describeWithData, readPersonalNames } from "./publicData.ts";
import { assertTextProperty, enforceUsernameCaseMapped } from "./texts.ts";

const ascii = createPolicy({});
const unicode = createPolicy({ alphabet: "unicode" });
const getRefusalCode = (policy, name) => policy.validateUsername(name).refusal?.code ?? null;

test.each(nameCases)("$why", ({ options = {}, existing = [], username, expect: expected }) => {
  const policy = createPolicy(options);
  const { key, skeleton, refusal } = policy.validateUsername(username);
  const others = existing.map((name) => policy.validateUsername(name));
  const taken = others.some((other) => other.key === key) && "TAKEN";
  const lookalike = skeleton && others.some((other) => other.skeleton === skeleton) && "LOOKALIKE";
  expect(refusal?.code || taken || lookalike || null).toBe(expected);
});

test("the result has the trimmed username and its key", () => {
  expect(ascii.validateUsername(" Bob\n")).toEqual({
    username: "Bob",
    key: "bob",
    skeleton: null,
    refusal: null,
  });
});

test("the result has a skeleton when look-alikes are refused", () => {
  expect(unicode.validateUsername("Bob")).toEqual({
    username: "Bob",
    key: "bob",
    skeleton: computeSkeleton("Bob"),
    refusal: null,
  });
});

test("a refused name has no skeleton", () => {
  expect(unicode.validateUsername("admin").skeleton).toBeNull();
});

test("allowReserved accepts a reserved name", () => {
  expect(unicode.validateUsername("admin", true)).toMatchObject({
    skeleton: computeSkeleton("admin"),
    refusal: null,
  });
});

test("allowReserved does not accept an invalid name", () => {
  expect(ascii.validateUsername("ad min", true).refusal.code).toBe("INVALID");
});

test.each(
  [
    [ascii, "", "Use at least 3 characters."],
    [ascii, "a_", "Use at least 3 characters."],
    [ascii, "a".repeat(31), "Use at most 30 characters."],
    [ascii, "李", "Use only a to z, digits, dots, underscores and hyphens."],
    [ascii, "\u212aate", "Use only a to z, digits, dots, underscores and hyphens."],
    [ascii, "_ann", "Put each dot, underscore or hyphen between letters or digits."],
    [ascii, "ann.", "Put each dot, underscore or hyphen between letters or digits."],
    [ascii, "123", "A username cannot be only digits."],
    [ascii, "ROOT", "That username is reserved."],
    [unicode, "१२३", "A username cannot be only digits."],
    [unicode, "ann🙂", "Use only letters, digits, dots, underscores and hyphens."],
    [unicode, "annа", "Use letters from one alphabet only."],
    [unicode, "あ가", "Use letters from one alphabet only."],
    [unicode, "ⴰⴱᎠ", "Use letters from one alphabet only."],
    [unicode, "\u0301ann", "Put each accent on a letter, and only once."],
    [unicode, "rené\u0301", "Put each accent on a letter, and only once."],
    [unicode, "ax\u0300\u0301\u0302\u0303\u0304", "Put each accent on a letter, and only once."],
    [unicode, "1علي", "Start with a letter, and use one kind of digits only."],
    [unicode, "علي١1", "Start with a letter, and use one kind of digits only."],
    [unicode, "श्री", "Use at least 2 characters."],
  ].map(([policy, name, message]) => ({ policy, name, message })),
)("$name is refused with: $message", ({ policy, name, message }) => {
  expect(policy.validateUsername(name).refusal?.message).toBe(message);
});

test.each(
  "1-2 Nguyễn ΟΔΥΣΣΕΥΣ علي_77 علي١٢ رضا۱۲ שָׂרָה प्रिया สมศักดิ์ 김민준 田中ユーキ yuki田中 佐々木 𠮷田 ⴰⵎⴰⵣⵉⵖ ᏣᎳᎩ Keʻala İlknur".split(
    " ",
  ),
)("%s is a name in the Unicode alphabet", (name) => {
  expect(getRefusalCode(unicode, name)).toBeNull();
});

test.each([
  ["Thai", "น้ำฝน"],
  ["Thai", "คำ"],
  ["Lao", "ຄຳແພງ"],
  ["Lao", "ໜູນາ"],
  ["Lao", "ສົມໝາຍ"],
  ["Armenian", "Արևիկ"],
  ["Armenian", "Գևորգ"],
  ["Persian", "فاطمه\u200cزهرا"],
  ["Persian", "علی\u200cرضا۱۲"],
  ["Sinhala", "ප්\u200dරියන්ත"],
  ["Sinhala", "සූර්\u200dය"],
  ["Hebrew", "ג׳ורג׳"],
  ["Hebrew", "כ״ץ"],
])("the %s name %s is accepted", (_language, name) => {
  expect(getRefusalCode(unicode, name)).toBeNull();
});

test.each(["an\u200cna", "an\u200dna", "\u200cعلی", "علی\u200c", "׳גור", "ann׳", "ſam", "ﬁsh"])(
  "%j is invalid although its key may be valid",
  (name) => {
    expect(getRefusalCode(unicode, name)).toBe("INVALID");
  },
);

test("ß counts as one character although its key has two", () => {
  expect(getRefusalCode(unicode, "ß".repeat(30))).toBeNull();
});

test("length is counted in grapheme clusters", () => {
  for (const character of ["𠮷", "e\u0301", "x\u0301", "कि", "क्ष", "\u1100\u1161"]) {
    expect(getRefusalCode(unicode, character)).toBe("TOO_SHORT");
    expect(getRefusalCode(unicode, character.repeat(2))).toBeNull();
    expect(getRefusalCode(unicode, character.repeat(30))).toBeNull();
    expect(getRefusalCode(unicode, character.repeat(31))).toBe("TOO_LONG");
  }
});

test("no setting accepts more than 255 code units", () => {
  const policy = createPolicy({ alphabet: "unicode", maxLength: 255 });
  expect(getRefusalCode(policy, "a".repeat(255))).toBeNull();
  for (const name of [
    "a".repeat(256),
    "𠮷".repeat(128),
    "İ".repeat(128),
    "\u0301\u0323".repeat(1e6),
  ]) {
    expect(getRefusalCode(policy, name)).toBe("TOO_LONG");
  }
});

test("the ASCII alphabet accepts exactly the names that match its pattern", async () => {
  const rule = /^(?=.{3,30}$)(?!\d+$)[a-z\d]+([._-][a-z\d]+)*$/i;
  await assertTextProperty(
    (text) => (ascii.validateUsername(text, true).refusal === null) === rule.test(text.trim()),
  );
});

test("the Unicode alphabet accepts only visible names that RFC 8265 allows, within the length limits", async () => {
  const policy = createPolicy({ alphabet: "unicode", minLength: 2, maxLength: 3 });
  const segmenter = new Intl.Segmenter("und");
  const invisiblePattern = /[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/u;
  let accepted = 0;
  await assertTextProperty((text) => {
    const { key, refusal } = policy.validateUsername(text);
    if (key !== normalizeUsername(text)) return false;
    const spelling = normalizeSpelling(text);
    const { length } = [...segmenter.segment(spelling)];
    if (refusal?.code === "TOO_SHORT") return length < 2;
    if (refusal?.code === "TOO_LONG") return length > 3;
    if (refusal) return true;
    accepted++;
    return (
      enforceUsernameCaseMapped(spelling) === spelling &&
      !invisiblePattern.test(key) &&
      length >= 2 &&
      length <= 3
    );
  }, 30_000);
  expect(accepted).toBeGreaterThan(1500);
});

describe("reserved names", () => {
  const reserved = [
    "\ufeffAcme\r",
    "",
    "  ",
    "acme-*",
    "*BOT",
    "x*y*yz",
    "!Design",
    "! acme-fan",
    "!*.zip",
    "!me.png",
    "Ärzte",
  ];
  const policy = createPolicy({ alphabet: "unicode", reserved });

  test.each("ACME acme-1 robot bot xyyz x1y2yz ärzte admin a.b.PNG ａｄｍｉｎ".split(" "))(
    "%s is reserved",
    (name) => {
      expect(getRefusalCode(policy, name)).toBe("RESERVED");
    },
  );

  test.each("acme1 bots xyz design DESIGN acme-fan ann.zip me.png png ann.pngs".split(" "))(
    "%s is free",
    (name) => {
      expect(getRefusalCode(policy, name)).toBeNull();
    },
  );

  test.each([
    "adm1n",
    "ADMlN",
    "admln",
    "L0GIN",
    "LOGlN",
    "lnbox",
    "ma1l",
    "adrnin",
    "r00t",
    "1nfo",
    "Iogin",
    "acrne-1",
    "r0b0t",
    "ann.htrnl",
    "арр",
  ])("%s is reserved only where look-alikes are refused", (name) => {
    const lenient = createPolicy({ alphabet: "unicode", lookalikes: "allow", reserved });
    expect(getRefusalCode(policy, name)).toBe("RESERVED");
    expect(getRefusalCode(lenient, name)).toBeNull();
  });

  test.each(["mall", "MALL", "Mali", "flies", "CIA", "Aila"])(
    "the ordinary word %s is not a look-alike of a reserved name",
    (name) => {
      expect(
        getRefusalCode(createPolicy({ alphabet: "unicode", reserved: ["alia"] }), name),
      ).toBeNull();
    },
  );

  test("!* allows the built-in names and no others", () => {
    const customPolicy = createPolicy({ reserved: ["!*", "acme"] });
    expect(getRefusalCode(customPolicy, "admin")).toBeNull();
    expect(getRefusalCode(customPolicy, "ann.png")).toBeNull();
    expect(getRefusalCode(customPolicy, "acme")).toBe("RESERVED");
  });

  test("a pattern with many wildcards is matched without backtracking", () => {
    const wildcardPolicy = createPolicy({ maxLength: 255, reserved: [`${"*a".repeat(60)}*b*`] });
    expect(getRefusalCode(wildcardPolicy, "a".repeat(255))).toBeNull();
    expect(getRefusalCode(wildcardPolicy, `${"a".repeat(254)}b`)).toBe("RESERVED");
  });
});

test.each([
  [{ alphabet: "latin" }, 'alphabet must be ascii or unicode. Received "latin".'],
  [{ lookalikes: true }, "lookalikes must be allow or refuse. Received true."],
  [{ minLength: 0 }, "minLength must be an integer from 1 to 255. Received 0."],
  [{ minLength: 40 }, "minLength (40) must not exceed maxLength (30)."],
  [{ maxLength: 256 }, "maxLength must be an integer from 1 to 255. Received 256."],
  [{ reserved: "admin" }, 'reserved must be an array of strings. Received "admin".'],
])("the options %j are refused", (options, message) => {
  expect(() => createPolicy(options)).toThrow(new SetupError(message));
});

describeWithData("common forenames and surnames", () => {
  test("none is reserved", () => {
    const names = [...readPersonalNames("Romanized Name"), ...readPersonalNames("Localized Name")];
    expect(names.length).toBeGreaterThan(9000);
    expect(names.filter((name) => getRefusalCode(unicode, name) === "RESERVED")).toEqual([]);
  });

  test("those of one word are accepted in their own script", () => {
    const words = readPersonalNames("Localized Name").filter((name) =>
      /^[\p{L}\p{M}]+$/u.test(name),
    );
    expect(words.length).toBeGreaterThan(3000);
    // The data spells these three with a Cyrillic letter among Latin ones.
    const mixed = ["Batkha\u0430n", "Ba\u0430tar", "Sukhba\u0430tar"];
    expect(words.filter((name) => getRefusalCode(unicode, name) === "INVALID")).toEqual(mixed);
  });

  test("in ASCII only Ian and Lan are look-alikes, as Ian and lan must be", () => {
    const accepted = readPersonalNames("Romanized Name").filter(
      (name) => getRefusalCode(ascii, name) === null,
    );
    const groups = [...Map.groupBy(accepted, computeSkeleton).values()];
    const keys = groups.map((group) => [...new Set(group.map(normalizeUsername))]);
    expect(keys.filter(({ length }) => length > 1)).toEqual([["ian", "lan"]]);
  });
});
