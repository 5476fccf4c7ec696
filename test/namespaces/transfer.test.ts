import { expect, test } from "@jest/globals";
import { createSqliteDatabase, describeEachDatabase } from "../harness/databases.ts";
import { getRefusalCode, openDibs } from "../harness/library.ts";
import { runDibs } from "../harness/service.ts";

const runCommand = (database, args, input) =>
  runDibs(args, { DIBS_DATABASE_URL: database.url }, { input });
const listClaims = (database) => database.sql("SELECT namespace, username FROM claims ORDER BY id");

const namespaces = ["", "acme", " acme ", "ACME", "NULL", "=1", 'a,"b"'];

async function createSourceDatabase() {
  const database = await createSqliteDatabase();
  const dibs = await openDibs(database);
  for (const namespace of namespaces)
    await dibs.registerUser({ namespace, username: "john", externalId: "1" });
  return { database, dibs };
}

describeEachDatabase("import", (createDatabase) => {
  test("reads a namespace column, and applies --namespace to the other rows", async () => {
    const database = await createDatabase();
    const input =
      "username,externalId,Namespace\njohn,1,acme\njohn,1,globex\njohn,1,\nJohn,2,acme\njane,1,acme\n";
    const { stdout } = await runCommand(database, ["import", "-", "--namespace", "other"], input);
    expect(stdout).toBe("3 imported (0 off policy), 0 existing, 2 rejected.\n");
    expect(await listClaims(database)).toEqual(
      ["acme", "globex", "other"].map((namespace) => ({ namespace, username: "john" })),
    );
  });

  test("restores the users and holds of every namespace from export --all", async () => {
    const source = await createSourceDatabase();
    for (const namespace of ["acme", "ACME"])
      await source.dibs.holdUsername({ namespace, username: "jane" });
    const { stdout: dump } = await runCommand(source.database, ["export", "--all"]);
    const database = await createDatabase();
    expect(await runCommand(database, ["import", "-"], dump)).toMatchObject({ status: 0 });
    expect(await listClaims(database)).toEqual(await listClaims(source.database));
    expect(await getRefusalCode((await openDibs(database)).namespace("ACME"), "jane")).toBe("HELD");
  });
});

test("a CSV export refuses a namespace with a carriage return", async () => {
  const { database, dibs } = await createSourceDatabase();
  await dibs.registerUser({ namespace: "acme\r", username: "jane" });
  expect(await runCommand(database, ["export", "--format", "csv"])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("Use --format jsonl"),
  });
});

test("a CSV export keeps every namespace exactly", async () => {
  const source = await createSourceDatabase();
  const { stdout } = await runCommand(source.database, ["export", "--format", "csv"]);
  const database = await createSqliteDatabase();
  await runCommand(database, ["import", "-"], stdout);
  expect(await listClaims(database)).toEqual(await listClaims(source.database));
});

test("export --namespace writes only that namespace", async () => {
  const { database } = await createSourceDatabase();
  const { stdout } = await runCommand(database, ["export", "--namespace", "acme"]);
  expect(JSON.parse(stdout)).toMatchObject({ username: "john", namespace: "acme" });
});

test("a plain list is imported into --namespace, under that namespace's policy", async () => {
  const database = await createSqliteDatabase();
  await (await openDibs(database)).updatePolicy({ namespace: "acme", maxLength: 4 });
  const { stdout } = await runCommand(
    database,
    ["import", "-", "--namespace", "acme"],
    "john\njohnny\n",
  );
  expect(stdout).toBe("2 imported (1 off policy), 0 existing, 0 rejected.\n");
  expect(await database.sql("SELECT DISTINCT namespace FROM claims")).toEqual([
    { namespace: "acme" },
  ]);
});

test("a row with an overlong namespace is rejected", async () => {
  const input = `{"username":"john","namespace":"${"a".repeat(129)}"}\n`;
  const { stderr } = await runCommand(await createSqliteDatabase(), ["import", "-"], input);
  expect(stderr).toContain("The namespace is longer than 128 characters");
});
