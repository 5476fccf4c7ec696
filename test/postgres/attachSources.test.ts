import { expect, test } from "@jest/globals";
import { buildAttachScript, listSources } from "../../src/storage/postgres/attach/commands.ts";
import { describePostgres } from "../harness/databases.ts";
import { openDibs, waitUntilFilterActive, getRefusalCode } from "../harness/library.ts";
import { openTestStore, scanKeys } from "../storage/helpers.ts";
import { attachTable, createDatabaseWith, detachTable, openWithFilter } from "./attachHelpers.ts";
import { connect, createRole, getCommitWhenBlockingSql } from "./connect.ts";

const schemaSql = `
  CREATE TABLE users (username TEXT, alias TEXT, deleted_at DATE, password TEXT);
  CREATE UNIQUE INDEX ON users (lower(username)) WHERE deleted_at IS NULL;
  CREATE TABLE groups (name TEXT);
  INSERT INTO users VALUES ('Grace', 'hopper', NULL), ('linus', NULL, '2020-01-01');
  INSERT INTO groups VALUES ('cyclists')`;
const softDelete = { where: "deleted_at IS NULL" };

async function createWithThreeSources() {
  const database = await createDatabaseWith(schemaSql);
  await attachTable(database, "users", "username", softDelete);
  await attachTable(database, "users", "alias");
  await attachTable(database, "groups", "name");
  return database;
}

async function listTaken(dibs, names) {
  const results = await dibs.usernamesAvailable(names);
  return results.filter((result) => !result.available).map((result) => result.username);
}

describePostgres("several sources", () => {
  const names = ["grace", "hopper", "cyclists", "linus", "nobody"];

  test("each make their names taken", async () => {
    const dibs = await openWithFilter(await createWithThreeSources());
    expect(await listTaken(dibs, names)).toEqual(["grace", "hopper", "cyclists"]);
  });

  test("each feed the filter without counter drift", async () => {
    const database = await createWithThreeSources();
    const dibs = await openWithFilter(database);
    await database.sql(`INSERT INTO users VALUES ('one', 'two'); INSERT INTO groups VALUES ('three');
      UPDATE users SET alias = username, username = NULL WHERE alias = 'hopper'`);
    const expected = ["one", "two", "three", "grace"];
    expect(await listTaken(dibs, [...expected, "hopper"])).toEqual(expected);
    expect(await dibs.reconcile()).toMatchObject({ countersTooLow: 0, countersTooHigh: 0 });
  });

  test("a new source applies from the next check", async () => {
    const database = await createDatabaseWith(schemaSql);
    await attachTable(database);
    const dibs = await openWithFilter(database);
    await attachTable(database, "groups", "name");
    expect(await getRefusalCode(dibs, "cyclists")).toBe("TAKEN");
  });

  test("detach --table removes only that table's sources, triggers and indexes", async () => {
    const database = await createWithThreeSources();
    const dibs = await openWithFilter(database);
    await detachTable(database, { table: "users" });
    expect(await listTaken(dibs, names)).toEqual(["cyclists"]);
    expect(
      await database.sql(`SELECT tgrelid::REGCLASS::TEXT AS name FROM pg_trigger WHERE tgname ~ '^dibs_feed(_[0-9]+)?$'
        UNION ALL SELECT tablename FROM pg_indexes WHERE indexname ~ '^dibs_'`),
    ).toEqual(Array(3).fill({ name: "groups" }));
  });

  test("detach --table names the attached tables if it matches none", async () => {
    await expect(detachTable(await createWithThreeSources(), { table: "people" })).rejects.toThrow(
      "people is not attached. The attached tables are: public.groups, public.users.",
    );
  });

  test("a dropped table makes checks UNAVAILABLE until it is detached", async () => {
    const database = await createWithThreeSources();
    const dibs = await openWithFilter(database);
    await database.sql("DROP TABLE groups");
    await attachTable(database, "users", "alias");
    await expect(dibs.usernameAvailable("nobody")).rejects.toMatchObject({ code: "UNAVAILABLE" });
    await detachTable(database, { table: "groups" });
    expect(await listTaken(dibs, names)).toEqual(["grace", "hopper"]);
  });

  test("attaching a renamed column replaces only its source", async () => {
    const database = await createWithThreeSources();
    await database.sql("ALTER TABLE users RENAME alias TO nickname");
    await attachTable(database, "users", "nickname");
    expect(await listSources(database)).toMatchObject(
      ["username", "nickname", "name"].map((column) => ({ column, problem: null })),
    );
  });

  test("attaching each column of a renamed table replaces its source", async () => {
    const database = await createWithThreeSources();
    await database.sql("ALTER TABLE users RENAME TO people");
    await attachTable(database, "people", "alias");
    await attachTable(database, "people", "username", softDelete);
    expect(await listSources(database)).toMatchObject(
      ["username", "alias", "name"].map((column) => ({ column, problem: null })),
    );
  });

  test("detach --table accepts the new name of a renamed table", async () => {
    const database = await createWithThreeSources();
    await database.sql("ALTER TABLE users RENAME TO people");
    await detachTable(database, { table: "people" });
    expect(await listSources(database)).toMatchObject([{ table: "public.groups" }]);
  });

  test("after one name column is dropped, writes succeed and checks are UNAVAILABLE", async () => {
    const database = await createWithThreeSources();
    const dibs = await openWithFilter(database);
    await database.sql("ALTER TABLE users DROP alias; INSERT INTO users VALUES ('margaret')");
    await expect(dibs.usernameAvailable("nobody")).rejects.toMatchObject({ code: "UNAVAILABLE" });
  });

  test("a scan whose snapshot precedes a table rewrite fails", async () => {
    const database = await createWithThreeSources();
    const store = await openTestStore(database);
    const runSql = await connect(database);
    await runSql("BEGIN; ALTER TABLE groups ALTER name TYPE VARCHAR(20)");
    const [error] = await Promise.all([
      scanKeys(store).catch((reason) => reason),
      runSql(getCommitWhenBlockingSql(1)),
    ]);
    expect(error).toMatchObject({ cause: { message: expect.stringContaining("was rewritten") } });
    expect((await scanKeys(store)).keys).toContain("cyclists");
  });

  test("repair recreates the dropped trigger of a later source", async () => {
    const database = await createWithThreeSources();
    await database.sql("DROP TRIGGER dibs_feed_3 ON groups");
    const store = await openTestStore(database);
    expect(await store.keySource.feed.repair()).toBe(true);
    expect((await scanKeys(store)).keys).toEqual(["cyclists", "grace", "hopper", "linus"]);
  });
});

