import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { readContent, summarizeRows } from "./readContent.ts";

const getUsernames = (rows) => rows.flatMap((row) => row.username ?? []);
const names = Array.from({ length: 12 }, (_, index) => `name${index}`);
const nonNames = [
  "--",
  "-----------",
  "───────",
  "(3 rows)",
  "(3 Zeilen)",
  "3 rows selected.",
  "3 rows in set (0.00 sec)",
  "\\.",
  "# our users",
  "SET statement_timeout = 0",
  "'marigold'",
  "<TR><TD>marigold</TD>",
  "a1  marigold  acme",
  "a1\u001Fmarigold",
];

describe.each(nonNames)("the line %j", (line) => {
  test("stops a list if it is in the top rows", async () => {
    await expect(readContent(names.with(9, line).join("\n"))).rejects.toThrow(
      "Line 10 is not a name",
    );
  });

  test.each([
    ["below the top rows of a list", [...names, line]],
    ["below a header", ["username", line, ...names]],
    ["in a row whose other cells are empty", ["username,email", `${line},`, ...names]],
  ])("is rejected %s", async (_, lines) => {
    const rows = await readContent(lines.join("\n"));
    expect(getUsernames(rows)).toEqual(names);
    expect(rows).toHaveLength(names.length + 1);
  });

  test("is a name if another cell of its row has a value", async () => {
    expect(getUsernames(await readContent(`id,username\n1,${line}\n`))).toEqual([line]);
  });
});

test("each line of a list is a user or a rejected row, unless the import stops", async () => {
  const line = fc
    .string({ unit: fc.constantFrom(..."ab1 -_.()<>'\\=é".split("")), minLength: 1 })
    .filter((text) => text === text.trim());
  await fc.assert(
    fc.asyncProperty(fc.array(line), async (lines) => {
      const rows = await readContent([...names, ...lines].join("\n"));
      expect(rows.map((row) => row.rawFields.username ?? "\\N")).toEqual([...names, ...lines]);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("a list keeps names that older systems allow", async () => {
  const legacyNames = [
    ..."x _bob_ 12345 o'brien a+b@example.com [TAG]bob[1] bob:) bob#1234 $bob 李 😀 None".split(
      " ",
    ),
    "Mary-Jane O’Neil Jr.",
    "Doe, John",
    "Tom & Jerry",
    "DOMAIN\\bob",
  ];
  for (const name of legacyNames) {
    expect(getUsernames(await readContent(`"${name}"\nalice\n`))).toEqual([name, "alice"]);
  }
});

test("a repeated header is not a user", async () => {
  const rows = await readContent("id,username\n1,alice\nid,username\n2,username\n");
  expect(summarizeRows(rows)).toEqual([
    [2, "alice"],
    [3, "The row repeats the header."],
    [4, "username"],
  ]);
});

test("a file with one field on each line is refused", async () => {
  const records = names.map((name, index) => `id|${index}\nusername|${name}\n`);
  await expect(readContent(records.join("\n"))).rejects.toThrow("one user on each row");
});

describe.each(["null", "<null>", "(null)", "[NULL]", "None", "nil", "NaN", "NA", "#N/A", "-"])(
  "the cell %j",
  (cell) => {
    describe.each(["namespace", "externalId"])("as the %s", (field) => {
      const content = `username,${field}\nalice,acme\nbob,${cell}\n`;
      const readValue = async (nullText) =>
        (await readContent(content, { nullText }))[1].rawFields[field];

      test("stops the import", async () => {
        await expect(readValue(undefined)).rejects.toThrow(`Line 3: the ${field} "${cell}"`);
      });

      test("has no value if it is the declared null", async () => {
        expect(await readValue(cell)).toBeNull();
      });

      test("is a value if another null is declared", async () => {
        expect(await readValue("")).toBe(cell);
      });
    });

    test("is a value in a Dibs export", async () => {
      const header = "username,externalId,createdAt,dibsId,namespace";
      expect(await readContent(`${header}\n${cell},${cell},,1,${cell}\n`)).toMatchObject([
        { username: cell, externalId: cell, namespace: cell },
      ]);
    });
  },
);

test("NULL is a value if another null is declared", async () => {
  expect(await readContent("username,namespace\nNULL,NULL\n", { nullText: "" })).toMatchObject([
    { username: "NULL", namespace: "NULL" },
  ]);
});

describe("an id column", () => {
  async function readMessages(content, options) {
    const messages = [];
    await readContent(content, { ...options, notify: (message) => messages.push(message) });
    return messages;
  }

  test.each([
    ["id", "id,username\n1,alice\n"],
    ["User ID", "User ID,username\n1,alice\n"],
    ["id", "uuid,id,username\na,1,alice\n"],
    ["_id", '{"_id":1,"username":"alice"}\n'.repeat(6_000)],
    ["id", '[{"id":1,"username":"alice"}]'],
  ])("named %j is mentioned once if it is ignored (%#)", async (heading, content) => {
    expect(await readMessages(content)).toEqual([
      expect.stringContaining(`--external-id-column "${heading}"`),
    ]);
  });

  test.each([
    ["id,username\n1,alice\n", { externalIdColumn: "id" }],
    ["id,username\n1,alice\n", { externalIdColumn: "none" }],
    ["id,username\n1,alice\n", { namespaceColumn: "1" }],
    ["id,username,externalId\n1,alice,a\n", {}],
    ["uid\nalice\n", { column: "uid" }],
    ['{"id":1,"username":"alice","external_id":"a"}', {}],
  ])("is not mentioned for %j with %j", async (content, options) => {
    expect(await readMessages(content, options)).toEqual([]);
  });
});
