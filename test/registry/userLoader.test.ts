import Sqlite from "better-sqlite3";
import { expect, test } from "@jest/globals";
import { registerCleanup } from "../harness/cleanup.ts";
import { createSqliteDatabase, describeEachDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { generateNames } from "../harness/random.ts";
import { insertName, insertNumberedNames } from "../harness/rawSql.ts";

describeEachDatabase("batched user lookups", (createDatabase) => {
  test("return each selector's own user, or null", async () => {
    const dibs = await openDibs(await createDatabase());
    const { user: ada } = await dibs.registerUser({ username: "Ada", externalId: "grace" });
    const { user: grace } = await dibs.registerUser({ username: "Grace", externalId: "ada" });
    await dibs.holdUsername({ username: "held" });
    const cases = [
      [{ username: " ADA" }, ada],
      [{ externalId: "ada" }, grace],
      [{ id: ada.id }, ada],
      [{ username: "held" }, null],
      [{ username: "absent" }, null],
      [{ id: "999" }, null],
      [{ username: "Grace" }, grace],
    ];
    const users = await Promise.all(cases.map(([selector]) => dibs.user(selector)));
    expect(users).toEqual(cases.map(([, expectedUser]) => expectedUser));
  });

  test("accept more usernames than one statement has parameters", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await insertNumberedNames(database, "name", 1_200);
    const usernames = generateNames("name", 1_200);
    const users = await Promise.all(usernames.map((username) => dibs.user({ username })));
    expect(users.map((user) => user.username)).toEqual(usernames);
  });

  test("see another writer's insert at once, even with bounded staleness", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database, { maxStalenessMs: 5_000 });
    await dibs.usernameAvailable("grace");
    await insertName(database, "Grace");
    expect(await dibs.user({ username: "grace" })).toMatchObject({ username: "Grace" });
  });

  test("find a pending row, whose stored key is not yet computed", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await database.sql("INSERT INTO claims (username, key) VALUES ('Émile', 'placeholder')");
    expect(await dibs.user({ username: "émile" })).toMatchObject({ username: "Émile" });
  });
});

test("on SQLite, a user lookup does not wait for a blocked write", async () => {
  const database = await createSqliteDatabase();
  const dibs = await openDibs(database);
  const { user } = await dibs.registerUser({ username: "ada" });
  await dibs.user({ id: user.id });
  const lockHolder = new Sqlite(database.path).exec("BEGIN IMMEDIATE");
  registerCleanup(() => lockHolder.close());
  const registration = dibs.registerUser({ username: "grace" });
  for (let lookupCount = 0; lookupCount < 3; lookupCount++)
    expect(await dibs.user({ id: user.id })).toEqual(user);
  lockHolder.exec("ROLLBACK");
  expect((await registration).created).toBe(true);
});

test("a username lookup that needs a blocked backfill fails no other lookup of its batch", async () => {
  const database = await createSqliteDatabase();
  const dibs = await openDibs(database);
  const { user } = await dibs.registerUser({ username: "ada" });
  const lockHolder = new Sqlite(database.path);
  registerCleanup(() => lockHolder.close());
  lockHolder.exec(`
    WITH RECURSIVE numbers (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM numbers LIMIT 600)
    INSERT INTO claims (username, key) SELECT 'Émile' || i, 'placeholder' || i FROM numbers;
    BEGIN IMMEDIATE`);
  await dibs.filter();
  const results = await Promise.allSettled([
    dibs.user({ id: user.id }),
    dibs.user({ username: "ada" }),
    dibs.user({ username: "émile1" }),
  ]);
  expect(results).toMatchObject([
    { value: user },
    { value: user },
    { reason: { code: "UNAVAILABLE" } },
  ]);
});
