import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "@jest/globals";
import { validatePattern } from "../../src/config/pattern.ts";
import { policyLimits } from "../../src/registry/policyService.ts";
import { openStore } from "../../src/storage/open.ts";
import { createTempDirectory } from "../harness/cleanup.ts";
import { describeEachDatabase } from "../harness/databases.ts";

const mebibyte = 2 ** 20;
/** The heap that Node allows itself in a container of 1 GiB. */
const containerHeapOptions = ["--max-old-space-size=512", "--max-semi-space-size=8"];

/** Takes two bytes in a string, three in UTF-8, and seven code units in a skeleton. */
const letter = "쀓";
const createEntries = (count, createEntry) =>
  Array.from({ length: count }, (_, index) => createEntry(index)).join("\n");
/** Visits a new state of the automaton with nearly every letter. */
const manyStatesName = Array.from({ length: 28 }, (_, index) => ((index * 37) % 512).toString(2))
  .join("")
  .replaceAll("0", "a")
  .replaceAll("1", "b");

/** Together they reach every limit. The index of a tenant is appended to `prefix` and `pattern`. */
const groups = [
  {
    name: "the longest lists",
    prefix: "list",
    count: 2,
    reserved: createEntries(250_000, (index) => String(index).padEnd(18, letter)),
    username: "249999".padEnd(18, letter),
    code: "RESERVED",
  },
  {
    name: "the largest wildcard entries",
    prefix: "wildcard",
    count: 40,
    reserved: createEntries(1_000, (index) => String(index).padEnd(255, `*${letter}`)),
    username: "999".padEnd(129, letter),
    code: "RESERVED",
  },
  {
    name: "short lists that are all in use",
    prefix: "short",
    count: 210,
    reserved: createEntries(1_000, (index) => `${letter}${index.toString(36)}`),
    username: `${letter}a`,
    code: "RESERVED",
  },
  {
    name: "the largest automata",
    prefix: "pattern",
    count: 400,
    pattern: String.raw`\p{L}*a\p{L}{8}_`,
    username: manyStatesName,
    code: "INVALID",
  },
  {
    name: "the largest programs",
    prefix: "program",
    count: 100,
    pattern: String.raw`(^\p{L}{1,250}$)|_`,
    username: "ann1",
    code: "INVALID",
  },
  {
    name: "a pattern and a wildcard entry for each tenant",
    prefix: letter.repeat(60),
    count: 249_248,
    checkedCount: 30_000,
    pattern: `[a-z]+|${letter}`,
    patternMessage: letter.repeat(33),
    reserved: "acme*",
    username: "acmeteam",
    code: "RESERVED",
  },
];

async function storePolicies(database) {
  await (await openStore({ databaseUrl: database.url })).close();
  const quote = (text) => (text === undefined ? "NULL" : `'${text}'`);
  for (const { prefix, count, pattern, patternMessage, reserved = "" } of groups) {
    if (pattern) validatePattern(pattern + count);
    await database.sql(`INSERT INTO policies (namespace, version, pattern, pattern_message, reserved)
      WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${count})
      SELECT '${prefix}' || n, 1, ${quote(pattern)} || n, ${quote(patternMessage)}, '${reserved}'
      FROM numbers`);
  }
  await database.sql("UPDATE settings SET value = '1' WHERE name = 'policyVersion'");
}

async function getLimitFractions(database) {
  const [totals] = await database.sql(`SELECT count(*) AS policy_count,
    sum(length(namespace || coalesce(pattern, '') || coalesce(pattern_message, '') || reserved)) AS length
    FROM policies`);
  const entryCounts = groups.map(
    ({ count, reserved }) => count * (reserved?.split("\n").length ?? 0),
  );
  return [
    totals.policy_count / policyLimits.policies,
    totals.length / policyLimits.totalLength,
    entryCounts.reduce((sum, count) => sum + count) / policyLimits.totalEntries,
  ];
}

describeEachDatabase("policies at every limit", (createDatabase) => {
  test("fit in 1 GiB", async () => {
    const database = await createDatabase();
    await storePolicies(database);
    expect(await getLimitFractions(database)).toEqual(Array(3).fill(expect.closeTo(1, 2)));

    const checks = groups.map(({ name, prefix, count, checkedCount = count, username }) => ({
      name,
      prefix,
      checkedCount,
      username,
    }));
    const { stdout } = await promisify(execFile)(process.execPath, [
      ...containerHeapOptions,
      "--expose-gc",
      join(import.meta.dirname, "memoryWorkload.ts"),
      database.url,
      createTempDirectory(),
      JSON.stringify(checks),
    ]);
    const { codes, entryCount, peakBytes, retainedBytes } = JSON.parse(stdout);
    expect(codes).toEqual(Object.fromEntries(groups.map(({ name, code }) => [name, [code]])));
    expect(entryCount).toBe(policyLimits.entriesPerPolicy);
    // The rest is for requests and the filter.
    expect(retainedBytes / mebibyte).toBeLessThan(384);
    expect(peakBytes / mebibyte).toBeLessThan(1024);
  }, 300_000);
});
