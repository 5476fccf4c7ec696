import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import pg from "pg";
import { createDibs } from "../../src/dibs.ts";
import { nonAsciiKeyRanges, normalizeUsername } from "../../src/policy/normalization.ts";
import { skeletonVersion } from "../../src/policy/skeleton.ts";
import { collidingPairs } from "../fixtures/release/0.1.0/contents.ts";
import { registerCleanup, createTempDirectory } from "../harness/cleanup.ts";
import {
  createPostgresDatabase,
  createSqliteDatabase,
  describeEachDatabase,
  describePostgres,
} from "../harness/databases.ts";
import { openDibs, waitUntilFilterActive, getRefusalCode } from "../harness/library.ts";
import { countRows, insertName, insertNumberedNames } from "../harness/rawSql.ts";
import { runDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";

const fixtureDirectory = join(import.meta.dirname, "../fixtures/release/0.1.0");
const noDrift = { countersTooLow: 0, countersTooHigh: 0 };

describeEachDatabase("users of release 0.1.0 whose keys now collide", (createDatabase) => {
  async function openFixture(options = {}) {
    const database = await createDatabase();
    if (database.kind === "sqlite")
      copyFileSync(join(fixtureDirectory, "sqlite.db"), database.path);
    else await database.sql(readFileSync(join(fixtureDirectory, "postgres.sql"), "utf8"));
    const dibs = await openDibs(database, { alphabet: "unicode", ...options });
    await waitUntilFilterActive(dibs);
    await dibs.reconcile();
    return { database, dibs };
  }

  test.each([
    ["in id order", collidingPairs],
    ["in reverse order", collidingPairs.map((pair) => pair.toReversed())],
  ])("keep the name taken until both are deleted %s", async (_, pairs) => {
    const { dibs } = await openFixture();
    for (const [first, second] of pairs) {
      expect((await dibs.deleteUser({ username: first })).user.username).toBe(first);
      expect((await dibs.registerUser({ username: first })).refusal.code).toBe("TAKEN");
      expect((await dibs.deleteUser({ username: second })).user.username).toBe(second);
      expect(await getRefusalCode(dibs, first)).toBeNull();
    }
    expect(await dibs.reconcile()).toMatchObject(noDrift);
  });

  test.each(["straße", "STRASSE"])(
    "reject a direct insert after %s is deleted",
    async (username) => {
      const { database, dibs } = await openFixture();
      await dibs.deleteUser({ username });
      await expect(insertName(database, "Strasse")).rejects.toMatchObject({
        message: expect.stringMatching(/unique/i),
      });
    },
  );

  test("can each be renamed, with a cooldown", async () => {
    const { dibs } = await openFixture({ cooldownSeconds: 60 });
    for (const [index, username] of collidingPairs.flat().entries()) {
      const { id } = await dibs.user({ username });
      const newUsername = `renamed_${"abcdef"[index]}`;
      expect((await dibs.renameUser({ id, newUsername })).user.username).toBe(newUsername);
    }
    expect(await getRefusalCode(dibs, "strasse")).toBe("COOLING_DOWN");
  });

  test("can change letter case", async () => {
    const { dibs } = await openFixture({ lookalikes: "allow" });
    const { id } = await dibs.user({ username: "straße" });
    expect((await dibs.renameUser({ id, newUsername: "Straße" })).user.username).toBe("Straße");
  });

  test("cannot take each other's spelling", async () => {
    const { dibs } = await openFixture({ lookalikes: "allow" });
    const { id } = await dibs.user({ username: "straße" });
    expect((await dibs.renameUser({ id, newUsername: "Strasse" })).refusal.code).toBe("TAKEN");
  });

  test("are not deleted by a spelling that matches neither", async () => {
    const { dibs } = await openFixture();
    expect((await dibs.deleteUser({ username: "yıldiz" })).refusal.code).toBe("NOT_FOUND");
  });

  test("are not both deleted by a retried deleteUser", async () => {
    const { dibs } = await openFixture();
    for (const [username, otherUsername] of collidingPairs) {
      await dibs.deleteUser({ username });
      expect((await dibs.deleteUser({ username })).refusal?.code).toBe("NOT_FOUND");
      expect((await dibs.user({ username: otherUsername })).username).toBe(otherUsername);
    }
  });

  test("survive export --all and import, with their cooldowns", async () => {
    const { database, dibs } = await openFixture({ cooldownSeconds: 600 });
    for (const username of ["straße", "οδοσ", "ΟΔΟΣ"]) await dibs.deleteUser({ username });
    const { stdout } = await runDibs(["export", "--all"], { DIBS_DATABASE_URL: database.url });
    const target = await createDatabase();
    const env = { DIBS_DATABASE_URL: target.url, DIBS_ALPHABET: "unicode" };
    const selectClaims = "SELECT id, username, key FROM claims ORDER BY id";
    // The second import must change nothing.
    for (let count = 0; count < 2; count++) {
      expect(await runDibs(["import", "-"], env, { input: stdout })).toMatchObject({ status: 0 });
      expect(await target.sql(selectClaims)).toEqual(await database.sql(selectClaims));
    }
  });
});

describeEachDatabase("a direct SQL write", (createDatabase) => {
  async function openRefusing(options = {}) {
    const database = await createDatabase();
    const dibs = await openDibs(database, { lookalikes: "refuse", ...options });
    if (options.filter !== false) await waitUntilFilterActive(dibs);
    return { database, dibs };
  }

  test.each([true, false])("blocks look-alikes immediately with filter=%s", async (filter) => {
    const { database, dibs } = await openRefusing({ filter });
    await insertName(database, "lemon");
    expect(await getRefusalCode(dibs, "Iemon")).toBe("LOOKALIKE");
    await database.sql("UPDATE claims SET username = 'lilac', key = 'lilac'");
    expect(await getRefusalCode(dibs, "Iilac")).toBe("LOOKALIKE");
    expect(await getRefusalCode(dibs, "Iemon")).toBeNull();
  });

  test("blocks the registration of a look-alike immediately", async () => {
    const { database, dibs } = await openRefusing();
    await insertName(database, "lemon");
    expect((await dibs.registerUser({ username: "Iemon" })).refusal.code).toBe("LOOKALIKE");
  });

  test("of more rows than a read computes in memory blocks look-alikes immediately", async () => {
    const { database, dibs } = await openRefusing();
    await insertNumberedNames(database, "lemon", 600);
    expect(await getRefusalCode(dibs, "Iemon599")).toBe("LOOKALIKE");
  });

  test("bypasses the filter only until it is recomputed", async () => {
    const { database, dibs } = await openRefusing();
    await insertName(database, "lemon");
    await waitUntil(async () => (await dibs.usernameAvailable("wren")).answeredBy === "FILTER");
    expect(await getRefusalCode(dibs, "Iemon")).toBe("LOOKALIKE");
    expect(await dibs.reconcile()).toMatchObject({ keys: 2, ...noDrift });
  });

  test("of several look-alikes in one statement causes no drift when they are deleted", async () => {
    const { database, dibs } = await openRefusing();
    await database.sql(
      "INSERT INTO claims (username, key) VALUES ('lemon', 'lemon'), ('1emon', '1emon')",
    );
    await dibs.reconcile();
    await dibs.deleteUser({ username: "lemon" });
    expect(await getRefusalCode(dibs, "Iemon")).toBe("LOOKALIKE");
    expect(await dibs.reconcile()).toMatchObject({ keys: 2, ...noDrift });
  });

  test.each([true, false])("with an outdated key takes the name with filter=%s", async (filter) => {
    const { database, dibs } = await openRefusing({ lookalikes: "allow", filter });
    await insertName(database, "Straße");
    expect(await getRefusalCode(dibs, "strasse")).toBe("TAKEN");
    expect((await dibs.registerUser({ username: "strasse" })).refusal.code).toBe("TAKEN");
    expect((await dibs.user({ username: "STRASSE" })).username).toBe("Straße");
  });

  test("of an ASCII name does not bypass the filter under default settings", async () => {
    const { database, dibs } = await openRefusing({ lookalikes: "allow" });
    await insertName(database, "lemon");
    expect((await dibs.usernameAvailable("wren")).answeredBy).toBe("FILTER");
  });
});

describeEachDatabase("a shared skeleton", (createDatabase) => {
  test.each(["lemon", "Iemon"])(
    "still blocks look-alikes after %s is deleted",
    async (username) => {
      const database = await createDatabase();
      const env = { DIBS_DATABASE_URL: database.url, DIBS_LOOKALIKES: "refuse" };
      await runDibs(["import", "-"], env, { input: "lemon\nIemon\n" });
      const dibs = await openDibs(database, { lookalikes: "refuse" });
      expect((await dibs.deleteUser({ username })).refusal).toBeNull();
      expect(await getRefusalCode(dibs, "1emon")).toBe("LOOKALIKE");
    },
  );

  test("still blocks look-alikes after a cooldown's owner holds and releases one", async () => {
    const options = { lookalikes: "refuse", cooldownSeconds: 60 };
    const dibs = await openDibs(await createDatabase(), options);
    await dibs.registerUser({ username: "olive", externalId: "account-1" });
    await dibs.deleteUser({ externalId: "account-1" });
    const { hold } = await dibs.holdUsername({ username: "0live", externalId: "account-1" });
    await dibs.releaseHold(hold.token);
    expect((await dibs.registerUser({ username: "0live" })).refusal.code).toBe("LOOKALIKE");
  });
});

describeEachDatabase("the stored computation version", (createDatabase) => {
  async function createDatabaseWithUser(username, options) {
    const database = await createDatabase();
    const dibs = await openDibs(database, options);
    await dibs.registerUser({ username });
    await dibs.close();
    return database;
  }

  test("keyVersion triggers recomputation when outdated", async () => {
    const options = { alphabet: "unicode", lookalikes: "allow" };
    const database = await createDatabaseWithUser("straße", options);
    await database.sql("UPDATE claims SET key = 'outdated'");
    await database.sql("UPDATE claims SET pending = false");
    await database.sql(`UPDATE settings SET value = '1' WHERE name = 'keyVersion'`);
    expect(await getRefusalCode(await openDibs(database, options), "strasse")).toBe("TAKEN");
  });

  test("skeletonVersion triggers recomputation when outdated", async () => {
    const options = { lookalikes: "refuse" };
    const database = await createDatabaseWithUser("lemon", options);
    await database.sql("UPDATE claims SET skeleton = 'outdated'");
    await database.sql("UPDATE settings SET value = '1' WHERE name = 'skeletonVersion'");
    expect(await getRefusalCode(await openDibs(database, options), "Iemon")).toBe("LOOKALIKE");
  });

  test("does not exempt a user registered while look-alikes were allowed", async () => {
    const database = await createDatabaseWithUser("wren", { lookalikes: "refuse" });
    const allowing = await openDibs(database);
    await allowing.registerUser({ username: "lemon" });
    await allowing.close();
    const refusing = await openDibs(database, { lookalikes: "refuse" });
    expect(await getRefusalCode(refusing, "Iemon")).toBe("LOOKALIKE");
  });

  test("does not make registrations bypass the filter once look-alikes are allowed", async () => {
    const dibs = await openDibs(await createDatabaseWithUser("wren", { lookalikes: "refuse" }));
    await waitUntilFilterActive(dibs);
    for (let index = 0; index < 20; index++) {
      await dibs.registerUser({ username: `lemon${index}` });
      await dibs.usernameAvailable("finch");
    }
    expect(dibs.checkCounts()).toMatchObject({ byFilter: 20, byDatabase: 0 });
  });

  test("does not exempt a user registered before another instance took the lease", async () => {
    const database = await createDatabaseWithUser("wren", { lookalikes: "refuse" });
    const dibs = await openDibs(database);
    await waitUntilFilterActive(dibs);
    await dibs.registerUser({ username: "lemon" });
    const expiresAtMs = Date.now() + 600_000;
    await database.sql(
      `INSERT INTO settings (name, value) VALUES ('refusingLookalikes:other', '${expiresAtMs}')`,
    );
    await waitUntil(() => dibs.logEntries.some(({ msg }) => msg.includes("refuses look-alikes")));
    expect(await getRefusalCode(dibs, "Iemon")).toBe("LOOKALIKE");
  });

  test("is stored by an import that refuses look-alikes", async () => {
    const database = await createDatabase();
    const env = { DIBS_DATABASE_URL: database.url, DIBS_LOOKALIKES: "refuse" };
    await runDibs(["import", "-"], env, { input: "lemon\n" });
    expect(await database.sql("SELECT value FROM settings WHERE name = 'skeletonVersion'")).toEqual(
      [{ value: String(skeletonVersion) }],
    );
  });

  test("makes an instance with an older version unavailable", async () => {
    const database = await createDatabaseWithUser("wren");
    await database.sql("UPDATE settings SET value = '99' WHERE name = 'keyVersion'");
    const dibs = await createDibs({ dataDir: createTempDirectory(), databaseUrl: database.url });
    registerCleanup(() => dibs.close());
    await expect(dibs.usernameAvailable("finch")).rejects.toMatchObject({ code: "UNAVAILABLE" });
  });

  test("is reached after start-up, and no look-alike is accepted before", async () => {
    const database = await createDatabaseWithUser("wren");
    await insertNumberedNames(database, "lemon", 10_000);
    const options = { dataDir: createTempDirectory(), databaseUrl: database.url };
    const dibs = await createDibs({ ...options, lookalikes: "refuse" });
    registerCleanup(() => dibs.close());
    expect(await countRows(database, "claims WHERE skeleton IS NULL")).toBeGreaterThan(0);
    const code = await getRefusalCode(dibs, "Iemon9999").catch((error) => error.code);
    expect(["LOOKALIKE", "UNAVAILABLE"]).toContain(code);
    await waitUntil(() => dibs.isReady());
    expect(await getRefusalCode(dibs, "Iemon9999")).toBe("LOOKALIKE");
  });
});

describeEachDatabase("an unfinished backfill", (createDatabase) => {
  /** Inserts more pending rows than a read computes in memory, and makes their update fail. */
  async function openWithBacklog(prefix) {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await dibs.registerUser({ username: "wren" });
    await database.sql(
      database.kind === "sqlite"
        ? "CREATE TRIGGER reject_update BEFORE UPDATE ON claims BEGIN SELECT raise(ABORT, 'rejected'); END"
        : "ALTER TABLE claims ADD CHECK (pending OR key IN ('wren', 'finch'))",
    );
    await insertNumberedNames(database, prefix, 600);
    return { database, dibs };
  }

  test("of non-ASCII keys does not block checks and writes of ASCII names", async () => {
    const { dibs } = await openWithBacklog("иван");
    expect(await getRefusalCode(dibs, "wren")).toBe("TAKEN");
    expect(await getRefusalCode(dibs, "finch")).toBeNull();
    expect((await dibs.registerUser({ username: "finch" })).created).toBe(true);
  });

  test("does not hide a pending username that folds to ASCII", async () => {
    const { database, dibs } = await openWithBacklog("иван");
    await insertName(database, "Straße");
    expect(await getRefusalCode(dibs, "strasse")).toBe("TAKEN");
  });

  test("of usernames that fold to ASCII makes checks unavailable", async () => {
    const { dibs } = await openWithBacklog("straße");
    await expect(getRefusalCode(dibs, "strasse599")).rejects.toMatchObject({ code: "UNAVAILABLE" });
  });

  test("of skeletons does not affect an instance that allows look-alikes", async () => {
    const { database, dibs } = await openWithBacklog("lemon");
    const options = { dataDir: createTempDirectory(), databaseUrl: database.url };
    const refusing = await createDibs({ ...options, lookalikes: "refuse" });
    registerCleanup(() => refusing.close());
    await expect(getRefusalCode(refusing, "finch")).rejects.toMatchObject({ code: "UNAVAILABLE" });
    expect(await countRows(database, "settings WHERE name LIKE 'refusingLookalikes:%'")).toBe(0);
    expect(await getRefusalCode(dibs, "finch")).toBeNull();
  });
});

describePostgres("a row that a foreign key locks", () => {
  test("does not block the backfill of skeletons", async () => {
    const database = await createPostgresDatabase();
    await (await openDibs(database)).registerUser({ username: "lemon" });
    const client = new pg.Client({ connectionString: database.url });
    await client.connect();
    registerCleanup(() => client.end());
    await client.query("BEGIN; SELECT FROM dibs.claims FOR KEY SHARE");
    const dibs = await openDibs(database, { lookalikes: "refuse" });
    expect(await getRefusalCode(dibs, "Iemon")).toBe("LOOKALIKE");
  });
});

test("no character in nonAsciiKeyRanges normalizes to ASCII", () => {
  const pattern = new RegExp(`[${nonAsciiKeyRanges}]`);
  const usernames = Array.from({ length: 0x10000 }, (_, code) => String.fromCharCode(code))
    .filter((character) => pattern.test(character))
    .flatMap((character) => [character, `i${character}`, `${character}\u0307`]);
  expect(usernames).toContain("и");
  expect(usernames.filter((name) => !/\P{ASCII}/u.test(normalizeUsername(name)))).toEqual([]);
});

test("an SQLite username that is not valid UTF-8 does not block recomputation", async () => {
  const database = await createSqliteDatabase();
  await (await openDibs(database)).close();
  await database.sql("INSERT INTO claims (username, key) VALUES (CAST(x'61c3a9ff' AS TEXT), 'a')");
  await insertName(database, "lemon");
  const dibs = await openDibs(database, { lookalikes: "refuse" });
  expect(await getRefusalCode(dibs, "Iemon")).toBe("LOOKALIKE");
});
