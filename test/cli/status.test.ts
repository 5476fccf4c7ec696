import { copyFileSync, readdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "@jest/globals";
import Sqlite from "better-sqlite3";
import { countRows } from "../../src/storage/sqlite/rowCount.ts";
import {
  createPostgresDatabase,
  createSqliteDatabase,
  describeEachDatabase,
  describePostgres,
} from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { runDibs } from "../harness/service.ts";

const runCommand = (database, args, env = {}) =>
  runDibs(args, { DIBS_DATABASE_URL: database.url, ...env });

async function readStatus(database, env) {
  const { status, stdout, stderr } = await runCommand(database, ["status", "--json"], env);
  expect(stderr).toBe("");
  return { exitStatus: status, ...JSON.parse(stdout) };
}

const createExactCount = (value) => ({ value, isEstimate: false });

describeEachDatabase("dibs status", (createDatabase) => {
  async function createMigratedDatabase() {
    const database = await createDatabase();
    await (await openDibs(database)).close();
    return database;
  }

  test("reports row counts and the last reconciliation beside a running instance", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database, { cooldownSeconds: 600 });
    for (const username of ["ann", "bob", "carol"]) await dibs.registerUser({ username });
    await dibs.deleteUser({ username: "carol" });
    await dibs.holdUsername({ username: "dave" });
    await dibs.updatePolicy({ minLength: 4 });
    const { finishedAt } = await dibs.reconcile();
    const [{ count }] = await database.sql("SELECT count(*) AS count FROM changes");

    expect(await readStatus(database)).toMatchObject({
      exitStatus: 0,
      isHealthy: true,
      database: { kind: database.kind },
      schema: { version: expect.stringMatching(/^\d{4}_/), pendingMigrations: [] },
      rowCounts: {
        claims: createExactCount(4),
        holds: createExactCount(1),
        cooldowns: createExactCount(1),
        policies: createExactCount(1),
      },
      feed: { rowCount: createExactCount(Number(count)) },
      lastReconciliation: { finishedAt: finishedAt.toISOString(), keys: 4 },
    });
  });

  test("prints text by default", async () => {
    const { stdout } = await runCommand(await createMigratedDatabase(), ["status"]);
    expect(stdout).toMatch(
      /^Database .+\nSchema .+\nSource +claims\nRows +claims: 0, [^]+\nHealth +healthy\n$/,
    );
  });

  test("is unhealthy if a trigger is missing", async () => {
    const database = await createMigratedDatabase();
    await database.sql(
      `DROP TRIGGER ${database.kind === "sqlite" ? "claims_feed_insert" : "dibs_feed_insert ON claims"}`,
    );
    expect(await readStatus(database)).toMatchObject({
      exitStatus: 1,
      problems: [expect.stringContaining("triggers")],
    });
  });

  test("is unhealthy under DIBS_REQUIRE_ATTACHED if no table is attached", async () => {
    const env = { DIBS_REQUIRE_ATTACHED: "true" };
    expect(await readStatus(await createMigratedDatabase(), env)).toMatchObject({
      exitStatus: 1,
      problems: [expect.stringContaining("no table is attached")],
    });
  });

  test("fails if there is no database", async () => {
    expect(await runCommand(await createDatabase(), ["status"])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("There is no Dibs database"),
    });
  });
});

test("dibs status reports pending migrations, and modifies no file", async () => {
  const database = await createSqliteDatabase();
  copyFileSync(new URL("../fixtures/release/0.1.0/sqlite.db", import.meta.url), database.path);
  const expectedBytes = readFileSync(database.path);
  expect(await readStatus(database)).toMatchObject({
    exitStatus: 1,
    schema: { version: "0001_initial", pendingMigrations: expect.arrayContaining(["0003_keys"]) },
  });
  expect(readFileSync(database.path).equals(expectedBytes)).toBe(true);
  expect(readdirSync(dirname(database.path))).toEqual(["dibs.db"]);
});

test.each([
  ["consecutive ids", "n"],
  ["ids of increasing distance", "n * n"],
  ["ids of decreasing distance", "200000 * 200000 - n * n + 1"],
  ["distant clusters of ids", "n + (n > 150000) * 1000000000 + (n = 200000) * 1000000000000000"],
])("the SQLite row count estimate for %s is within 5%%", (_title, idSql) => {
  const connection = new Sqlite(":memory:").exec(`
    CREATE TABLE items (id INTEGER PRIMARY KEY);
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 200000)
    INSERT INTO items SELECT ${idSql} FROM numbers`);
  const { value, isEstimate } = countRows(connection, "items");
  connection.close();
  expect(isEstimate).toBe(true);
  expect(Math.abs(value / 200_000 - 1)).toBeLessThan(0.05);
});

describePostgres("dibs status while attached", () => {
  async function createAttachedDatabase() {
    const database = await createPostgresDatabase();
    await database.sql(`CREATE TABLE users (login TEXT, domain TEXT); CREATE TABLE teams (name TEXT);
      INSERT INTO users VALUES ('ann', NULL), ('bob', 'remote.example')`);
    const attachArgs = ["attach", "--table", "users", "--column", "login"];
    await runCommand(database, [...attachArgs, "--where", "domain IS NULL"]);
    return database;
  }

  test("reports each source's own health", async () => {
    const database = await createAttachedDatabase();
    await runCommand(database, ["attach", "--table", "teams", "--column", "name"]);
    await database.sql("ALTER TABLE teams RENAME name TO title");
    expect(await readStatus(database)).toMatchObject({
      exitStatus: 1,
      problems: [expect.stringMatching(/^public\.teams\.name: .*dibs attach/)],
      sources: [
        { table: "public.users", problem: null, rowCount: createExactCount(2) },
        { table: "public.teams", problem: expect.any(String) },
      ],
    });
  });

  test("estimates the row count of a large table", async () => {
    const database = await createAttachedDatabase();
    await database.sql(`ALTER TABLE users DISABLE TRIGGER USER;
      INSERT INTO users SELECT n FROM generate_series(1, 120000) AS n; ANALYZE users`);
    await runCommand(database, ["attach", "--table", "users", "--column", "login"]);
    const { sources } = await readStatus(database);
    expect(sources[0].rowCount).toEqual({ value: expect.closeTo(120_000, -4), isEstimate: true });
  });

  test("is unhealthy after a detach", async () => {
    const database = await createAttachedDatabase();
    await runCommand(database, ["detach"]);
    expect(await readStatus(database)).toMatchObject({
      exitStatus: 1,
      problems: [expect.stringContaining("There is no source")],
    });
  });

  test("prints a source's predicate, and no password", async () => {
    const url = new URL((await createAttachedDatabase()).url);
    url.password ||= "short-pw";
    const { stdout } = await runCommand({ url: url.href }, ["status"]);
    expect(stdout).toMatch(/Source +public\.users\.login where .*domain IS NULL.* \(healthy/);
    expect(stdout).not.toContain(`:${url.password}@`);
  });
});
