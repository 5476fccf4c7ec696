import { expect, test } from "@jest/globals";
import { describePostgres } from "../harness/databases.ts";
import { getRefusalCode } from "../harness/library.ts";
import { attachTable, createDatabaseWith, openWithFilter } from "./attachHelpers.ts";
import { connect } from "./connect.ts";

const byTenant = { namespaceColumn: "tenant" };

async function openTenants(type = "INT", setupSql = "") {
  const database = await createDatabaseWith(`CREATE TYPE region AS ENUM ('North', 'South');
    CREATE TABLE users (username TEXT, tenant ${type}); ${setupSql}`);
  await attachTable(database, "users", "username", byTenant);
  return { database, dibs: await openWithFilter(database) };
}

/** Returns those of `namespaces` in which `username` is taken. */
async function listTakenIn(dibs, username, namespaces) {
  const codes = await Promise.all(
    namespaces.map((namespace) => getRefusalCode(dibs.namespace(namespace), username)),
  );
  return namespaces.filter((_, index) => codes[index] === "TAKEN");
}

describePostgres("--namespace", () => {
  test("confines a source to its namespace", async () => {
    const database = await createDatabaseWith(
      "CREATE TABLE users AS SELECT 'John' AS username, 'Acme' AS slug",
    );
    await attachTable(database);
    await attachTable(database, "users", "slug", { namespace: "it's %s" });
    const dibs = await openWithFilter(database);
    expect(await listTakenIn(dibs, "john", ["", "it's %s"])).toEqual([""]);
    expect(await listTakenIn(dibs, "acme", ["", "it's %s"])).toEqual(["it's %s"]);
  });

  test("attaches one column once for each namespace", async () => {
    const database = await createDatabaseWith(`CREATE TABLE users (username TEXT, kind TEXT);
      INSERT INTO users VALUES ('john', 'person'), ('acme', 'team')`);
    for (const namespace of ["person", "team"]) {
      await attachTable(database, "users", "username", {
        namespace,
        where: `kind = '${namespace}'`,
      });
    }
    const dibs = await openWithFilter(database);
    expect(await listTakenIn(dibs, "john", ["", "person", "team"])).toEqual(["person"]);
  });

  test.each([
    [{ namespace: "a", ...byTenant }, "not both"],
    [{ namespace: "a".repeat(129) }, "128"],
    [{ namespaceColumn: "team" }, "has no column team"],
  ])("rejects %j", async (options, message) => {
    const database = await createDatabaseWith("CREATE TABLE users (username TEXT, tenant INT)");
    await expect(attachTable(database, "users", "username", options)).rejects.toThrow(message);
  });
});

describePostgres("--namespace-column", () => {
  test.each([
    ["INT", "1", "2"],
    ["UUID", "00000000-0000-4000-8000-00000000000a", "00000000-0000-4000-8000-00000000000b"],
    ["VARCHAR(9)", "Né", "né"],
    ["region", "North", "South"],
    ["DATE", "2020-01-02", "2020-02-01"],
  ])("of type %s: the next check sees a row that moves", async (type, first, second) => {
    const { database, dibs } = await openTenants(type);
    await database.sql(
      `SET DateStyle = German; INSERT INTO users VALUES ('John', '${first}'); RESET DateStyle`,
    );
    expect(await listTakenIn(dibs, "john", ["", first, second])).toEqual([first]);
    await database.sql(`UPDATE users SET tenant = '${second}'`);
    expect(await listTakenIn(dibs, "john", ["", first, second])).toEqual([second]);
    expect(await dibs.reconcile()).toMatchObject({ countersTooLow: 0, countersTooHigh: 0 });
  });

  test("treats NULL as the default namespace", async () => {
    const { dibs } = await openTenants("INT", "INSERT INTO users VALUES ('john', NULL)");
    expect(await listTakenIn(dibs, "john", ["", "1"])).toEqual([""]);
  });

  test("answers a name that only another tenant has from the filter", async () => {
    const { dibs } = await openTenants("INT", "INSERT INTO users VALUES ('john', 1)");
    expect(await dibs.namespace("2").usernameAvailable("john")).toMatchObject({
      available: true,
      answeredBy: "FILTER",
    });
  });

  test("applies to non-ASCII values", async () => {
    const { dibs } = await openTenants("INT", "INSERT INTO users VALUES ('ｊｏｈｎ', 1)");
    expect(await listTakenIn(dibs, "john", ["", "1", "2"])).toEqual(["1"]);
  });

  test("applies to a custom equality", async () => {
    const { dibs } = await openTenants(
      "INT",
      `CREATE UNIQUE INDEX ON users (tenant, translate(username, 'é', 'e'));
       INSERT INTO users VALUES ('josé', 1)`,
    );
    expect(await listTakenIn(dibs, "jose", ["", "1", "2"])).toEqual(["1"]);
  });

  test("follows a renamed enum label", async () => {
    const { database, dibs } = await openTenants(
      "region",
      "INSERT INTO users VALUES ('john', 'North')",
    );
    await database.sql("ALTER TYPE region RENAME VALUE 'North' TO 'Arctic'");
    expect(await listTakenIn(dibs, "john", ["North", "Arctic"])).toEqual(["Arctic"]);
  });

  test("a lookup reads one index entry, however many tenants have the name", async () => {
    const { database } = await openTenants(
      "INT",
      "INSERT INTO users SELECT 'john', n FROM generate_series(1, 2000) AS n; ANALYZE users",
    );
    const runSql = await connect(database);
    await runSql("BEGIN; SELECT dibs.claimed_keys('{john}', NULL, '{999}')");
    expect(
      await runSql(`SELECT pg_stat_get_xact_tuples_returned(oid)::INT AS "entryCount"
        FROM pg_class WHERE relname LIKE 'dibs_key_%'`),
    ).toEqual([{ entryCount: 1 }]);
  });

  test("accepts a value that is too long for an index entry", async () => {
    const { database } = await openTenants("TEXT");
    expect(
      await database.sql(`INSERT INTO users SELECT 'é', string_agg(md5(n::TEXT), '')
        FROM generate_series(1, 500) AS n RETURNING username`),
    ).toHaveLength(1);
  });

  test.each(["RENAME tenant TO team", "DROP tenant"])(
    "after %s, writes succeed and checks are UNAVAILABLE",
    async (action) => {
      const { database, dibs } = await openTenants();
      const runSql = await connect(database);
      await runSql("INSERT INTO users VALUES ('john', 1)");
      await runSql(`ALTER TABLE users ${action}; INSERT INTO users VALUES ('jane')`);
      await expect(dibs.usernameAvailable("jane")).rejects.toMatchObject({ code: "UNAVAILABLE" });
    },
  );

  test("tracks writes after its type changes", async () => {
    const { database, dibs } = await openTenants();
    const runSql = await connect(database);
    await runSql("INSERT INTO users VALUES ('john', 1); ALTER TABLE users ALTER tenant TYPE TEXT");
    await dibs.reconcile();
    await runSql("INSERT INTO users VALUES ('john', 'acme')");
    expect(await listTakenIn(dibs, "john", ["1", "2", "acme"])).toEqual(["1", "acme"]);
  });
});
