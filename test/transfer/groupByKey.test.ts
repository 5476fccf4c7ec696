import { Readable } from "node:stream";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { groupByKey } from "../../src/transfer/groupByKey.ts";

const rowCount = 300_000;

/** Scattered names, each repeated in upper case 100,000 lines later. */
function createRow(line) {
  const name = `n${((line % 100_000) * 7919) % 100_003}`;
  const username = line < 100_000 ? name : name.toUpperCase();
  return { line, username, id: null, externalId: null };
}

function groupRows(rows) {
  const batches = Array.from({ length: rows.length / 5_000 }, (_, index) =>
    rows.slice(index * 5_000, (index + 1) * 5_000),
  );
  return Array.fromAsync(groupByKey(Readable.from(batches)));
}

describe("a long list", () => {
  const rows = Array.from({ length: rowCount }, (_, line) => createRow(line));
  let batches;
  let lines;
  beforeAll(async () => {
    batches = await groupRows(rows.with(70_000, { line: 70_000, reason: "invalid" }));
    lines = batches.flat().map((row) => row.line);
  });

  test("yields every row exactly once", () => {
    expect(lines).toHaveLength(rowCount);
    expect(new Set(lines).size).toBe(rowCount);
  });

  test("keeps the first 50,000 rows in input order", () => {
    expect(lines.slice(0, 50_000).findIndex((line, index) => line !== index)).toBe(-1);
  });

  test("has at most 5,000 rows in a batch", () => {
    expect(Math.max(...batches.map((batch) => batch.length))).toBe(5_000);
  });

  test("keeps rows with the same key in input order", () => {
    const outputIndexes = [];
    lines.forEach((line, index) => (outputIndexes[line] = index));
    expect(outputIndexes.findIndex((index, line) => index < outputIndexes[line - 100_000])).toBe(
      -1,
    );
  });

  test("has a narrow key range in a later batch", () => {
    const keys = batches[20].map((row) => row.username.toLowerCase()).sort();
    const rowsInRange = rows
      .slice(0, 100_000)
      .filter((row) => row.username >= keys[0] && row.username <= keys.at(-1));
    expect(rowsInRange.length).toBeLessThan(100_000 / 20);
  });
});

test("a row with an id keeps its index", async () => {
  const rows = Array.from({ length: 100_000 }, (_, line) => createRow(line));
  rows[80_000].externalId = "a";
  const lines = (await groupRows(rows)).flat().map((row) => row.line);
  expect(lines.indexOf(80_000)).toBe(80_000);
  expect(lines.slice(0, 80_000).every((line) => line < 80_000)).toBe(true);
});