describePostgres("--where", () => {
  test.each([
    ["out of", "UPDATE users SET deleted_at = now()", "grace", null],
    ["into", "UPDATE users SET deleted_at = NULL", "linus", "TAKEN"],
  ])("the next check sees a row that moves %s the predicate", async (_, sql, name, expected) => {
    const database = await createWithThreeSources();
    const dibs = await openWithFilter(database);
    await database.sql(sql);
    expect(await getRefusalCode(dibs, name)).toBe(expected);
  });

  test("applies to non-ASCII values", async () => {
    const database = await createWithThreeSources();
    await database.sql("INSERT INTO users VALUES ('ｏｎｅ', NULL, now()), ('ｔｗｏ', NULL, NULL)");
    expect(await listTaken(await openWithFilter(database), ["one", "two"])).toEqual(["two"]);
  });

  test("is replaced by a repeated attach", async () => {
    const database = await createWithThreeSources();
    await attachTable(database, "users", "username", { where: "users.deleted_at < now() -- old" });
    expect(await listTaken(await openWithFilter(database), ["grace", "linus"])).toEqual(["linus"]);
  });

  test("does not depend on the search path of the service", async () => {
    const database = await createDatabaseWith(`${schemaSql}; CREATE SCHEMA app;
      CREATE FUNCTION app.is_live(DATE) RETURNS BOOLEAN LANGUAGE sql RETURN $1 IS NULL`);
    const url = `${database.url}?options=-csearch_path%3Dapp,public`;
    await attachTable({ url }, "users", "username", { where: "is_live(deleted_at)" });
    expect(await listTaken(await openWithFilter(database), ["grace", "linus"])).toEqual(["grace"]);
  });

  test("a lookup reads no index that matches only the predicate", async () => {
    const database = await createWithThreeSources();
    const runSql = await connect(database);
    await runSql("BEGIN; SELECT dibs.claimed_keys('{grace,nobody}')");
    expect(
      await runSql(`SELECT relname FROM pg_class WHERE relnamespace = 'public'::REGNAMESPACE
        AND pg_stat_get_xact_numscans(oid) > 0 AND relname !~ '^dibs_'`),
    ).toEqual([]);
  });

  test.each([
    ["removed_at IS NULL", 'column "removed_at" does not exist'],
    ["username", "must be type boolean"],
    ["username IN (TABLE groups)", "cannot use subquery"],
    ["true), CHECK (false", "unbalanced parentheses"],
    ["true)); SELECT ((1", "multiple commands"],
    ["", "syntax error"],
  ])("rejects %j", async (where, message) => {
    const database = await createDatabaseWith(schemaSql);
    await expect(attachTable(database, "users", "username", { where })).rejects.toThrow(message);
  });

  test.each(["RENAME deleted_at TO removed_at", "DROP deleted_at", "ALTER deleted_at TYPE TEXT"])(
    "after %s, writes succeed and lookups are UNAVAILABLE",
    async (action) => {
      const database = await createDatabaseWith(schemaSql);
      await attachTable(database, "users", "username", {
        where: "deleted_at IS NULL OR deleted_at > current_date - 30",
      });
      const dibs = await openWithFilter(database);
      await database.sql(`ALTER TABLE users ${action}; INSERT INTO users VALUES ('margaret')`);
      await expect(dibs.usernameAvailable("margaret")).rejects.toMatchObject({
        code: "UNAVAILABLE",
      });
    },
  );
});

