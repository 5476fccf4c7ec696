import { expect, test } from "@jest/globals";
import { openDibs } from "../harness/library.ts";
import { findPostgres } from "../harness/postgresServer.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { runDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { attachTable, createDatabaseWith } from "./attachHelpers.ts";
import { connect, createRole, runProgram } from "./connect.ts";

const describeWithPrograms = describeIfAvailable(findPostgres(), "PostgreSQL's server programs");
const attachArgs = ["attach", "--table", "User", "--column", "userName"];
const runCommand = (args, { url }) => runDibs(args, { DIBS_DATABASE_URL: url });
const isAvailable = async (dibs, name) => (await dibs.usernameAvailable(name)).available;
const waitUntilFilterUsed = (dibs) =>
  waitUntil(async () => (await dibs.usernameAvailable("nobody")).answeredBy === "FILTER");

const createApplicationDatabase = () =>
  createDatabaseWith(
    `CREATE TABLE "User" ("userName" TEXT); INSERT INTO "User" VALUES ('Grace'), ('GRACE')`,
  );

async function openAttached() {
  const database = await createApplicationDatabase();
  await attachTable(database, "User", "userName");
  const dibs = await openDibs(database);
  await waitUntilFilterUsed(dibs);
  return { database, dibs };
}

describeWithPrograms("an attached service", () => {
  test("uses the table from the first call after dibs attach", async () => {
    const database = await createApplicationDatabase();
    const dibs = await openDibs(database);
    expect(await isAvailable(dibs, "grace")).toBe(true);
    expect(await runCommand(attachArgs, database)).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('Attached public."User"."userName".'),
    });
    expect(await isAvailable(dibs, "grace")).toBe(false);
    await expect(dibs.registerUser({ username: "linus" })).rejects.toMatchObject({
      code: "READ_ONLY",
    });
  });

  test("uses dibs.claims from the first check after dibs detach --use-claims", async () => {
    const { database, dibs } = await openAttached();
    expect(await runCommand(["detach", "--use-claims"], database)).toMatchObject({ status: 0 });
    expect(await isAvailable(dibs, "grace")).toBe(true);
    await waitUntil(() => dibs.registerUser({ username: "linus" }).catch(() => false));
  });

  test("stops suggesting a name once the application inserts it", async () => {
    const { database, dibs } = await openAttached();
    const [suggestion] = await dibs.suggestions("grace", 1);
    await database.sql(`INSERT INTO "User" VALUES ('${suggestion}')`);
    expect(await dibs.suggestions("grace", 3)).not.toContain(suggestion);
  });

  test("reports a name available only after the last row with its key is deleted", async () => {
    const { database, dibs } = await openAttached();
    await database.sql(`DELETE FROM "User" WHERE "userName" = 'Grace'`);
    expect(await isAvailable(dibs, "grace")).toBe(false);
    await database.sql(`DELETE FROM "User" WHERE "userName" = 'GRACE'`);
    expect(await isAvailable(dibs, "grace")).toBe(true);
  });

  test("has no counter drift after the application's writes", async () => {
    const { database, dibs } = await openAttached();
    await database.sql(`DELETE FROM "User"; INSERT INTO "User" VALUES ('Linus')`);
    expect(await dibs.reconcile()).toMatchObject({
      keys: 1,
      countersTooLow: 0,
      countersTooHigh: 0,
    });
  });

  test.each([
    ["user", { username: "grace" }],
    ["users", {}],
    ["deleteUser", { username: "grace" }],
    ["deleteUser", { username: "nobody" }],
    ["renameUser", { id: "1", newUsername: "linus" }],
    ["holdUsername", { username: "linus" }],
    ["registerUser", { username: "grace" }],
  ])("rejects %s(%j) with READ_ONLY", async (method, input) => {
    const { dibs } = await openAttached();
    await expect(dibs[method](input)).rejects.toMatchObject({ code: "READ_ONLY" });
  });

  test.each([
    { alphabet: "unicode" },
    { ignoredCharacters: "." },
    { lookalikes: "refuse" },
    { cooldownSeconds: 1 },
  ])("does not start with %j", async (options) => {
    const database = await createApplicationDatabase();
    await attachTable(database, "User", "userName");
    await expect(openDibs(database, options)).rejects.toThrow(
      "An attached table cannot be served with",
    );
  });
});

