import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { createTempDirectory } from "../harness/cleanup.ts";
import {
  createPostgresDatabase,
  describeEachDatabase,
  describePostgres,
} from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { generateNames } from "../harness/random.ts";
import { insertName } from "../harness/rawSql.ts";
import { runDibs } from "../harness/service.ts";

const runCheck = (database, args, env = {}) =>
  runDibs(["check", ...args], { DIBS_DATABASE_URL: database.url, ...env });

/** Returns each name's refusal code, or null if it is available. */
async function getRefusalCodes(database, args, env) {
  const { stdout, stderr } = await runCheck(database, ["--json", ...args], env);
  expect(stderr).toBe("");
  const results = stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  return Object.fromEntries(
    results.map((result) => [result.username, result.refusal?.code ?? null]),
  );
}

describeEachDatabase("dibs check", (createDatabase) => {
  /** Returns a database with the user Ann and the writes of `prepare`, and no running instance. */
  async function createSeededDatabase(prepare = async (_dibs) => {}, options = {}) {
    const database = await createDatabase();
    const dibs = await openDibs(database, options);
    await dibs.registerUser({ username: "Ann" });
    await prepare(dibs);
    await dibs.close();
    return database;
  }

  test("exits with 0 if every name is available", async () => {
    expect(await runCheck(await createSeededDatabase(), ["bob", "carol"])).toEqual({
      status: 0,
      stdout: "bob\tAVAILABLE\ncarol\tAVAILABLE\n",
      stderr: "",
    });
  });

  test("exits with 3 if a name after the first batch is taken", async () => {
    const usernames = [...generateNames("free", 1_000), "ANN"];
    expect(await runCheck(await createSeededDatabase(), usernames)).toMatchObject({
      status: 3,
      stdout: expect.stringMatching(/\nfree999\tAVAILABLE\nANN\tTAKEN\t.+\n$/),
    });
  });

  test("obeys holds, settings and stored policies", async () => {
    const database = await createSeededDatabase(async (dibs) => {
      await dibs.holdUsername({ username: "held" });
      await dibs.updatePolicy({ addReserved: ["acme"] });
    });
    const args = ["held", "acme", "_why", "john-smith"];
    expect(await getRefusalCodes(database, args, { DIBS_PATTERN: "\\w+" })).toEqual({
      held: "HELD",
      acme: "RESERVED",
      _why: null,
      "john-smith": "INVALID",
    });
  });

  test("checks only the given namespace", async () => {
    const database = await createSeededDatabase(async (dibs) => {
      await dibs.registerUser({ username: "bob", namespace: "acme" });
      await dibs.updatePolicy({ namespace: "acme", addReserved: ["carol"] });
    });
    expect(await getRefusalCodes(database, ["--namespace", "acme", "ann", "bob", "carol"])).toEqual(
      {
        ann: null,
        bob: "TAKEN",
        carol: "RESERVED",
      },
    );
  });

  test("finds the look-alike of a row from direct SQL, and writes nothing", async () => {
    const database = await createSeededDatabase(undefined, { lookalikes: "refuse" });
    await insertName(database, "paypal");
    const readTables = () =>
      Promise.all(["claims", "settings"].map((table) => database.sql(`SELECT * FROM ${table}`)));
    const expectedTables = await readTables();
    expect(await getRefusalCodes(database, ["--lookalikes", "refuse", "paypa1"])).toEqual({
      paypa1: "LOOKALIKE",
    });
    expect(await readTables()).toEqual(expectedTables);
  });

  test("follows the look-alike rule of a running instance", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database, { ignoredCharacters: "." });
    await dibs.registerUser({ username: "ann" });
    await dibs.reconcile();
    expect(await getRefusalCodes(database, ["a.nn"])).toEqual({ "a.nn": "LOOKALIKE" });
  });

  test("fails if the stored skeletons do not have its rule", async () => {
    const args = ["--ignored-characters", ".", "a.nn"];
    expect(await runCheck(await createSeededDatabase(), args)).toMatchObject({
      status: 1,
      stdout: "",
      stderr: expect.stringContaining("Run dibs serve with the same settings"),
    });
  });

  test("fails if there is no database", async () => {
    expect(await runCheck(await createDatabase(), ["bob"])).toMatchObject({
      status: 1,
      stdout: "",
      stderr: expect.stringContaining("There is no Dibs database"),
    });
  });

  test("fails under DIBS_REQUIRE_ATTACHED if no table is attached", async () => {
    const env = { DIBS_REQUIRE_ATTACHED: "true" };
    expect(await runCheck(await createSeededDatabase(), ["bob"], env)).toMatchObject({
      status: 1,
      stdout: "",
    });
  });

  test("escapes control characters in a name", async () => {
    const { stdout } = await runCheck(await createSeededDatabase(), ["a\tAVAILABLE\n\u001bb"]);
    expect(stdout).toMatch(/^a\\u0009AVAILABLE\\u000a\\u001bb\tINVALID\t.+\n$/);
  });
});

test("dibs check creates no data directory", async () => {
  const cwd = createTempDirectory();
  await runDibs(["check", "bob"], {}, { cwd });
  expect(existsSync(join(cwd, "data"))).toBe(false);
});

describePostgres("dibs check while attached", () => {
  async function createAttachedDatabase() {
    const database = await createPostgresDatabase();
    await database.sql("CREATE TABLE users (login TEXT); INSERT INTO users VALUES ('Ann')");
    await runDibs(["attach", "--table", "users", "--column", "login"], {
      DIBS_DATABASE_URL: database.url,
    });
    return database;
  }

  test("reads the attached table", async () => {
    expect(await getRefusalCodes(await createAttachedDatabase(), ["ann", "bob"])).toEqual({
      ann: "TAKEN",
      bob: null,
    });
  });

  test("fails after the table is renamed", async () => {
    const database = await createAttachedDatabase();
    await database.sql("ALTER TABLE users RENAME TO people");
    expect(await runCheck(database, ["bob"])).toMatchObject({ status: 1, stdout: "" });
  });
});
