import { gzipSync } from "node:zlib";
import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { userFields } from "../../src/transfer/userRecord.ts";
import { createRecordWriter } from "../../src/transfer/formats/writeRecords.ts";
import { readContent, summarizeRows } from "./readContent.ts";

const getUserFields = (rows) => rows.map(({ username, externalId }) => [username, externalId]);
const encodeUtf16 = (text) => Buffer.from(`\uFEFF${text}`, "utf16le");

describe("format variants parse to the same rows", () => {
  const clean = "username,externalId\nJosé,a-1\nbob,b-2\n";
  test.each([
    ["clean", clean],
    ["a byte-order mark", `\uFEFF${clean}`],
    ["UTF-16LE", encodeUtf16(clean)],
    ["UTF-16BE", encodeUtf16(clean).swap16()],
    ["gzip", gzipSync(clean)],
    [
      "a JSON array",
      '[\n{"username":"José",\n"externalId":"a-1"},{"username":"bob","externalId":"b-2"}]',
    ],
    ["quoted TSV cells", 'username\tbio\texternalId\n"José"\t"a\tb\nc"\ta-1\nbob\t"x""y"\t"b-2"\n'],
    ["CRLF", clean.replaceAll("\n", "\r\n")],
    ["CR", clean.replaceAll("\n", "\r")],
    ["no last line ending", clean.trim()],
    ["semicolons", clean.replaceAll(",", ";")],
    ["tabs", clean.replaceAll(",", "\t")],
    ["Excel's separator line", `sep=;\n${clean.replaceAll(",", ";")}`],
    ["a title", `Users, as of May\n\n${clean}`],
    ["blank rows", "\n,\nusername,externalId\n\nJosé,a-1\n , \nbob,b-2\n\n"],
    ["other spellings of the header", " UserName ,External ID\nJosé,a-1\nbob,b-2\n"],
    ["quotes and padding", '"username", "externalId"\n"José" , "a-1"\n bob , b-2 \n'],
    ["more columns", 'id,external_id,bio,username,\n7,a-1,"a,\nb",José,\n8,b-2,5" tall,bob,\n'],
    [
      "JSON Lines",
      '{"username":"José","externalId":"a-1"}\r\n\r\n{"USERNAME":"bob","external_id":"b-2","id":4}',
    ],
  ])("%s", async (_, content) => {
    for (const chunkBytes of [1, 65_536]) {
      expect(getUserFields(await readContent(content, { chunkBytes }))).toEqual([
        ["José", "a-1"],
        ["bob", "b-2"],
      ]);
    }
  });
});

describe("the header", () => {
  test.each([
    ["alice\nbob\n"],
    ["username\nalice\nbob\n"],
    ['"alice"\n"bob"\n'],
    ["alice;;\nbob;;\n"],
    [",alice\n,bob\n"],
  ])("is not needed in %j", async (content) => {
    expect((await readContent(content)).map((row) => row.username)).toEqual(["alice", "bob"]);
  });

  test("can be named, in any case", async () => {
    const rows = await readContent("username;Nick Name\nx;alice\n", { column: "NICK name" });
    expect(summarizeRows(rows)).toEqual([[2, "alice"]]);
  });

  test("is searched for in the top rows only", async () => {
    const names = "a b c d e f g h i j username k".split(" ");
    expect((await readContent(names.join("\n"))).map((row) => row.username)).toEqual(names);
  });

  test("below a title is reported", async () => {
    const messages = [];
    await readContent("Our users\nusername\nalice\n", {
      notify: (message) => messages.push(message),
    });
    expect(messages).toEqual(["The header is on line 2; the lines above it are skipped."]);
  });
});

