import { expect, test } from "@jest/globals";
import { describeEachDatabase } from "../harness/databases.ts";
import { getRefusalCode, openDibs } from "../harness/library.ts";
import { runDibs } from "../harness/service.ts";
import { openTestStore } from "../storage/helpers.ts";

const runImport = (database, input, args = [], env = {}) =>
  runDibs(["import", "-", ...args], { DIBS_DATABASE_URL: database.url, ...env }, { input });
const listClaims = (database) => database.sql("SELECT * FROM claims ORDER BY id");
const listExternalIds = async (database) =>
  (await listClaims(database)).map((claim) => [claim.username, claim.external_id]);

/** Also asserts that a dry run reports the same and changes nothing. */
async function importAfterDryRun(database, input, env = {}) {
  const claims = await listClaims(database);
  const dryRun = await runImport(database, input, ["--json", "--dry-run"], env);
  expect(await listClaims(database)).toEqual(claims);
  const result = await runImport(database, input, ["--json"], env);
  expect(dryRun).toEqual(result);
  return { ...result, ...JSON.parse(result.stdout) };
}

describeEachDatabase("adding external ids", (createDatabase) => {
  test("a second import stores the ignored column, and changes nothing else", async () => {
    const database = await createDatabase();
    const input = "id,username,createdAt,namespace\n7,Alice,2020-01-02,\n7,Alice,2021-01-02,acme\n";
    expect((await runImport(database, input)).stderr).toContain('--external-id-column "id"');
    const claims = await listClaims(database);
    expect(await runImport(database, input, ["--external-id-column", "id"])).toEqual({
      status: 0,
      stdout: "0 imported (0 off policy), 2 existing (2 given an externalId), 0 rejected.\n",
      stderr: "",
    });
    expect(await listClaims(database)).toEqual(
      claims.map((claim) => ({ ...claim, external_id: "7" })),
    );
  });

  test("a row that references the user is kept", async () => {
    const database = await createDatabase();
    await runImport(database, "alice\n");
    await database.sql(
      "CREATE TABLE posts (user_id BIGINT REFERENCES claims (id) ON DELETE CASCADE)",
    );
    await database.sql("INSERT INTO posts SELECT id FROM claims");
    await runImport(database, "username,externalId\nalice,a\n");
    expect(await listExternalIds(database)).toEqual([["alice", "a"]]);
    expect(await database.sql("SELECT * FROM posts")).toHaveLength(1);
  });

  test.each([
    ["one batch", 0],
    ["separate batches", 5_000],
  ])("no id is replaced or shared by rows in %s", async (_, blankLineCount) => {
    const database = await createDatabase();
    await runImport(database, "username,externalId\nalice,a\nbob,\ncarol,\ndave,\n");
    const input =
      `username,externalId\nerin,\nbob,b\nalice,x\ncarol,a\nDAVE,d\n${"\n".repeat(blankLineCount)}` +
      "bob,b\nbob,y\ncarol,b\nfrank,b\nerin,e\ndave,e\n";
    expect(await importAfterDryRun(database, input)).toMatchObject({
      imported: 1,
      existing: 3,
      externalIdsAdded: 2,
      rejected: 7,
    });
    expect(await listExternalIds(database)).toEqual([
      ["alice", "a"],
      ["bob", "b"],
      ["carol", null],
      ["dave", null],
      ["erin", "e"],
    ]);
  });

  test("a dry run does not confuse a new user with a stored one of an earlier id", async () => {
    const database = await createDatabase();
    await runImport(database, "alice\n");
    const input = `username,externalId\nbob,b\n${"\n".repeat(5_000)}alice,a\n${"\n".repeat(5_000)}bob,b\n`;
    expect(await importAfterDryRun(database, input)).toMatchObject({ imported: 1, existing: 2 });
  });

  test("a user that changed after it was read gets no id", async () => {
    const database = await createDatabase();
    await runImport(database, "alice\nbob\ncarol\ndave\nerin\n");
    const { claims } = await openTestStore(database);
    const stored = await claims.findClaims({ id: [1, 2, 3, 4, 5] });
    await database.sql("UPDATE claims SET username = 'alicia', key = 'alicia' WHERE id = 1");
    await database.sql("UPDATE claims SET external_id = 'b' WHERE id = 2");
    await database.sql("UPDATE claims SET namespace = 'acme' WHERE id = 3");
    await database.sql("UPDATE claims SET cooling_until = created_at WHERE id = 4");
    const users = stored.claims.map((claim) => ({ ...claim, externalId: `${claim.id}` }));
    expect(await claims.addExternalIds(users)).toBe(1);
    const externalIds = (await listClaims(database)).map((claim) => claim.external_id);
    expect(externalIds).toEqual([null, "b", null, null, "5"]);
  });

  test("a row with another dibsId adds none", async () => {
    const database = await createDatabase();
    await runImport(database, "alice\n");
    const report = await importAfterDryRun(database, "username,externalId,dibsId\nalice,a,9\n");
    expect(report).toMatchObject({ externalIdsAdded: 0, rejected: 1 });
  });

  test("users that share a key or a skeleton get theirs, and still block those names", async () => {
    const database = await createDatabase();
    const env = { DIBS_ALPHABET: "unicode" };
    const names = ["straße", "STRASSE", "lemon", "Iemon"];
    const createTable = (heading) =>
      [`username,${heading}`, ...names.map((name, index) => `${name},${index + 1}`)].join("\n");
    await runImport(database, createTable("dibsId"), [], env);
    const dibs = await openDibs(database, { alphabet: "unicode" });
    expect(await importAfterDryRun(database, createTable("externalId"), env)).toMatchObject({
      status: 0,
      externalIdsAdded: 4,
    });
    expect(await listExternalIds(database)).toEqual(
      names.map((name, index) => [name, `${index + 1}`]),
    );
    expect(await getRefusalCode(dibs, "strasse")).toBe("TAKEN");
    expect(await getRefusalCode(dibs, "1emon")).toBe("LOOKALIKE");
  });
});
