import { resolve } from "node:path";
import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { allOptions } from "../../src/config/options.ts";
import { parseOptions } from "../../src/config/parseOptions.ts";
import { SetupError } from "../../src/errors.ts";
import { maxUsernameCodeUnits } from "../../src/policy/normalization.ts";

const parseValue = (name, value) => parseOptions(allOptions, { [name]: value })[name];

function parseText(name, text) {
  const source = { label: "LABEL", text, baseDirectory: "/base" };
  return parseOptions(allOptions, {}, { [name]: source })[name];
}

test("an unset option has its documented default", () => {
  expect(parseOptions(allOptions, {})).toMatchObject({
    dataDir: "./data",
    alphabet: "ascii",
    lookalikes: "allow",
    minLength: 3,
    maxLength: 30,
    reserved: [],
    filter: true,
    maxStalenessMs: 0,
    reconcileSeconds: 3600,
    requireAttached: false,
    cooldownSeconds: 0,
    host: "127.0.0.1",
    port: 4000,
    keepAliveSeconds: 620,
    rateLimit: 600,
    trustProxy: [],
  });
});

test("the unicode alphabet changes the defaults of lookalikes and minLength", () => {
  expect(parseOptions(allOptions, { alphabet: "unicode" })).toMatchObject({
    lookalikes: "refuse",
    minLength: 2,
  });
});

test("null counts as unset", () => {
  expect(parseValue("reconcileSeconds", null)).toBe(3600);
});

test.each([
  ["maxStalenessMs", 0, Number.MAX_SAFE_INTEGER],
  ["reconcileSeconds", 0.001, 2_000_000],
  ["cooldownSeconds", 0, 1e10],
  ["maxLength", 3, maxUsernameCodeUnits],
  ["port", 0, 65_535],
])("%s accepts %d to %d, as a value and as text", (name, min, max) => {
  for (const parse of [parseValue, (_, value) => parseText(name, String(value))]) {
    expect(parse(name, min)).toBe(min);
    expect(parse(name, max)).toBe(max);
    expect(() => parse(name, min - 1)).toThrow(SetupError);
    expect(() => parse(name, max + 1)).toThrow(SetupError);
  }
});

test.each([
  ["filter", "OFF", false],
  ["requireAttached", "true", true],
  ["cooldownSeconds", "1.5", 1.5],
  ["dataDir", "a/b", resolve("/base/a/b")],
  ["databaseUrl", "file:a.db", `file:${resolve("/base/a.db")}`],
  ["databaseUrl", "file:///a.db", "file:///a.db"],
  ["trustProxy", "loopback, 10.0.0.0/8", ["loopback", "10.0.0.0/8"]],
  ["corsOrigins", "HTTPS://Example.com/,*", ["https://example.com", "*"]],
])("%s converts the text %j", (name, text, expected) => {
  expect(parseText(name, text)).toEqual(expected);
});

test.each(["1.5", "1e3", "0x50", "80a", "-1"])("port rejects the text %j", (text) => {
  expect(() => parseText("port", text)).toThrow(
    `LABEL must be an integer from 0 to 65535. Received "${text}".`,
  );
});

test.each([
  ["cooldownSeconds", NaN, "a number from 0 to 10000000000. Received NaN."],
  ["cooldownSeconds", "60", 'a number from 0 to 10000000000. Received "60".'],
  ["filter", "off", 'true or false. Received "off".'],
  ["reserved", ["a", 1], "an array of strings. Received [ 'a', 1 ]."],
  ["dataDir", 7, "a string. Received 7."],
])("an invalid %s of %p is reported with its name and value", (name, value, message) => {
  expect(() => parseValue(name, value)).toThrow(new SetupError(`${name} must be ${message}`));
});

test("conflicting lengths are reported under the name that the user spelled", () => {
  expect(() => parseText("minLength", "40")).toThrow("LABEL (40) must not exceed maxLength (30).");
});

test.each(["apiKey", "metricsKey", "databaseUrl"])("an error never quotes %s", async (name) => {
  const property = fc.property(fc.string(), (suffix) => {
    for (const parse of [parseValue, parseText]) {
      const parseInvalid = () => parse(name, `sesame ${suffix}`);
      expect(parseInvalid).toThrow(SetupError);
      expect(parseInvalid).not.toThrow("sesame");
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 20 });
});
