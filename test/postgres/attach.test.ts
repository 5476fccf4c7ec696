import { expect, test } from "@jest/globals";
import { buildAttachScript } from "../../src/storage/postgres/attach/commands.ts";
import { describePostgres } from "../harness/databases.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import {
  attachTable,
  blockedIndexBuildsSql,
  blockIndexBuildSql,
  createAttachedDatabase,
  createDatabaseWith,
  detachTable,
} from "./attachHelpers.ts";
import {
  createClaim,
  createUser,
  findKeys,
  followFeed,
  noChanges,
  openTestStore,
  scanKeys,
} from "../storage/helpers.ts";
import {
  connect,
  createRole,
  getInsertSql,
  setDefault,
  waitUntilBlockedOnLock,
} from "./connect.ts";

const usersSql = "CREATE TABLE users (id SERIAL PRIMARY KEY, username TEXT, bio TEXT)";
const partitionedSql = `
  CREATE TABLE users (id INT, username TEXT) PARTITION BY RANGE (id);
  CREATE TABLE low PARTITION OF users FOR VALUES FROM (0) TO (10);
  CREATE SCHEMA archive;
  CREATE TABLE high PARTITION OF users FOR VALUES FROM (10) TO (100) PARTITION BY HASH (id);
  CREATE TABLE archive.high0 PARTITION OF high FOR VALUES WITH (MODULUS 1, REMAINDER 0)`;
const keySql = 'lower(btrim(username::text) COLLATE "C")';
const fingerprintChanged = { resyncReason: "the table or its triggers have changed" };

const adaSql = "INSERT INTO users (username) VALUES ('Ada')";

async function openAttached(sql = usersSql, ...names) {
  const database = await createAttachedDatabase(sql, ...names);
  const store = await openTestStore(database);
  return { database, store, read: await followFeed(store) };
}

/** The triggers, indexes and columns outside Dibs's own schema. */
async function listApplicationObjects(database) {
  const rows = await database.sql(`
    SELECT relname || ' ' || name AS item FROM pg_class JOIN (
      SELECT tgrelid, tgname::TEXT FROM pg_trigger
      UNION ALL SELECT indrelid, pg_get_indexdef(indexrelid) || ' valid:' || indisvalid FROM pg_index
      UNION ALL SELECT attrelid, attname FROM pg_attribute WHERE attnum > 0
    ) AS objects (relid, name) ON relid = oid
    WHERE relnamespace::REGNAMESPACE::TEXT IN ('public', 'archive') ORDER BY 1`);
  return rows.map((row) => row.item);
}

const listKeyIndexes = async (database) =>
  (await listApplicationObjects(database)).filter((item) => /CREATE INDEX dibs_key_/.test(item));

