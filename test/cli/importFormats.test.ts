import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "@jest/globals";
import { createTempDirectory } from "../harness/cleanup.ts";
import { createSqliteDatabase } from "../harness/databases.ts";
import { runDibs } from "../harness/service.ts";

const fixtureDirectory = join(import.meta.dirname, "../fixtures/import");
const cases = JSON.parse(readFileSync(join(fixtureDirectory, "cases.json"), "utf8"));

async function importFile(path, args = []) {
  const database = await createSqliteDatabase();
  const result = await runDibs(["import", path, ...args], { DIBS_DATABASE_URL: database.url });
  const users = await database.sql("SELECT * FROM claims ORDER BY id");
  return { ...result, users, usernames: users.map((user) => user.username) };
}

function importText(text, args) {
  const path = join(createTempDirectory(), "users");
  writeFileSync(path, text);
  return importFile(path, args);
}

test.each(cases)("$file: $why", async (expected) => {
  const result = await importFile(join(fixtureDirectory, expected.file), expected.arguments);
  expect(result.usernames).toEqual(expected.usernames);
  if (expected.error) {
    expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(expected.error) });
  }
  if (expected.namespaces) {
    expect(result.users.map((user) => user.namespace)).toEqual(expected.namespaces);
  }
  if (expected.externalIds) {
    expect(result.users.map((user) => user.external_id)).toEqual(expected.externalIds);
  }
  if (expected.stderrExcludes) expect(result.stderr).not.toContain(expected.stderrExcludes);
});

describe("createdAt", () => {
  test("an invalid date is reported and the user is stored with the current time", async () => {
    const startTime = Date.now();
    const result = await importText("username,createdAt\nalice,01/02/2024\n");
    expect(result).toMatchObject({ status: 0, usernames: ["alice"] });
    expect(result.users[0].created_at).toBeGreaterThanOrEqual(startTime);
    expect(result.stderr).toMatch(/^line 2: warning: .*day or the month first/);
  });

  test("--created-at-column selects the column", async () => {
    const { users } = await importText("username,joined\nalice,2024-01-02\n", [
      "--created-at-column=joined",
    ]);
    expect(users).toMatchObject([{ created_at: Date.UTC(2024, 0, 2) }]);
  });

  test("--created-at-column none ignores the column", async () => {
    const startTime = Date.now();
    const { users } = await importText("username,createdAt\nalice,2024-01-02\n", [
      "--created-at-column=none",
    ]);
    expect(users[0].created_at).toBeGreaterThanOrEqual(startTime);
  });
});

describe("a file of nearly all invalid names", () => {
  const addresses = Array.from({ length: 19 }, (_, index) => `user${index}@example.com`);
  const text = ["alice", ...addresses].join("\n");

  test("stores nothing and exits 1", async () => {
    const result = await importText(text);
    expect(result).toMatchObject({ status: 1, usernames: [] });
    expect(result.stderr).toMatch(/19 of the first 20 names are invalid.*--allow-off-policy/);
  });

  test("is stored with --allow-off-policy", async () => {
    const result = await importText(text, ["--allow-off-policy"]);
    expect(result).toMatchObject({ status: 0, usernames: ["alice", ...addresses] });
  });
});

describe("a single column", () => {
  test("keeps legacy names that are off policy", async () => {
    const names = ["al", "admin", "John Doe", "o'brien", "a@b.example", "[TAG]bo", "NULL", "bob"];
    expect(await importText(names.join("\n"))).toMatchObject({ status: 0, usernames: names });
  });

  test.each([[["--allow-off-policy"]], [["--pattern", "[a-z_]+"]]])(
    "keeps a name of punctuation with %j",
    async (args) => {
      const result = await importText("___\nalice\n", args);
      expect(result).toMatchObject({ status: 0, usernames: ["___", "alice"] });
    },
  );

  test("stores no rule that the policy refuses only for its length", async () => {
    expect(await importText("username\n--\nalice\n")).toMatchObject({
      status: 3,
      usernames: ["alice"],
    });
  });

  test("with a header stores no rule or row count under --allow-off-policy", async () => {
    const text = " username\n---------\n a@b.example\n(1 row)\n";
    const result = await importText(text, ["--allow-off-policy"]);
    expect(result).toMatchObject({ status: 3, usernames: ["a@b.example"] });
  });

  test("writes a line that is not a name to a rejects file that stores it", async () => {
    const rejectsPath = join(createTempDirectory(), "rejects.csv");
    await importText("username\nalice\n-_-\n", ["--rejects", rejectsPath]);
    const result = await importFile(rejectsPath, ["--allow-off-policy"]);
    expect(result).toMatchObject({ status: 0, usernames: ["-_-"] });
  });
});

test.each([
  ["an SQL dump", "INSERT INTO users VALUES ('alice $2b$secret');\n"],
  ["extra cells", "username,hash\nalice,x\nbob,$2b$secret,extra\n"],
  ["an unclosed quote", 'username,hash\nalice,x\n"bob,$2b$secret\n'],
  ["a username over several lines", 'username,hash\nalice,x\n"bob,$2b$secret\ncarol",x\n'],
  ["invalid JSON", '{"username":"alice"}\n{"username":"bob","hash":"$2b$secret"\n'],
  ["no username key", '{"username":"alice"}\n{"hash":"$2b$secret"}\n'],
  ["spaces between its columns", "username\nalice\nbob  $2b$secret\n"],
  ["no header", "1,alice,$2b$secret\n2,bob,$2b$secret\n"],
])("standard error shows no other column of a row with %s", async (_, text) => {
  const { status, stderr } = await importText(text);
  expect(status).not.toBe(0);
  expect(stderr).not.toContain("secret");
});

test("--null can be repeated, and NULL and \\N stay nulls", async () => {
  const text = "username,namespace\nann,NULL\nbob,\\N\ncat,nil\ndan,-\neve,NA\n";
  const { users } = await importText(text, ["--null", "nil", "--null", "-"]);
  expect(users.map((user) => user.namespace)).toEqual(["", "", "", "", "NA"]);
});

test("a dibsId that first appears after line 5,000 is preserved", async () => {
  const lines = Array.from({ length: 6_000 }, (_, index) => `{"username":"name${index}"}\n`);
  const { status, users } = await importText(`${lines.join("")}{"username":"late","dibsId":7}\n`);
  expect(status).toBe(0);
  expect(users).toHaveLength(6_001);
  expect(users[0]).toMatchObject({ username: "late", id: 7 });
});
