import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import * as contents from "../fixtures/release/0.1.0/contents.ts";
import {
  describeEachDatabase,
  describePostgres,
  createPostgresDatabase,
} from "../harness/databases.ts";
import { openDibs, waitUntilFilterActive, getRefusalCode } from "../harness/library.ts";
import { runDibs } from "../harness/service.ts";

const getFixturePath = (name) => join(import.meta.dirname, "../fixtures/release/0.1.0", name);
const readFixture = (name) => readFileSync(getFixturePath(name), "utf8");
const holdTokens = JSON.parse(readFixture("holdTokens.json"));
const listUsers = async (dibs) => (await dibs.users({ first: 100 })).nodes;

async function listAvailable(dibs, usernames) {
  const results = await dibs.usernamesAvailable(usernames);
  return results.filter((result) => result.available).map((result) => result.username);
}

describeEachDatabase("a database of release 0.1.0", (createDatabase) => {
  async function openFixture(options = {}) {
    const database = await createDatabase();
    if (database.kind === "sqlite") copyFileSync(getFixturePath("sqlite.db"), database.path);
    else await database.sql(readFixture("postgres.sql"));
    const dibs = await openDibs(database, { alphabet: "unicode", ...options });
    await waitUntilFilterActive(dibs);
    return { dibs, tokens: holdTokens[database.kind] };
  }

  test("keeps every user with its id, externalId and creation time", async () => {
    const { dibs } = await openFixture();
    expect(await listUsers(dibs)).toMatchObject(contents.users);
  });

  test("finds every user by its exact username", async () => {
    const { dibs } = await openFixture();
    const found = await Promise.all(contents.users.map(({ username }) => dibs.user({ username })));
    expect(found).toMatchObject(contents.users);
  });

  test("reports no user, hold or cooldown as available", async () => {
    const { dibs } = await openFixture();
    const claims = [...contents.users, ...contents.holds, ...contents.cooldowns];
    const usernames = claims.map((claim) => claim.username);
    expect(await listAvailable(dibs, [...usernames, "free_name"])).toEqual(["free_name"]);
  });

  test("accepts the stored hold tokens", async () => {
    const { dibs, tokens } = await openFixture();
    for (const hold of contents.holds) {
      const result = await dibs.registerUser({ ...hold, holdToken: tokens[hold.username] });
      expect(result).toMatchObject({ created: true, user: hold });
    }
  });

  test("returns a name in cooldown to its previous owner", async () => {
    const { dibs } = await openFixture({ cooldownSeconds: 60 });
    expect(await dibs.registerUser(contents.cooldowns[0])).toMatchObject({ created: true });
  });

  test("does not reuse the id of a deleted user", async () => {
    const { dibs } = await openFixture();
    const { user } = await dibs.registerUser({ username: "free_name" });
    expect(Number(user.id)).toBeGreaterThan(contents.users.length + contents.cooldowns.length);
  });

  test("refuses a look-alike of a stored user", async () => {
    const { dibs } = await openFixture({ lookalikes: "refuse" });
    expect(await getRefusalCode(dibs, "0live")).toBe("LOOKALIKE");
  });

  test("keeps the chosen filter size", async () => {
    const { dibs } = await openFixture();
    expect(await dibs.filter()).toMatchObject(contents.filterSize);
  });
});

describePostgres("an attached database of release 0.1.0", () => {
  async function openFixture() {
    const database = await createPostgresDatabase();
    await database.sql(readFixture("postgresAttached.sql"));
    const dibs = await openDibs(database);
    await waitUntilFilterActive(dibs);
    return { database, dibs };
  }

  test("reports no stored name as available", async () => {
    const { dibs } = await openFixture();
    const usernames = [...contents.attachedUsernames, "ada", "bob_99", "free_name"];
    expect(await listAvailable(dibs, usernames)).toEqual(["free_name"]);
  });

  test("follows the application's writes", async () => {
    const { database, dibs } = await openFixture();
    await database.sql("UPDATE accounts SET handle = 'Lovelace' WHERE handle = 'Ada'");
    expect(await listAvailable(dibs, ["ada", "lovelace"])).toEqual(["ada"]);
  });
});

describeEachDatabase("an export of release 0.1.0", (createDatabase) => {
  test.each(["export.jsonl", "export.csv"])("%s imports every user", async (name) => {
    const database = await createDatabase();
    const env = { DIBS_DATABASE_URL: database.url, DIBS_ALPHABET: "unicode" };
    expect(await runDibs(["import", getFixturePath(name)], env)).toMatchObject({ status: 0 });
    const dibs = await openDibs(database, { alphabet: "unicode" });
    expect(await listUsers(dibs)).toMatchObject(contents.users);
  });
});