describePostgres("attach", () => {
  const irregularRowsSql = `${usersSql};
    INSERT INTO users (username) VALUES ('Ada'), (' ADA '), (NULL), ('É x!'), ('')`;

  test("scans the key of every non-NULL value, duplicates included", async () => {
    const { store } = await openAttached(irregularRowsSql);
    expect((await scanKeys(store)).keys).toEqual(["", "ada", "ada", "é x!"]);
    expect(await findKeys(store, ["ada"])).toEqual(["ada"]);
  });

  test("keeps a key claimed when one of two rows with it is deleted", async () => {
    const { database, store, read } = await openAttached(irregularRowsSql);
    await database.sql("DELETE FROM users WHERE username = 'Ada'");
    expect(await read()).toEqual({ added: [], removed: ["ada"] });
    expect(await store.keySource.findClaimedKeys(["ada", "bob"])).toEqual({
      all: ["ada"],
      temporary: [],
      isAttached: true,
    });
  });

  test("records no change for an update that keeps the key", async () => {
    const { database, read } = await openAttached(irregularRowsSql);
    await database.sql(
      "UPDATE users SET bio = 'hi'; UPDATE users SET username = 'ada' WHERE id = 2",
    );
    expect(await read()).toEqual(noChanges);
  });

  test("records updates to and from NULL", async () => {
    const { database, store, read } = await openAttached(
      `${usersSql}; INSERT INTO users (username) VALUES (' ADA '), (NULL)`,
    );
    await database.sql("UPDATE users SET username = CASE id WHEN 2 THEN 'Bob' END");
    expect(await read()).toEqual({ added: ["bob"], removed: ["ada"] });
    expect(await findKeys(store, ["ada", "bob"])).toEqual(["bob"]);
  });

  test.each([
    ["citext", "CREATE EXTENSION citext; CREATE TABLE t (name CITEXT UNIQUE)", "t", "name"],
    ["char(n)", "CREATE TABLE t (name CHAR(20))", "t", "name"],
    ["a domain", "CREATE DOMAIN handle VARCHAR(9); CREATE TABLE t (keys handle)", "t", "keys"],
    ["a Turkish collation", `CREATE TABLE t (name TEXT COLLATE "tr-x-icu")`, "t", "name"],
    ["Prisma's identifiers", `CREATE TABLE "User" ("userName" TEXT)`, `"User"`, `"userName"`],
    [
      "another schema",
      `CREATE SCHEMA "My App"; CREATE TABLE "My App".t (name TEXT)`,
      `"My App".t`,
      "name",
    ],
    [
      "identifiers with quotes and dollar signs",
      `CREATE TABLE "a.'$dibs$""\\" ("%b$$'" TEXT)`,
      `"a.'$dibs$""\\"`,
      `"%b$$'"`,
    ],
  ])("tracks and looks up %s, using an index", async (_, createSql, table, column) => {
    const { database, store, read } = await openAttached(createSql, table, column);
    await database.sql(`INSERT INTO ${table} VALUES ('IVAN');
      INSERT INTO ${table} SELECT 'u' || n FROM generate_series(1, 2000) AS n; ANALYZE ${table}`);
    expect((await read()).added).toContain("ivan");
    expect((await scanKeys(store)).keys).toContain("ivan");
    expect(await findKeys(store, ["ivan", "free"])).toEqual(["ivan"]);

    const runSql = await connect(database);
    await runSql("BEGIN; SELECT dibs.claimed_keys('{ivan}')");
    const entriesRead = await runSql(`SELECT pg_stat_get_xact_tuples_returned(oid)::INT AS entries
      FROM pg_class WHERE relname LIKE 'dibs_key_%'`);
    expect(entriesRead).toEqual([{ entries: 1 }]);
    expect(await buildAttachScript({ url: database.url, table, column })).not.toContain(
      "CREATE INDEX",
    );
  });

  test.each([
    ["User", "userName", 'public."User"."userName"'],
    ["user", "USERNAME", 'public."User"."userName"'],
    ["app.User", "userName", 'app."User"."userName"'],
    ['"app"."User"', '"userName"', 'app."User"."userName"'],
    ["people", "name", "app.people.name"],
  ])("resolves table %s and column %s to %s", async (table, column, expected) => {
    const database = await createDatabaseWith(`CREATE TABLE "User" ("userName" TEXT);
      CREATE SCHEMA app; CREATE TABLE app."User" ("userName" TEXT); CREATE TABLE app.people (name TEXT)`);
    await attachTable(database, table, column);
    expect(await database.sql("SELECT value FROM dibs.settings WHERE name = 'attached'")).toEqual([
      { value: expected },
    ]);
  });

  const partitionedRowsSql = `${partitionedSql}; INSERT INTO users VALUES (1, 'Ada'), (11, 'Bob')`;
  const attachPartitionSql = `CREATE TABLE late (username TEXT, id INT); INSERT INTO late VALUES ('Di', 100);
    ALTER TABLE users ATTACH PARTITION late DEFAULT`;
  const detachPartitionSql = "ALTER TABLE users DETACH PARTITION high";

  test("indexes every partition", async () => {
    const { database } = await openAttached(partitionedRowsSql);
    expect(await listKeyIndexes(database)).toEqual(
      Array(4).fill(expect.stringContaining("valid:true")),
    );
  });

  test("records a row that moves between partitions, and a direct write to one", async () => {
    const { database, read } = await openAttached(partitionedRowsSql);
    await database.sql("UPDATE users SET id = 12 WHERE id = 1; INSERT INTO low VALUES (2, 'Cy')");
    expect(await read()).toEqual({ added: ["ada", "cy"], removed: ["ada"] });
  });

  test.each([
    ["truncated", "TRUNCATE low", ["bob"]],
    ["attached", attachPartitionSql, ["ada", "bob", "di"]],
    ["detached", detachPartitionSql, ["ada"]],
  ])("requires a resync when a partition is %s", async (_, sql, expectedKeys) => {
    const { database, store, read } = await openAttached(partitionedRowsSql);
    await database.sql(sql);
    expect(await read()).toEqual(fingerprintChanged);
    expect((await scanKeys(store)).keys).toEqual(expectedKeys);
    expect(await findKeys(store, ["ada", "bob", "di"])).toEqual(expectedKeys);
  });

  test("records writes to a new partition, and none to a detached one", async () => {
    const { database, store } = await openAttached(partitionedRowsSql);
    await database.sql(`${attachPartitionSql}; ${detachPartitionSql}`);
    const read = await followFeed(store);
    await database.sql("INSERT INTO users VALUES (101, 'Eve'); DELETE FROM high");
    expect(await read()).toEqual({ added: ["eve"], removed: [] });
  });

  test("records a change made by the application's own BEFORE trigger", async () => {
    const { database, read } =
      await openAttached(`${usersSql}; INSERT INTO users (username) VALUES ('ada');
      CREATE FUNCTION rename() RETURNS TRIGGER LANGUAGE plpgsql AS 'BEGIN NEW.username := NEW.bio; RETURN NEW; END';
      CREATE TRIGGER rename BEFORE UPDATE ON users FOR EACH ROW EXECUTE FUNCTION rename()`);
    await database.sql(
      "SET session_replication_role = replica; INSERT INTO users (username, bio) VALUES ('cy', 'cy')",
    );
    await database.sql("UPDATE users SET bio = 'bob' WHERE id = 1");
    expect(await read()).toEqual({ added: ["bob", "cy"], removed: ["ada"] });
  });

  /** The application's role has no privileges in the schema dibs. Its first insert caches the trigger's plan. */
  async function openWithApplicationRole() {
    const { database, store, read } = await openAttached();
    const role = await createRole(database);
    await database.sql(`GRANT ALL ON users, users_id_seq TO ${role.role}`);
    const runAsApplication = await connect(role);
    await runAsApplication(adaSql);
    return { database, store, read, runAsApplication };
  }

  test("accepts a value that is too long for an index entry", async () => {
    const { read, runAsApplication } = await openWithApplicationRole();
    await runAsApplication(
      "INSERT INTO users (username) SELECT string_agg(md5(n::TEXT), '') FROM generate_series(1, 500) AS n",
    );
    expect((await read()).added).toHaveLength(2);
  });

  test("records writes after the column's type changes", async () => {
    const { database, store, runAsApplication } = await openWithApplicationRole();
    await database.sql("ALTER TABLE users ALTER username TYPE VARCHAR(20000)");
    const read = await followFeed(store);
    await runAsApplication(
      "INSERT INTO users (username) VALUES ('Bob'); DELETE FROM users WHERE id = 1",
    );
    expect(await read()).toEqual({ added: ["bob"], removed: ["ada"] });
  });

  test("after a column rename, accepts writes and fails lookups until the next attach", async () => {
    const { database, store, read, runAsApplication } = await openWithApplicationRole();
    await database.sql("ALTER TABLE users RENAME username TO handle");
    await runAsApplication("INSERT INTO users (handle) VALUES ('Cy')");
    expect(await read()).toEqual(fingerprintChanged);
    await expect(store.keySource.findClaimedKeys(["cy"])).rejects.toMatchObject({
      code: "UNAVAILABLE",
    });
    await expect(openTestStore(database)).rejects.toThrow(/"username" does not exist/);
    await attachTable(database, "users", "handle");
    expect(await findKeys(store, ["cy"])).toEqual(["cy"]);
  });

  test("can be detached after the table is dropped", async () => {
    const { database, store } = await openAttached(`${usersSql}; ${adaSql}`);
    await database.sql("DROP TABLE users");
    await detachTable(database, { useClaims: true });
    expect(await findKeys(store, ["ada"])).toEqual([]);
  });

  test.each([
    ["a feed read", ({ read }) => read()],
    ["a lookup", ({ store }) => store.keySource.findClaimedKeys(["bob"])],
    ["a rebuild", ({ store }) => store.keySource.feed.repair().then(() => scanKeys(store))],
  ])("%s fails no serializable transaction of the application", async (_, check) => {
    const database = await createDatabaseWith(
      `${usersSql}; CREATE TABLE plans AS SELECT 1 AS price`,
    );
    await setDefault(database, "default_transaction_isolation = serializable");
    await attachTable(database);
    const store = await openTestStore(database);
    const read = await followFeed(store);
    const runAsApplication = await connect(database);
    await runAsApplication("BEGIN; TABLE plans");
    await database.sql("UPDATE plans SET price = 2");
    await check({ store, read });
    await runAsApplication("INSERT INTO users (username) VALUES ('bob'); COMMIT");
    expect(await read()).toEqual({ added: ["bob"], removed: [] });
  });

  test("requires a resync after a column is renamed and renamed back", async () => {
    const { database, read } = await openAttached();
    await database.sql(`ALTER TABLE users RENAME username TO handle; INSERT INTO users (handle) VALUES ('ada');
      ALTER TABLE users RENAME handle TO username`);
    expect(await read()).toEqual(fingerprintChanged);
  });

  test("repair moves the trigger to a new table of the same name", async () => {
    const { database, store } = await openAttached(
      `${usersSql}; INSERT INTO users (username) VALUES ('ada')`,
    );
    await database.sql("ALTER TABLE users RENAME TO old; CREATE TABLE users AS TABLE old");
    expect(await store.keySource.feed.repair()).toBe(true);
    const read = await followFeed(store);
    await database.sql("DELETE FROM old; INSERT INTO users (username) VALUES ('bob')");
    expect(await read()).toEqual({ added: ["bob"], removed: [] });
  });

  test("a delete from a copy of the table that has the trigger removes no key", async () => {
    const { database, read } = await openAttached(
      `${usersSql}; INSERT INTO users VALUES (1, 'ada')`,
    );
    await database.sql(`CREATE SCHEMA restored; CREATE TABLE restored.users AS TABLE users;
      CREATE TRIGGER dibs_feed AFTER INSERT OR UPDATE OR DELETE ON restored.users
      FOR EACH ROW EXECUTE FUNCTION dibs.feed_attached()`);
    await database.sql("DELETE FROM restored.users; DROP SCHEMA restored CASCADE");
    expect(await read()).toEqual(noChanges);
  });

  test("tracks a single partition", async () => {
    const { database, read } = await openAttached(partitionedSql, "high");
    await database.sql("INSERT INTO users VALUES (1, 'ada'), (11, 'bob'); DELETE FROM users");
    expect(await read()).toEqual({ added: ["bob"], removed: ["bob"] });
  });

  test("a lookup without its index times out on the server too, and names the remedy", async () => {
    const { database, store } =
      await openAttached(`CREATE TABLE users (username TEXT, deadline DATE);
      INSERT INTO users SELECT 'u' || n FROM generate_series(1, 100000) AS n`);
    await database.sql(`ALTER TABLE users RENAME username TO old; ALTER TABLE users ADD username TEXT;
      UPDATE users SET username = old`);
    expect(await findKeys(store, ["u1", "free"])).toEqual(["u1"]);

    const keys = Array.from({ length: 10_000 }, (_, n) => `free${n}`);
    await expect(database.sql(`SELECT dibs.claimed_keys('{${keys.join()}}')`)).rejects.toThrow(
      "run dibs attach again",
    );
    await attachTable(database);
    expect(await findKeys(store, [...keys, "u1"])).toEqual(["u1"]);
  });

  test.each([
    [
      "a trigger that Dibs does not own",
      "ALTER TABLE users DISABLE TRIGGER USER; ALTER TABLE users ENABLE TRIGGER USER",
      "users",
      "Have an administrator run dibs attach again",
    ],
    ["a renamed table", "ALTER TABLE users RENAME TO people", "people", "Attach its new name"],
    [
      "a view that replaced the table",
      "ALTER TABLE users RENAME TO people; CREATE VIEW users AS TABLE people",
      "people",
      "Attach its new name",
    ],
  ])("with %s, repair waits for no lock and names the remedy", async (_, sql, table, remedy) => {
    const database = await createDatabaseWith(usersSql);
    const service = await createRole(database);
    await database.sql(`CREATE SCHEMA dibs AUTHORIZATION ${service.role}`);
    await attachTable(database);
    const store = await openTestStore(service);
    await database.sql(sql);

    const runAsApplication = await connect(database);
    await runAsApplication(`BEGIN; INSERT INTO ${table} (username) VALUES ('ada')`);
    await expect(store.keySource.feed.repair()).rejects.toMatchObject({
      cause: { message: expect.stringContaining(remedy) },
    });
    await runAsApplication("COMMIT");
    await attachTable(database, table);
    expect((await scanKeys(store)).keys).toEqual(["ada"]);
  });

  test.each([
    ["before", () => {}],
    ["after", openTestStore],
  ])("an administrator can attach for Dibs's role %s its first start", async (_, start) => {
    const database =
      await createDatabaseWith(`CREATE SCHEMA app; CREATE TABLE app.users (username TEXT);
      INSERT INTO app.users VALUES ('Ada'); ALTER TABLE app.users ENABLE ROW LEVEL SECURITY`);
    const [service, other] = [await createRole(database), await createRole(database)];
    await database.sql(`CREATE SCHEMA dibs AUTHORIZATION ${service.role}`);
    await start(service);
    await expect(attachTable(other)).rejects.toThrow(`its schema dibs belongs to ${service.role}.`);

    const remedy = `ALTER ROLE ${service.role} BYPASSRLS`;
    await expect(attachTable(database)).rejects.toThrow(remedy);
    await database.sql(remedy);
    await attachTable(database);
    const store = await openTestStore(service);
    expect(await findKeys(store, ["ada"])).toEqual(["ada"]);
    expect((await scanKeys(store)).keys).toEqual(["ada"]);
  });

  test("fails scans and repair while a child table has no trigger", async () => {
    const { database, store, read } = await openAttached();
    await database.sql(
      "CREATE TABLE admins () INHERITS (users); INSERT INTO admins (username) VALUES ('ada')",
    );
    expect(await read()).toEqual(fingerprintChanged);
    await expect(store.keySource.feed.repair()).rejects.toMatchObject({ code: "UNAVAILABLE" });
    await expect(scanKeys(store)).rejects.toMatchObject({ code: "UNAVAILABLE" });
    expect(await findKeys(store, ["ada"])).toEqual(["ada"]);
  });

  async function attachWhileOpen() {
    const database = await createDatabaseWith(`${usersSql}; ${adaSql}`);
    const store = await openTestStore(database);
    const readFromBeforeAttach = await followFeed(store);
    expect(await findKeys(store, ["ada"])).toEqual([]);
    await attachTable(database);
    return { database, store, readFromBeforeAttach };
  }

  test("switches the key source of an open store", async () => {
    const { store, readFromBeforeAttach } = await attachWhileOpen();
    expect(await readFromBeforeAttach()).toEqual(fingerprintChanged);
    expect(await findKeys(store, ["ada"])).toEqual(["ada"]);
    expect((await store.settings.read()).values).toMatchObject({
      attached: "public.users.username",
    });
  });

  test.each([
    ["an insert", (claims) => claims.commit({ remove: [], add: [createClaim("bob")] })],
    ["a delete", (claims) => claims.commit({ remove: [{ id: 1, username: "Ada" }], add: [] })],
    ["an import", (claims) => claims.insertUsers([createUser("bob")])],
  ])("makes %s fail with READ_ONLY", async (_, write) => {
    const { store } = await attachWhileOpen();
    await expect(write(store.claims)).rejects.toMatchObject({ code: "READ_ONLY" });
  });

  test("rejects a direct SQL insert into dibs.claims", async () => {
    const database = await createAttachedDatabase(usersSql);
    await expect(database.sql(getInsertSql("bob"))).rejects.toThrow("stays_empty_while_attached");
  });

  test("detach --use-claims invalidates every cursor and switches back to dibs.claims", async () => {
    const { database, store, readFromBeforeAttach } = await attachWhileOpen();
    const readFromBeforeDetach = await followFeed(store);
    await database.sql("DELETE FROM users; INSERT INTO users (username) VALUES ('Cy')");
    await detachTable(database, { useClaims: true });
    expect(await readFromBeforeAttach()).toEqual(fingerprintChanged);
    expect(await readFromBeforeDetach()).toEqual(fingerprintChanged);
    await store.claims.commit({ remove: [], add: [createClaim("bob")] });
    expect(await findKeys(store, ["bob", "cy"])).toEqual(["bob"]);
  });

  test.each([
    ["an unpartitioned table", usersSql],
    ["a partitioned table", partitionedSql],
    ["a table with its own index", `${usersSql}; CREATE UNIQUE INDEX mine ON users (${keySql})`],
  ])("is idempotent on %s, and detach removes all of its objects", async (_, createSql) => {
    const database = await createDatabaseWith(createSql);
    const before = await listApplicationObjects(database);
    await detachTable(database, { useClaims: true });
    await attachTable(database);
    const afterFirstAttach = await listApplicationObjects(database);
    await attachTable(database);
    expect(await listApplicationObjects(database)).toEqual(afterFirstAttach);
    expect(afterFirstAttach).toContain("users dibs_feed");
    await detachTable(database, { useClaims: true });
    expect(await listApplicationObjects(database)).toEqual(before);
  });

  test.each([
    [`(${keySql}, id)`, 0],
    ["(lower(username))", 1],
    ["(username)", 1],
    [`(${keySql}) WHERE bio IS NULL`, 1],
  ])("given an index on %s, adds %i key indexes", async (definition, count) => {
    const { database } = await openAttached(`${usersSql}; CREATE INDEX ON users ${definition}`);
    expect(await listKeyIndexes(database)).toHaveLength(count);
  });

  test.each([
    ["an unpartitioned table", usersSql],
    ["a partitioned table", partitionedSql],
  ])("writes to %s proceed while attach waits for a long transaction", async (_, createSql) => {
    const database = await createDatabaseWith(createSql);
    const runInOpenTransaction = await connect(database);
    await runInOpenTransaction("BEGIN; INSERT INTO users VALUES (1, 'ada')");
    const attaching = attachTable(database);
    await waitUntilBlockedOnLock(database);
    await database.sql("INSERT INTO users VALUES (2, 'bob')");
    await runInOpenTransaction("COMMIT");
    await attaching;
    expect((await scanKeys(await openTestStore(database))).keys).toEqual(["ada", "bob"]);
  });

  test.each([
    ["an unpartitioned table", usersSql, 1],
    ["a partitioned table", partitionedSql, 4],
  ])("finishes on %s after an interrupted index build", async (_, createSql, indexes) => {
    const database = await createDatabaseWith(createSql);
    const runInOpenTransaction = await connect(database);
    await runInOpenTransaction(blockIndexBuildSql);
    const attaching = attachTable(database).catch((error) => error.message);
    const cancelSql = `SELECT pg_cancel_backend(pid) ${blockedIndexBuildsSql}`;
    await waitUntil(async () => (await database.sql(cancelSql)).length > 0);
    expect(await attaching).toBe("Cannot attach: canceling statement due to user request");
    await runInOpenTransaction("COMMIT");
    await attachTable(database);
    expect(await listKeyIndexes(database)).toEqual(
      Array(indexes).fill(expect.stringContaining("valid:true")),
    );
  });

  test.each([
    [
      "user",
      "name",
      'There is no table user. The database has: a.t, b.t, public."Parent", public.child, public.people, public.users.',
    ],
    ["users", "name", "public.users has no column name. It has: id, username, bio."],
    ["users", "id", "public.users.id is integer, not text. The text columns are: username, bio."],
    ["t", "name", "The table t is ambiguous. It matches: a.t, b.t."],
    [
      "people",
      "username",
      "Cannot attach public.people: it is a view or a foreign table. Attach the underlying table.",
    ],
    [
      "Parent",
      "name",
      'Cannot attach public."Parent": other tables inherit from it, and its triggers would miss their rows.',
    ],
  ])("rejects table %s and column %s, and installs nothing", async (table, column, message) => {
    const database = await createDatabaseWith(`${usersSql}; CREATE VIEW people AS TABLE users;
      CREATE TABLE "Parent" (name TEXT); CREATE TABLE child () INHERITS ("Parent");
      CREATE SCHEMA a; CREATE SCHEMA b; CREATE TABLE a.t (); CREATE TABLE b.t ()`);
    await expect(attachTable(database, table, column)).rejects.toMatchObject({
      name: "SetupError",
      message,
    });
    expect(await listApplicationObjects(database)).not.toContainEqual(
      expect.stringContaining("dibs_"),
    );
  });

  test("is rejected until dibs.claims is empty", async () => {
    const database = await createDatabaseWith(usersSql);
    await openTestStore(database);
    await database.sql(getInsertSql("ada"));
    await expect(attachTable(database)).rejects.toMatchObject({
      name: "SetupError",
      message: expect.stringContaining("Cannot attach while dibs.claims has rows"),
    });
    await database.sql("DELETE FROM dibs.claims");
    await expect(attachTable(database)).resolves.toBeUndefined();
  });

  test("fails under row-level security, and names the remedy", async () => {
    const database = await createDatabaseWith(
      `${usersSql}; INSERT INTO users (username) VALUES ('ada')`,
    );
    const owner = await createRole(database);
    await database.sql(`CREATE SCHEMA dibs AUTHORIZATION ${owner.role};
      GRANT CREATE ON SCHEMA public TO ${owner.role}; ALTER TABLE users OWNER TO ${owner.role}`);
    await attachTable(owner);
    const store = await openTestStore(owner);
    const read = await followFeed(store);
    expect(await findKeys(store, ["ada"])).toEqual(["ada"]);

    await database.sql("ALTER TABLE users ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    await database.sql("INSERT INTO users (username) VALUES ('bob')");
    expect(await read()).toEqual({ added: ["bob"], removed: [] });
    await expect(store.keySource.findClaimedKeys(["ada"])).rejects.toMatchObject({
      code: "UNAVAILABLE",
    });
    await expect(scanKeys(store)).rejects.toMatchObject({ code: "UNAVAILABLE" });
    const remedy = `ALTER ROLE ${owner.role} BYPASSRLS`;
    await expect(openTestStore(owner)).rejects.toThrow(remedy);
    await expect(attachTable(owner)).rejects.toThrow(remedy);

    await database.sql(remedy);
    expect(await findKeys(store, ["ada"])).toEqual(["ada"]);
  });
});
