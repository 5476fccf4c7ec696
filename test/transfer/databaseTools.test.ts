import { execFileSync, spawnSync } from "node:child_process";
import { expect, test } from "@jest/globals";
import { SetupError } from "../../src/errors.ts";
import { createPolicy } from "../../src/policy/policy.ts";
import { refuseInvalidNames } from "../../src/transfer/refuseInvalidNames.ts";
import { createPostgresDatabase } from "../harness/databases.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { readContent } from "./readContent.ts";

const usernames = ["marigold", "Tobias_K", "wren.hale"];
const setupSql = `
  CREATE TABLE members (id TEXT, username TEXT, tenant TEXT);
  INSERT INTO members VALUES
    ('a1', 'marigold', 'acme'), ('b2', 'Tobias_K', NULL), ('c3', NULL, 'acme'), ('d4', 'wren.hale', NULL);
  CREATE TABLE names (username TEXT);
  INSERT INTO names SELECT username FROM members;`;

/** Returns the names that an import would store, or "refused". */
async function readOutput(output) {
  const policy = createPolicy();
  async function* readBatches() {
    yield await readContent(output);
  }
  try {
    const batches = await Array.fromAsync(refuseInvalidNames(readBatches(), () => policy));
    return batches.flat().flatMap((row) => row.username ?? []);
  } catch (error) {
    if (error instanceof SetupError) return "refused";
    throw error;
  }
}

const hasProgram = (program) => spawnSync(program, ["--version"]).status === 0;

describeIfAvailable(hasProgram("sqlite3"), "sqlite3")("the output of sqlite3", () => {
  const runSqlite = (...commands) => execFileSync("sqlite3", [":memory:", setupSql, ...commands]);
  const selectInMode = (mode, table) =>
    runSqlite(`.mode ${mode}`, ".headers on", `SELECT * FROM ${table}`);

  test.each([
    ...["csv", "json", "list", "markdown", "table", "tabs"].map((mode) => [mode, "members"]),
    ...["column", "csv", "json", "list", "markdown", "table", "tabs"].map((mode) => [
      mode,
      "names",
    ]),
  ])("in mode %s for %s has exactly the users", async (mode, table) => {
    expect(await readOutput(selectInMode(mode, table))).toEqual(usernames);
  });

  test.each(["ascii", "box", "html", "insert", "line", "qbox", "quote"])(
    "in mode %s is refused",
    async (mode) => {
      expect(await readOutput(selectInMode(mode, "members"))).toBe("refused");
      expect(await readOutput(selectInMode(mode, "names"))).toBe("refused");
    },
  );

  test.each([".dump", ".dump names", ".dump missing"])("%s is refused", async (command) => {
    expect(await readOutput(runSqlite(command))).toBe("refused");
  });
});

const canRunPsql = process.env.DIBS_TEST_POSTGRES_URL && hasProgram("psql");

describeIfAvailable(canRunPsql, "PostgreSQL and psql")("the output of psql", () => {
  async function runPsql(args) {
    const database = await createPostgresDatabase();
    await database.sql(setupSql);
    return execFileSync("psql", ["-X", ...args, database.url]);
  }

  test.each([
    [["-c", "TABLE members"]],
    [["-c", "TABLE names"]],
    [["-A", "-c", "TABLE names"]],
    [["-P", "null=(null)", "-c", "TABLE members"]],
    [["-P", "linestyle=unicode", "-c", "TABLE names"]],
    [["-c", "COPY names TO STDOUT"]],
  ])("with %j has exactly the users", async (args) => {
    expect(await readOutput(await runPsql(args))).toEqual(usernames);
  });

  test.each([
    [["-x", "-c", "TABLE members"]],
    [["-c", "SELECT username AS login FROM names"]],
    [["-A", "-c", "SELECT username AS login FROM names"]],
  ])("with %j is refused", async (args) => {
    expect(await readOutput(await runPsql(args))).toBe("refused");
  });
});
