import { expect, test } from "@jest/globals";
import { listSources } from "../../src/storage/postgres/attach/commands.ts";
import { describePostgres } from "../harness/databases.ts";
import { getRefusalCode } from "../harness/library.ts";
import { openTestStore, scanKeys } from "../storage/helpers.ts";
import { attachTable, createDatabaseWith, openWithFilter } from "./attachHelpers.ts";
import { connect, createRole } from "./connect.ts";

describePostgres("a session that wrote before a column's type was dropped", () => {
  test.each([
    ["a domain", "ALTER TABLE users ALTER username TYPE TEXT; DROP DOMAIN handle"],
    [
      "an enum",
      `CREATE TYPE new_realm AS ENUM ('staff');
       ALTER TABLE users ALTER realm TYPE new_realm USING realm::TEXT::new_realm; DROP TYPE realm`,
    ],
  ])("still writes and feeds the filter, for %s", async (_, migrationSql) => {
    const database = await createDatabaseWith(`CREATE DOMAIN handle AS TEXT;
      CREATE TYPE realm AS ENUM ('staff', 'guest'); CREATE TABLE users (username handle, realm realm)`);
    await attachTable(database, "users", "username", { namespaceColumn: "realm" });
    const runSql = await connect(database);
    await runSql("INSERT INTO users VALUES ('grace', 'staff')");
    await database.sql(migrationSql);
    const dibs = await openWithFilter(database);
    await runSql("INSERT INTO users VALUES ('linus', 'staff')");
    expect(await getRefusalCode(dibs.namespace("staff"), "linus")).toBe("TAKEN");
  });
});

// PostgreSQL resolves an unknown column name that equals the table's as the whole row.
describePostgres("a renamed column that had the name of its table", () => {
  const renameSql = "ALTER TABLE handle RENAME handle TO slug";

  async function createWithSource(column, options) {
    const database = await createDatabaseWith(
      "CREATE TABLE handle (handle TEXT, username TEXT); INSERT INTO handle VALUES ('grace', 'grace')",
    );
    await attachTable(database, "handle", column, options);
    return database;
  }

  test.each([
    ["name", "handle", {}],
    ["namespace", "username", { namespaceColumn: "handle" }],
    ["predicate", "username", { where: "handle = 'grace' OR handle IS NULL" }],
  ])("makes lookups fail if it is the %s column", async (_, column, options) => {
    const database = await createWithSource(column, options);
    await database.sql(renameSql);
    expect(await listSources(database)).toMatchObject([
      { problem: 'Lookups fail: column "handle" does not exist.' },
    ]);
  });

  test("makes checks UNAVAILABLE", async () => {
    const database = await createWithSource("handle");
    const dibs = await openWithFilter(database);
    await database.sql(renameSql);
    await expect(dibs.usernameAvailable("grace")).rejects.toMatchObject({ code: "UNAVAILABLE" });
  });

  test("makes the filter's scan fail", async () => {
    const database = await createWithSource("handle");
    const store = await openTestStore(database);
    await database.sql(renameSql);
    await expect(scanKeys(store)).rejects.toMatchObject({
      cause: { message: 'column "handle" does not exist' },
    });
  });
});

describePostgres("a predicate", () => {
  test("that reads the whole row is rejected", async () => {
    const database = await createDatabaseWith("CREATE TABLE users (username TEXT, password TEXT)");
    await expect(
      attachTable(database, "users", "username", { where: "to_jsonb(users) ? 'username'" }),
    ).rejects.toThrow("it refers to the whole row");
  });

  async function createWithBans() {
    const database = await createDatabaseWith(`CREATE TABLE users (id INT, username TEXT);
      INSERT INTO users VALUES (1, 'grace'); CREATE TABLE bans (id INT);
      CREATE FUNCTION is_allowed(INT) RETURNS BOOLEAN LANGUAGE plpgsql
        AS 'BEGIN RETURN $1 NOT IN (TABLE public.bans); END'`);
    const { role } = await createRole(database);
    await database.sql(`CREATE SCHEMA dibs AUTHORIZATION ${role}`);
    return { database, role };
  }
  const options = { where: "is_allowed(id)" };

  test("that Dibs's role cannot evaluate is rejected", async () => {
    const { database } = await createWithBans();
    await expect(attachTable(database, "users", "username", options)).rejects.toThrow(
      "permission denied for table bans",
    );
  });

  test("that Dibs's role can no longer evaluate makes its source unhealthy", async () => {
    const { database, role } = await createWithBans();
    await database.sql(`GRANT SELECT ON bans TO ${role}`);
    await attachTable(database, "users", "username", options);
    await database.sql(`REVOKE SELECT ON bans FROM ${role}`);
    expect(await listSources(database)).toMatchObject([
      { problem: "Lookups fail: permission denied for table bans." },
    ]);
  });
});