test.each([
  ["Title\nid;login\n1;alice\n", 'No column is named "username". The columns are "id", "login".'],
  ["username,Username\na,b\n", "Line 1 has two columns named username."],
  ['{\n"users": [{"username":"a"}]\n}', "Import reads a JSON array or JSON Lines"],
  ['[\n{"username":"a"},\n{"username":"b"}', "not closed at line 3"],
  ['[\n{"username":"a"},\n{username}]', "The JSON is invalid at line 3"],
  [`[{"username":${"[".repeat(10_000)}`, "The JSON is invalid at line 1"],
  [gzipSync("alice\nbob\n").subarray(0, -10), "Cannot decompress the gzip file"],
  [Buffer.from("alice\nbob\n", "utf16le"), "--encoding utf-16le"],
  [Buffer.from("al\nbob\nJosé\nzed\n", "latin1"), /near line 3 are not valid utf-8.*--encoding/],
  [Buffer.from("alice\né").subarray(0, -1), /near line 2 are not valid utf-8/],
])("an ambiguous or invalid file is refused with the cause (%#)", async (content, message) => {
  await expect(readContent(content)).rejects.toThrow(message);
});

test("the encoding option is used", async () => {
  const encoding = "windows-1252";
  expect(summarizeRows(await readContent([0x8a, 0x69, 0xe9], { encoding }))).toEqual([[1, "Šié"]]);
});

test("a byte-order mark overrides the encoding option", async () => {
  const encoding = "windows-1252";
  expect(summarizeRows(await readContent(encodeUtf16("Šié"), { encoding }))).toEqual([[1, "Šié"]]);
});

describe("an invalid row does not affect other rows", () => {
  test("in a table", async () => {
    const lines = [
      "username,externalId,dibsId",
      '"open,a',
      '"alice",NULL,4503599627370496',
      ",b",
      "too,many,1,cells",
      "nul\0,c",
      `long,${"x".repeat(256)}`,
      "big,,4503599627370497",
      "zero,,0",
      "x".repeat(3_000_000),
      '"two',
      'lines",d',
      "bob,\\N,7.0",
      "carol",
      "(12 rows)",
    ];
    const rows = await readContent(lines.join("\n"));
    expect(summarizeRows(rows)).toEqual([
      [2, "A quote is unclosed or misplaced."],
      [3, "alice"],
      [4, "The username is missing."],
      [5, "The row has 4 cells, not 3. Is a quote missing?"],
      [6, "The username contains a NUL or a lone surrogate."],
      [7, "The externalId is longer than 255 characters."],
      [8, "The dibsId is not an integer from 1 to 4503599627370496."],
      [9, "The dibsId is not an integer from 1 to 4503599627370496."],
      [10, "The line is longer than 1000000 characters."],
      [11, "The username spans several lines. Is a quote misplaced?"],
      [13, "bob"],
      [14, "carol"],
      [15, "The row has 1 cell, not 3, and is probably a footer."],
    ]);
    expect(rows[1]).toMatchObject({ externalId: null, id: 2 ** 52 });
    expect(rows[10]).toMatchObject({ externalId: null });
  });

  test("in JSON Lines", async () => {
    const lines = [
      '{"username":',
      '{"username":"alice","externalId":42}',
      '{"username":"big","externalId":12345678901234567890}',
      '{"name":"carol"}',
      '{"username":"\\ud800"}',
      '{"username":"a","Username":"b"}',
      "null",
    ];
    const rows = await readContent(lines.join("\n"));
    expect(summarizeRows(rows)).toEqual([
      [1, "The line is not a JSON object."],
      [2, "alice"],
      [3, "The externalId is not a string or an integer below 2^53."],
      [4, 'The object has no value for "username".'],
      [5, "The username contains a NUL or a lone surrogate."],
      [6, "The username occurs twice."],
      [7, "The line is not a JSON object."],
    ]);
    expect(rows[1].externalId).toBe("42");
  });

  test("with a stray quote at any index of a long list", async () => {
    for (const strayIndex of [0, 999, 4_500, 4_999, 5_000, 6_999]) {
      const names = Array.from({ length: 7_000 }, (_, index) => `name${index}`);
      const expected = names.map((name, index) => [index + 1, name]);
      expected[strayIndex][1] = "A quote is unclosed or misplaced.";
      expect(summarizeRows(await readContent(names.with(strayIndex, '"oops').join("\n")))).toEqual(
        expected,
      );
    }
  });
});

