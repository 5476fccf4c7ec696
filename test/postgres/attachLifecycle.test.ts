import { expect, test } from "@jest/globals";
import { buildAttachScript } from "../../src/storage/postgres/attach/commands.ts";
import { describePostgres } from "../harness/databases.ts";
import { openDibs, waitUntilFilterActive, getRefusalCode } from "../harness/library.ts";
import { serveDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import {
  attachTable,
  blockedIndexBuildsSql,
  blockIndexBuildSql,
  createDatabaseWith,
  detachTable,
} from "./attachHelpers.ts";
import { connect, setDefault } from "./connect.ts";

const createApplicationDatabase = () =>
  createDatabaseWith("CREATE TABLE users AS SELECT 'Grace' AS username");

async function expectUnavailable(dibs) {
  await expect(dibs.usernameAvailable("grace")).rejects.toMatchObject({ code: "UNAVAILABLE" });
  expect(await dibs.isReady()).toBe(false);
}

async function blockIndexBuild(database) {
  const runSql = await connect(database);
  await runSql(blockIndexBuildSql);
  return runSql;
}

describePostgres("a database without a source of names", () => {
  async function openDetached() {
    const database = await createApplicationDatabase();
    await attachTable(database);
    const dibs = await openDibs(database);
    await waitUntilFilterActive(dibs);
    await detachTable(database);
    return { database, dibs };
  }

  test("is UNAVAILABLE after detach, also once the filter is rebuilt", async () => {
    const { dibs } = await openDetached();
    await expectUnavailable(dibs);
    await waitUntilFilterActive(dibs);
    await expectUnavailable(dibs);
  });

  test("serves the table again after attach", async () => {
    const { database, dibs } = await openDetached();
    await attachTable(database);
    expect(await getRefusalCode(dibs, "grace")).toBe("TAKEN");
  });

  test("serves dibs.claims after detach --use-claims", async () => {
    const { database, dibs } = await openDetached();
    await detachTable(database, { useClaims: true });
    expect(await dibs.registerUser({ username: "grace" })).toMatchObject({ created: true });
  });

  test("is UNAVAILABLE after a failed attach", async () => {
    const database = await createApplicationDatabase();
    const dibs = await openDibs(database);
    await waitUntilFilterActive(dibs);
    await expect(attachTable(database, "missing")).rejects.toThrow("There is no table");
    await expectUnavailable(dibs);
  });

  test("is UNAVAILABLE after an interrupted attach", async () => {
    const database = await createApplicationDatabase();
    const dibs = await openDibs(database);
    const runSql = await blockIndexBuild(database);
    const failure = attachTable(database).catch((error) => error);
    const terminateSql = `SELECT pg_terminate_backend(pid) ${blockedIndexBuildsSql}`;
    await waitUntil(async () => (await database.sql(terminateSql)).length > 0);
    expect(await failure).toMatchObject({ name: "SetupError" });
    await runSql("COMMIT");
    await expectUnavailable(dibs);
  });

  test("with DIBS_REQUIRE_ATTACHED, fails /readyz until a table is attached", async () => {
    const database = await createApplicationDatabase();
    const env = { DIBS_DATABASE_URL: database.url, DIBS_REQUIRE_ATTACHED: "true" };
    const service = await serveDibs(env, { waitUntilReady: false });
    const getStatus = async () => (await fetch(`${service.url}/readyz`)).status;
    // /readyz also fails during the first filter build.
    await waitUntil(
      async () => (await service.graphql("{ filter { inUse } }")).data?.filter?.inUse,
    );
    expect(await getStatus()).toBe(503);
    await attachTable(database);
    await waitUntil(async () => (await getStatus()) === 200);
  });

  test("with requireAttached, neither reads nor writes dibs.claims", async () => {
    const database = await createApplicationDatabase();
    await attachTable(database);
    const dibs = await openDibs(database, { requireAttached: true });
    await detachTable(database, { useClaims: true });
    await expectUnavailable(dibs);
    await waitUntilFilterActive(dibs);
    await expectUnavailable(dibs);
    await expect(dibs.registerUser({ username: "grace" })).rejects.toMatchObject({
      code: "READ_ONLY",
    });
  });
});

describePostgres("attach", () => {
  test("does not interrupt a Dibs that has claims when it fails", async () => {
    const database = await createApplicationDatabase();
    const dibs = await openDibs(database);
    await dibs.registerUser({ username: "linus" });
    await expect(attachTable(database)).rejects.toThrow("dibs.claims has rows");
    expect(await getRefusalCode(dibs, "linus")).toBe("TAKEN");
  });

  test("is named in the start-up log", async () => {
    const database = await createApplicationDatabase();
    await attachTable(database);
    const service = await serveDibs({ DIBS_DATABASE_URL: database.url });
    expect(service.logs()).toContainEqual(
      expect.objectContaining({ source: "public.users.username" }),
    );
  });

  test("fails readiness of an instance whose settings are incompatible with it", async () => {
    const database = await createApplicationDatabase();
    const dibs = await openDibs(database, { alphabet: "unicode" });
    await attachTable(database);
    expect(await dibs.isReady()).toBe(false);
  });

  test.each([
    ["attach", attachTable],
    ["attach --print", ({ url }) => buildAttachScript({ url, table: "users", column: "username" })],
    ["serve", openDibs],
  ])("%s refuses a FOR ALL TABLES publication before creating a table", async (_, runCommand) => {
    const database = await createApplicationDatabase();
    await database.sql("CREATE PUBLICATION everything FOR ALL TABLES");
    await expect(runCommand(database)).rejects.toThrow(
      /everything is FOR ALL TABLES.*SET PUBLICATION/,
    );
    expect(await database.sql("SELECT FROM pg_tables WHERE schemaname = 'dibs'")).toEqual([]);
  });

  test("refused for a publication, makes an existing schema UNAVAILABLE", async () => {
    const database = await createApplicationDatabase();
    const dibs = await openDibs(database);
    await database.sql("CREATE PUBLICATION everything FOR ALL TABLES");
    await expect(attachTable(database)).rejects.toThrow("everything is FOR ALL TABLES");
    await expectUnavailable(dibs);
  });

  test("is not cancelled by the server's statement_timeout and transaction_timeout", async () => {
    const database = await createApplicationDatabase();
    const monitorSql = await connect(database);
    const runSql = await blockIndexBuild(database);
    const timeouts = await monitorSql(
      "SELECT name FROM pg_settings WHERE name IN ('statement_timeout', 'transaction_timeout')",
    );
    for (const { name } of timeouts) await setDefault(database, `${name} = '500ms'`);
    const attaching = attachTable(database);
    const overdueSql = `SELECT ${blockedIndexBuildsSql} AND clock_timestamp() > xact_start + '700ms'`;
    await Promise.race([
      attaching,
      waitUntil(async () => (await monitorSql(overdueSql)).length > 0),
    ]);
    await runSql("COMMIT");
    await expect(attaching).resolves.toBeUndefined();
  });
});
