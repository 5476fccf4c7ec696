import { once } from "node:events";
import { expect, test } from "@jest/globals";
import { describeEachDatabase, createSqliteDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { runDibs, spawnDibs } from "../harness/service.ts";

const runCommand = (database, args, input) =>
  runDibs(args, { DIBS_DATABASE_URL: database.url }, { input });

const users = [
  ["Alice", "a,1", "2024-01-02T03:04:05.678Z", "3"],
  ["=cmd()", "-1", "1969-12-31T23:59:59.999Z", "4"],
  ["'=quoted", "x;=y", "0001-01-01T00:00:00.000Z", "9"],
  ['李 "Lee"', null, "9999-12-31T23:59:59.999Z", "4503599627370496"],
].map(([username, externalId, createdAt, dibsId]) => ({ username, externalId, createdAt, dibsId }));
const jsonLines = users.map((user) => `${JSON.stringify(user)}\n`).join("");

describeEachDatabase("an export", (createDatabase) => {
  async function copyUsers(format) {
    const [source, target] = [await createSqliteDatabase(), await createDatabase()];
    await runCommand(source, ["import", "-"], jsonLines);
    const exported = await runCommand(source, ["export", "--format", format]);
    expect(await runCommand(target, ["import", "-"], exported.stdout)).toMatchObject({ status: 0 });
    return target;
  }

  test.each(["jsonl", "csv"])("from SQLite as %s round-trips every user", async (format) => {
    const result = await runCommand(await copyUsers(format), ["export"]);
    expect(result).toEqual({ status: 0, stdout: jsonLines, stderr: "" });
  });

  test.each(["jsonl", "csv"])("imported as %s advances the id sequence", async (format) => {
    const dibs = await openDibs(await copyUsers(format));
    const { user } = await dibs.registerUser({ username: "later" });
    expect(Number(user.id)).toBeGreaterThan(2 ** 52);
  });

  test("omits holds", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await dibs.registerUser({ username: "alice" });
    await dibs.holdUsername({ username: "held" });
    const { stdout } = await runCommand(database, ["export"]);
    expect(JSON.parse(stdout)).toMatchObject({ username: "alice" });
  });

  test("exits 1 if the database does not exist", async () => {
    expect(await runCommand(await createDatabase(), ["export"])).toMatchObject({
      status: 1,
      stdout: "",
      stderr: expect.stringMatching(/^dibs: There is no Dibs database at .*\n$/),
    });
  });
});

test("no CSV cell is a formula", async () => {
  const database = await createSqliteDatabase();
  await runCommand(database, ["import", "-"], jsonLines);
  expect((await runCommand(database, ["export", "--format", "csv"])).stdout.split("\n", 4)).toEqual(
    [
      "username,externalId,createdAt,dibsId",
      'Alice,"a,1",2024-01-02T03:04:05.678Z,3',
      "'=cmd(),'-1,1969-12-31T23:59:59.999Z,4",
      "''=quoted,\"x;=y\",0001-01-01T00:00:00.000Z,9",
    ],
  );
});

const manyNames = Array.from({ length: 20_001 }, (_, index) => `name${index}`);

async function createLargeDatabase() {
  const database = await createSqliteDatabase();
  await runCommand(database, ["import", "-"], manyNames.join("\n"));
  return database;
}

test("export writes every page", async () => {
  const { stdout } = await runCommand(await createLargeDatabase(), ["export"]);
  const lines = stdout.trim().split("\n");
  expect(lines.map((line) => JSON.parse(line).username)).toEqual(manyNames);
});

test("export exits 0 when the consumer closes the pipe", async () => {
  const database = await createLargeDatabase();
  const { child, exited } = spawnDibs(["export"], { DIBS_DATABASE_URL: database.url });
  await once(child.stdout, "data");
  child.stdout.destroy();
  expect(await exited).toMatchObject({ status: 0, stderr: "" });
});