describeWithPrograms("a service whose role does not own the table", () => {
  async function createRoles() {
    const database = await createApplicationDatabase();
    const application = await createRole(database);
    const service = await createRole(database);
    await database.sql(
      `ALTER TABLE "User" OWNER TO ${application.role}; CREATE SCHEMA dibs AUTHORIZATION ${service.role}`,
    );
    return { database, service, application, runAsApplication: await connect(application) };
  }

  async function attachWithPrintedScript() {
    const roles = await createRoles();
    const { status, stdout } = await runCommand([...attachArgs, "--print"], roles.service);
    expect(status).toBe(0);
    runProgram("psql", ["-X", "-v", "ON_ERROR_STOP=1", roles.database.url], stdout);
    return roles;
  }

  test("cannot attach, and --print does not attach either", async () => {
    const { database, service, application } = await createRoles();
    expect(await runCommand(attachArgs, service)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining(
        `Only the owner of public."User", ${application.role}, can attach it`,
      ),
    });
    expect(await runCommand([...attachArgs, "--print"], service)).toMatchObject({ status: 0 });
    expect(await database.sql("SELECT value FROM dibs.settings WHERE name = 'attached'")).toEqual([
      { value: "" },
    ]);
  });

  test("serves the table after an administrator runs the output of --print", async () => {
    const { service, runAsApplication } = await attachWithPrintedScript();
    await runAsApplication(`INSERT INTO "User" VALUES ('Before')`);
    const dibs = await openDibs(service);
    await waitUntilFilterUsed(dibs);
    await runAsApplication(`INSERT INTO "User" VALUES ('Linus')`);
    expect(await dibs.usernamesAvailable(["grace", "before", "linus"])).toMatchObject(
      Array(3).fill({ available: false }),
    );
  });

  test("cannot detach", async () => {
    const { service } = await attachWithPrintedScript();
    expect(await runCommand(["detach"], service)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("must be owner"),
    });
  });

  test("queries the database until the owner enables a disabled trigger", async () => {
    const { service, runAsApplication } = await attachWithPrintedScript();
    const dibs = await openDibs(service);
    await waitUntilFilterUsed(dibs);
    await runAsApplication(
      `ALTER TABLE "User" DISABLE TRIGGER dibs_feed; INSERT INTO "User" VALUES ('Unseen')`,
    );
    expect(await isAvailable(dibs, "unseen")).toBe(false);
    await expect(dibs.reconcile()).rejects.toMatchObject({ code: "UNAVAILABLE" });
    expect(await dibs.usernameAvailable("nobody")).toMatchObject({
      available: true,
      answeredBy: "DATABASE",
    });
    await runAsApplication(`ALTER TABLE "User" ENABLE ALWAYS TRIGGER dibs_feed`);
    await waitUntilFilterUsed(dibs);
    expect(await isAvailable(dibs, "unseen")).toBe(false);
  });

  test("starts without a filter while the trigger is disabled", async () => {
    const { service, runAsApplication } = await attachWithPrintedScript();
    await runAsApplication(`ALTER TABLE "User" DISABLE TRIGGER dibs_feed`);
    const dibs = await openDibs(service);
    expect(await dibs.isReady()).toBe(true);
    expect(await dibs.filter()).toBeNull();
  });

  test("is not ready after the column is renamed", async () => {
    const { service, runAsApplication } = await attachWithPrintedScript();
    const dibs = await openDibs(service);
    await runAsApplication(`ALTER TABLE "User" RENAME "userName" TO handle`);
    expect(await dibs.isReady()).toBe(false);
  });
});