test("multi-line cells preserve line numbers across batches", async () => {
  const rows = Array.from({ length: 4_000 }, (_, index) => `name${index},"a\nb,\nc"`);
  expect(summarizeRows(await readContent(`username,bio\n${rows.join("\n")}`))).toEqual(
    rows.map((_, index) => [2 + index * 3, `name${index}`]),
  );
});

test.each(["jsonl", "csv"])("records round-trip through %s", async (format) => {
  const text = fc
    .string({ unit: fc.constantFrom(..."a'\"=+-@,;| \\é{＝".split(""), "😀"), minLength: 1 })
    .filter((value) => value === value.trim());
  const writer = createRecordWriter(format, userFields);
  const record = fc.record({
    username: text,
    externalId: fc.option(text),
    createdAt: fc.constant("2024-01-02T03:04:05.678Z"),
    dibsId: fc.integer({ min: 1 }).map(String),
    namespace: fc.option(text),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(record), async (records) => {
      const rows = await readContent(writer.header + writer.serializeRecords(records));
      expect(rows.map((row) => row.reason ?? row.rawFields)).toEqual(records);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("quotes in unquoted TSV cells neither drop nor merge rows", async () => {
  const cell = fc.string({ unit: fc.constantFrom("a", '"', " "), maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(cell, cell), { maxLength: 8 }), async (cells) => {
      const lines = cells.map(
        ([bio, message], index) => `${bio}\tname${index}\t${message}\t${index}`,
      );
      const rows = await readContent(["bio\tusername\tnote\texternalId", ...lines].join("\n"));
      expect(getUserFields(rows)).toEqual(cells.map((_, index) => [`name${index}`, `${index}`]));
    }),
    { seed: 1, numRuns: 300 },
  );
});

describe("column selection", () => {
  test("indexes select the columns of a file with no header", async () => {
    const options = { column: "2", externalIdColumn: "1", createdAtColumn: "3" };
    expect(await readContent("a-1,alice,2024-01-02\n", options)).toMatchObject([
      { username: "alice", externalId: "a-1", createdAt: Date.UTC(2024, 0, 2) },
    ]);
  });

  test("dotted paths select nested JSON keys", async () => {
    const options = { column: "user.login", externalIdColumn: "user.ids.0" };
    expect(await readContent('{"user":{"login":"alice","ids":[7]}}', options)).toMatchObject([
      { username: "alice", externalId: "7" },
    ]);
  });

  test.each([
    ["username\nalice\n", "uid", 'No column is named "uid"'],
    ["username\nalice\n", "2", "--external-id-column 2 is out of range"],
    ['{"username":"alice"}', "uid", 'has the key "uid"'],
  ])("%j with the missing column %s is refused", async (content, externalIdColumn, message) => {
    await expect(readContent(content, { externalIdColumn })).rejects.toThrow(message);
  });

  test("a Dibs export is unescaped when a column is ignored", async () => {
    const content = "username,externalId,createdAt,dibsId\n'=a,,2024-01-02,1\n";
    expect(await readContent(content, { createdAtColumn: "none" })).toMatchObject([
      { username: "=a" },
    ]);
  });
});

test.each([
  ["is removed if every id has it", ["1001.0", "", "1003.0"], ["1001", null, "1003"]],
  ["is kept among other ids", ["1.0", "1.1"], ["1.0", "1.1"]],
])("a .0 suffix on an externalId %s", async (_, ids, expected) => {
  const lines = ids.map((id, index) => `name${index},${id}`);
  const rows = await readContent(["username,externalId", ...lines].join("\n"));
  expect(rows.map((row) => row.externalId)).toEqual(expected);
});

test("a number selects the column with that heading if it is too large for an index", async () => {
  const rows = await readContent("2024,x\nmarigold,1\n", { column: "2024" });
  expect(rows).toMatchObject([{ username: "marigold" }]);
});

test.each(["\n", "\r\n", "\r"])(
  "the line of invalid bytes is counted across chunks with %j line breaks",
  async (lineBreak) => {
    const content = Buffer.from(`${`alice${lineBreak}`.repeat(30_000)}José${lineBreak}`, "latin1");
    await expect(readContent(content)).rejects.toThrow("near line 30001 are not valid utf-8");
  },
);
