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
  "username=marigold",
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
    ..."x _bob_ 12345 o'brien a+b@example.com [TAG]bob[1] bob:) bob#1234 $bob -=Neo=- 李 😀 🇫🇷 None".split(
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

describe.each([2, 12])("a file of %i records with one field on each line", (recordCount) => {
  test.each(["id|1\nusername|NAME\n", "username|NAME\ntenant|acme\n", "username|NAME\n-[ 1 ]-"])(
    "is refused for %j",
    async (template) => {
      const records = names.slice(0, recordCount).map((name) => template.replace("NAME", name));
      await expect(readContent(records.join("\n"))).rejects.toThrow("one user on each row");
    },
  );
});

test("several users may be named like the column", async () => {
  const usernames = ["name", "name", ...names];
  const content = ["id,name", ...usernames.map((name, index) => `${index},${name}`)].join("\n");
  expect(getUsernames(await readContent(content, { column: "name" }))).toEqual(usernames);
});

test.each([
  "INSERT INTO t(id,username,tenant) VALUES('a1','marigold','acme');",
  "COPY t (id, username, tenant) FROM stdin;\na1\tmarigold\tacme\n\\.",
  "CREATE TABLE t (id, username, tenant);\nINSERT INTO t VALUES(1,2,3);",
])("the column list of %j is not a header", async (content) => {
  await expect(readContent(content)).rejects.toThrow("export the users as CSV");
});

test("a header may have parentheses", async () => {
  const content = "Age (years),username,Size (cm)\n1,alice,2\n";
  expect(getUsernames(await readContent(content))).toEqual(["alice"]);
});

describe.each(["null", "<null>", "(null)", "[NULL]", "None", "nil", "NaN", "NA", "#N/A", "-"])(
  "the cell %j",
  (cell) => {
    describe.each(["namespace", "externalId"])("as the %s", (field) => {
      const content = `username,${field}\nalice,acme\nbob,${cell}\n`;
      const readValue = async (...nullTexts) =>
        (await readContent(content, { nullTexts }))[1].rawFields[field];

      test("stops the import", async () => {
        await expect(readValue()).rejects.toThrow(`Line 3: the ${field} "${cell}"`);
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

test("a declared null is not a name in a list", async () => {
  const rows = await readContent("alice\nNULL\n", { nullTexts: ["NULL"] });
  expect(getUsernames(rows)).toEqual(["alice"]);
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