describePostgres("Dibs's own role", () => {
  async function createWithServiceRole() {
    const database = await createDatabaseWith(schemaSql);
    const service = await createRole(database);
    await database.sql(`CREATE SCHEMA dibs AUTHORIZATION ${service.role}`);
    return { database, service };
  }

  test("is granted SELECT on only the columns that its lookups read", async () => {
    const { database, service } = await createWithServiceRole();
    await database.sql(`ALTER TABLE users ADD is_local BOOLEAN;
      CREATE UNIQUE INDEX ON users (replace(username, '.', '')) WHERE is_local`);
    await attachTable(database, "users", "username", softDelete);
    const rows =
      await database.sql(`SELECT attname FROM pg_attribute WHERE attrelid = 'users'::REGCLASS
      AND has_column_privilege('${service.role}', attrelid, attnum, 'SELECT') ORDER BY attnum`);
    expect(rows.map((row) => row.attname)).toEqual(["username", "deleted_at", "is_local"]);
    expect(await listTaken(await openDibs(service), ["grace", "linus"])).toEqual(["grace"]);
  });

  test("owns every trigger function, and builds its filter", async () => {
    const { database, service } = await createWithServiceRole();
    await attachTable(database);
    await attachTable(database, "groups", "name");
    await waitUntilFilterActive(await openDibs(service));
    expect(
      await database.sql(`SELECT DISTINCT proowner::REGROLE::TEXT AS role FROM pg_proc
        WHERE pronamespace = 'dibs'::REGNAMESPACE`),
    ).toEqual([{ role: service.role }]);
  });

  test("can print a script with a predicate before it may read the table", async () => {
    const { service } = await createWithServiceRole();
    const options = { url: service.url, table: "users", column: "username", ...softDelete };
    expect(await buildAttachScript(options)).toContain(
      'GRANT SELECT ("username", "deleted_at") ON',
    );
  });
});

describePostgres("listSources", () => {
  test("returns the definition of each source", async () => {
    const [first] = await listSources(await createWithThreeSources());
    expect(first).toEqual({
      table: "public.users",
      column: "username",
      predicate: "(deleted_at IS NULL)",
      namespace: "",
      namespaceColumn: null,
      filterMode: "folded",
      problem: null,
      remedy: null,
    });
  });

  test("returns no source for a database without the schema dibs", async () => {
    expect(await listSources(await createDatabaseWith(schemaSql))).toEqual([]);
  });

  const attachCommand = "dibs attach --table public.groups --column name";
  test.each([
    [
      "ALTER TABLE groups RENAME TO teams",
      "no longer a table",
      "dibs detach --table public.groups",
    ],
    ["ALTER TABLE groups RENAME name TO slug", '"name" does not exist', attachCommand],
    ["ALTER TABLE groups DISABLE TRIGGER USER", "trigger is missing or disabled", attachCommand],
    ["ALTER TABLE groups DROP name, ADD name TEXT", "index is missing", attachCommand],
  ])("after %s, reports a problem for that source only", async (sql, problem, remedy) => {
    const database = await createWithThreeSources();
    await database.sql(sql);
    expect(await listSources(database)).toMatchObject([
      { problem: null },
      { problem: null },
      { problem: expect.stringContaining(problem), remedy: expect.stringContaining(remedy) },
    ]);
  });
});
