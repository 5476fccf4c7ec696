import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { parse } from "csv-parse/sync";
import { createTempDirectory } from "../harness/cleanup.ts";
import { describeEachDatabase, createSqliteDatabase } from "../harness/databases.ts";
import { openDibs, getRefusalCode } from "../harness/library.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { countRows } from "../harness/rawSql.ts";
import { runDibs, serveDibs, spawnDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";

async function importText(database, input, args = [], env = {}) {
  const settings = { DIBS_DATABASE_URL: database.url, ...env };
  const result = await runDibs(["import", "-", "--json", ...args], settings, { input });
  if (result.stdout === "") throw new Error(result.stderr);
  return { status: result.status, stderr: result.stderr, ...JSON.parse(result.stdout) };
}

const generateNameList = (count) => Array.from({ length: count }, (_, i) => `name${i}\n`).join("");

describeEachDatabase("import", (createDatabase) => {
  test("classifies rows as imported, existing or rejected, the same as a dry run", async () => {
    const database = await createDatabase();
    await importText(database, "username,externalId,dibsId\nAlice,a,100\nbob,,101\n");
    const input = [
      "username,externalId,dibsId",
      "Alice,a,100",
      "Alice,,",
      "ALICE,,",
      "Alice,b,",
      "Alice,,7",
      "bob,c,",
      "carol,a,",
      "carol,,101",
      "carol,d,",
      "carol,,",
      "Carol,,",
      "dave,d,",
      "admin,,",
      "x y,,102",
      ",e,",
    ].join("\n");

    const dryRun = await importText(database, input, ["--dry-run"]);
    expect(await countRows(database, "claims")).toBe(2);
    const report = await importText(database, input);
    expect(report).toEqual(dryRun);
    expect(report).toMatchObject({
      status: 3,
      imported: 3,
      offPolicy: 2,
      existing: 4,
      externalIdsAdded: 1,
      rejected: 8,
    });
    expect(report.stderr.trim().split("\n")).toEqual([
      'line 6: "Alice", "7": The name is taken by a user with another dibsId.',
      'line 9: "carol", "101": The dibsId belongs to "bob".',
      'line 16: "e": The username is missing.',
      'line 4: "ALICE": The name is taken, spelled "Alice".',
      'line 5: "Alice", "b": The name is taken by a user with another externalId.',
      'line 8: "carol", "a": The externalId belongs to "Alice".',
      'line 12: "Carol": The name is taken, spelled "carol".',
      'line 13: "dave", "d": The externalId belongs to "carol".',
    ]);
  });

  test("an imported off-policy user can be deleted by name", async () => {
    const database = await createDatabase();
    await importText(database, "username,dibsId\nx y,102\n");
    const dibs = await openDibs(database);
    expect((await dibs.deleteUser({ username: "X Y" })).user).toMatchObject({ id: "102" });
  });

  test("a dry run detects duplicates across batches without creating the database", async () => {
    const [database, tempDirectory] = [await createDatabase(), createTempDirectory()];
    const input = `${generateNameList(12_000)}name1\nNAME2\n`;
    expect(
      await importText(database, input, ["--dry-run"], { TMPDIR: tempDirectory }),
    ).toMatchObject({
      imported: 12_000,
      existing: 1,
      rejected: 1,
    });
    expect(readdirSync(tempDirectory)).toEqual([]);
    if (database.path) expect(existsSync(database.path)).toBe(false);
    else expect(await database.sql("SELECT FROM pg_namespace WHERE nspname = 'dibs'")).toEqual([]);
  });

  test.each([
    ["CSV", `username,dibsId\n${generateNameList(6_000)}early,2\nlate,11\n`],
    [
      "JSON Lines",
      `{"username":"early","dibsId":2}\n${generateNameList(6_000).replace(/.+/g, '{"username":"$&"}')}` +
        '{"username":"late","dibsId":11}\n',
    ],
  ])("in %s, a row without a dibsId is never assigned that of a later row", async (_, input) => {
    const [database, tempDirectory] = [await createDatabase(), createTempDirectory()];
    await importText(database, "username,dibsId\nalice,10\n");
    const dryRun = await importText(database, input, ["--dry-run"]);
    expect(dryRun).toMatchObject({ status: 0, imported: 6_002 });
    expect(await importText(database, input, [], { TMPDIR: tempDirectory })).toEqual(dryRun);
    expect(await database.sql("SELECT username FROM claims WHERE id <= 12 ORDER BY id")).toEqual(
      ["early", "alice", "late", "name0"].map((username) => ({ username })),
    );
    expect(readdirSync(tempDirectory)).toEqual([]);
  });

  test("a live hold or cooldown rejects a row, and an expired one does not", async () => {
    const database = await createDatabase();
    await importText(database, "");
    const [past, future] = database.path ? [1, 9e12] : ["'2001-01-01'", "'2300-01-01'"];
    await database.sql(`
      INSERT INTO claims (username, key, held_until, cooling_until) VALUES
        ('held', 'held', ${future}, NULL), ('cooling', 'cooling', NULL, ${future}),
        ('lapsed', 'lapsed', ${past}, NULL), ('cooled', 'cooled', NULL, ${past})`);
    const input = "held\ncooling\nLapsed\ncooled\n";
    const dryRun = await importText(database, input, ["--dry-run"]);
    expect(await importText(database, input)).toEqual(dryRun);
    expect(dryRun).toMatchObject({ imported: 2, rejected: 2 });
    expect(dryRun.stderr).toMatch(/^line 1: .*held for a sign-up.*\nline 2: .*cooling down/);
    const users = "SELECT username FROM claims WHERE coalesce(held_until, cooling_until) IS NULL";
    expect(await database.sql(`${users} ORDER BY id`)).toEqual([
      { username: "Lapsed" },
      { username: "cooled" },
    ]);
  });

  test("stores both look-alikes with a shared skeleton", async () => {
    const database = await createDatabase();
    const env = { DIBS_LOOKALIKES: "refuse" };
    expect(await importText(database, "lemon\nIemon\nx y\n", [], env)).toMatchObject({
      status: 0,
      imported: 3,
      offPolicy: 2,
    });
    expect(await database.sql("SELECT username FROM claims WHERE skeleton_tiebreaker > 0")).toEqual(
      [{ username: "Iemon" }],
    );
  });

  test("stores skeletons while a running instance refuses look-alikes", async () => {
    const database = await createDatabase();
    await importText(database, "username,dibsId\nalice,100\n");
    const dibs = await openDibs(database, { lookalikes: "refuse" });
    const input = "username,dibsId\nlemon,1\na1ice,2\n";
    const dryRun = await importText(database, input, ["--dry-run"]);
    expect(await importText(database, input)).toEqual(dryRun);
    expect(await getRefusalCode(dibs, "Iemon")).toBe("LOOKALIKE");
    expect(dryRun).toMatchObject({ imported: 2, offPolicy: 1 });
    expect(dryRun.stderr).toContain("A running instance refuses look-alikes");
  });

  test("a constraint violation rejects only its row", async () => {
    const database = await createDatabase();
    await importText(database, "");
    await database.sql(
      database.path
        ? `CREATE TRIGGER own BEFORE INSERT ON claims WHEN new.key = 'name7'
           BEGIN SELECT RAISE(ABORT, 'not_this'); END`
        : "ALTER TABLE claims ADD CONSTRAINT not_this CHECK (key <> 'name7')",
    );
    const report = await importText(database, generateNameList(50));
    expect(report).toMatchObject({ imported: 49, rejected: 1 });
    expect(report.stderr).toMatch(/^line 8: "name7": The database refused it: .*not_this/);
  });

  test.each(["SIGKILL", "SIGINT"])("resumes when run again after %s", async (signal) => {
    const database = await createDatabase();
    await importText(database, "");
    const first = spawnDibs(["import", "-"], { DIBS_DATABASE_URL: database.url });
    first.child.stdin.on("error", () => {}).write(generateNameList(12_000));
    await waitUntil(async () => (await countRows(database, "claims")) === 10_000);
    const stopped = await first.stop(signal);
    if (signal === "SIGINT") {
      expect(stopped.status).toBe(1);
      expect(stopped.stderr).toMatch(/10,000 imported.*\ndibs: The import was interrupted.\n$/);
    }
    expect(await importText(database, generateNameList(20_000))).toMatchObject({
      status: 0,
      imported: 10_000,
      existing: 10_000,
    });
    expect(await countRows(database, "claims")).toBe(20_000);
  });

  test("while serving, each name has one winner and is immediately unavailable", async () => {
    const database = await createDatabase();
    const service = await serveDibs({ DIBS_DATABASE_URL: database.url });
    const importing = importText(database, generateNameList(70_000));
    const state = { done: false, registered: 0 };
    void importing.finally(() => (state.done = true));
    for (let i = 69_999; !state.done; i -= 7) {
      const response = await service.graphql(
        `mutation { registerUser(username: "NAME${i}") { created } }`,
      );
      expect(response.errors).toBeUndefined();
      if (response.data.registerUser.created) state.registered++;
    }
    const { registered } = state;
    expect(registered).toBeGreaterThan(0);
    expect(await importing).toMatchObject({ imported: 70_000 - registered, rejected: registered });
    const { data } = await service.graphql(
      '{ usernamesAvailable(usernames: ["name0", "name69998", "name70000"]) { available } }',
    );
    expect(data.usernamesAvailable.map((result) => result.available)).toEqual([false, false, true]);
  });
});

test("a rejects file can be corrected and imported", async () => {
  const [database, rejects] = [
    await createSqliteDatabase(),
    join(createTempDirectory(), "rejects.csv"),
  ];
  const input = "username,createdAt,dibsId\nalice,,1\n=bob,2024-02-01,two\n";
  expect(await importText(database, input, ["--rejects", rejects])).toMatchObject({
    status: 3,
    stderr: "",
  });
  const text = readFileSync(rejects, "utf8");
  expect(parse(text, { columns: true })).toMatchObject([
    { line: "3", username: "'=bob", reason: expect.stringContaining("dibsId") },
  ]);
  await importText(database, text.replace("two", "2"));
  expect(await database.sql("SELECT username, created_at FROM claims WHERE id = 2")).toEqual([
    { username: "=bob", created_at: Date.UTC(2024, 1, 1) },
  ]);
});

test("control characters in a rejected row are escaped", async () => {
  const { stderr } = await importText(
    await createSqliteDatabase(),
    "a\u001B\u009B\nA\u001B\u009B\n",
    ["--allow-off-policy"],
  );
  expect(stderr).toBe('line 2: "A\\u001b\\u009b": The name is taken, spelled "a\\u001b\\u009b".\n');
});

test("a dry run creates no data directory", async () => {
  const cwd = createTempDirectory();
  const { stdout } = await runDibs(["import", "-", "--dry-run"], {}, { cwd, input: "alice\n" });
  expect(stdout).toBe(
    "1 imported (0 off policy), 0 existing, 0 rejected. This was a dry run: nothing was stored.\n",
  );
  expect(readdirSync(cwd)).toEqual([]);
});

test.each([
  [["missing.csv"], 1, /Cannot read .*missing.csv: there is no such file/],
  [["."], 1, /it is a directory/],
  [["in.txt"], 1, /near line 2 are not valid utf-8.*--encoding/],
  [["in.txt", "--encoding", "klingon"], 2, /--encoding/],
  [["in.txt", "--rejects", "./in.txt"], 2, /would overwrite the input/],
  [["in.txt", "--rejects", "no/such.csv"], 1, /Cannot write the rejects/],
  [[], 2, /missing required argument/],
])("import %j exits with a one-line error", async (args, status, message) => {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, "in.txt"), "alice\nJosé\n", "latin1");
  const result = await runDibs(["import", ...args], {}, { cwd });
  expect(result).toMatchObject({
    status,
    stdout: "",
    stderr: expect.stringMatching(/^dibs: .*\n$/),
  });
  expect(result.stderr).toMatch(message);
  expect(readFileSync(join(cwd, "in.txt"), "latin1")).toBe("alice\nJosé\n");
});

describeIfAvailable(process.env.DIBS_TEST_DATA, "DIBS_TEST_DATA")("real files", () => {
  test.each([
    ["common-forenames-by-country.csv", "Romanized Name"],
    ["common-surnames-by-country.csv", "Localized Name"],
  ])("every row of %s is accounted for", async (name, column) => {
    const [database, rejects] = [
      await createSqliteDatabase(),
      join(createTempDirectory(), "rejects.jsonl"),
    ];
    const bytes = readFileSync(join(process.env.DIBS_TEST_DATA, "names", name));
    const names = parse(bytes, { bom: true, columns: true }).map((row) => row[column].trim());
    const report = await importText(database, bytes, ["--column", column, "--rejects", rejects]);

    const stored = new Set(
      (await database.sql("SELECT username FROM claims")).map((row) => row.username),
    );
    const rejected = readFileSync(rejects, "utf8").match(/.+/g) ?? [];
    expect(stored.size).toBeGreaterThan(1_000);
    expect(stored.size).toBe(report.imported);
    expect(report.imported + report.existing + report.rejected).toBe(names.length);
    expect(rejected.map((line) => JSON.parse(line).username ?? "")).toEqual(
      names.filter((username) => !stored.has(username)),
    );
  });
});
