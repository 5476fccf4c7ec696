import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import * as contents from "../fixtures/release/0.2.0/contents.ts";
import { createTempDirectory } from "../harness/cleanup.ts";
import {
  createPostgresDatabase,
  createSqliteDatabase,
  describeEachDatabase,
  describePostgres,
} from "../harness/databases.ts";
import { getRefusalCode, openDibs, waitUntilFilterActive } from "../harness/library.ts";
import { runDibs } from "../harness/service.ts";

const getFixturePath = (name) => join(import.meta.dirname, "../fixtures/release/0.2.0", name);
const readFixture = (name) => readFileSync(getFixturePath(name), "utf8");
const holdTokens = JSON.parse(readFixture("holdTokens.json"));

async function openActive(database, options) {
  const dibs = await openDibs(database, options);
  await waitUntilFilterActive(dibs);
  return dibs;
}

async function importFixture(database, name) {
  const env = { DIBS_DATABASE_URL: database.url, ...contents.env };
  expect(await runDibs(["import", getFixturePath(name)], env)).toMatchObject({ status: 0 });
}

async function listUsers(dibs) {
  const pages = await Promise.all(
    contents.namespaces.map((namespace) => dibs.users({ namespace })),
  );
  return pages.flatMap((page) => page.nodes);
}

const getRefusalCodes = (dibs, claims) =>
  Promise.all(
    claims.map(({ namespace, username }) => getRefusalCode(dibs.namespace(namespace), username)),
  );

/** `restoreFixture` fills an empty database, and returns the hold tokens. */
function describeContents(name, restoreFixture) {
  describeEachDatabase(name, (createDatabase) => {
    async function openFixture() {
      const database = await createDatabase();
      const tokens = await restoreFixture(database);
      const dibs = await openActive(database, { ...contents.options, cooldownSeconds: 60 });
      return { dibs, tokens };
    }

    test("keeps every user, the filter size and the id sequence", async () => {
      const { dibs } = await openFixture();
      expect(await listUsers(dibs)).toEqual(contents.users);
      expect(await dibs.filter()).toMatchObject(contents.filterSize);
      const { user } = await dibs.registerUser({ username: "free_name" });
      expect(Number(user.id)).toBeGreaterThan(contents.users.length + contents.cooldowns.length);
    });

    test("refuses every claim and its look-alikes, in its namespace only", async () => {
      const { dibs } = await openFixture();
      expect(await getRefusalCodes(dibs, contents.users)).not.toContain(null);
      expect(await getRefusalCodes(dibs, contents.holds)).toEqual(["HELD", "HELD", "HELD"]);
      expect(await getRefusalCodes(dibs, contents.cooldowns)).toEqual([
        "COOLING_DOWN",
        "COOLING_DOWN",
        "HELD",
      ]);
      expect(await getRefusalCode(dibs, "0live")).toBe("LOOKALIKE");
      expect(await getRefusalCode(dibs, "gracehopper")).toBe("LOOKALIKE");
      expect(await getRefusalCode(dibs, "john")).toBeNull();
    });

    test("keeps hold tokens, the owner of a cooldown, and a cooldown under a hold", async () => {
      const { dibs, tokens } = await openFixture();
      for (const hold of contents.holds.slice(0, 2)) {
        const input = { ...hold, externalId: null, holdToken: tokens[hold.username] };
        expect(await dibs.registerUser(input)).toMatchObject({ created: true });
      }
      expect(await dibs.registerUser(contents.cooldowns[0])).toMatchObject({ created: true });
      expect(await dibs.releaseHold(tokens.held_again)).toBe(true);
      expect(await getRefusalCodes(dibs, [contents.holds[2]])).toEqual(["COOLING_DOWN"]);
    });

    test("keeps and applies every policy", async () => {
      const { dibs } = await openFixture();
      const [shared, ...policies] = contents.policies;
      for (const { namespace, addReserved, ...rules } of policies) {
        const policy = await dibs.policy(namespace);
        expect(policy).toMatchObject({ ...rules, refuseProfanity: true });
        expect(new Set(policy.reserved)).toEqual(new Set([...shared.addReserved, ...addReserved]));
      }
      expect(await getRefusalCode(dibs, "dibs.team")).toBe("RESERVED");
      expect(await getRefusalCode(dibs, "login")).toBeNull();
      expect(await getRefusalCode(dibs.namespace("workspaces"), "a_slug")).toBe("INVALID");
      expect(await getRefusalCode(dibs.namespace("brands"), "brand999xyz")).toBe("RESERVED");
    });
  });
}

describeContents("a database of release 0.2.0", async (database) => {
  if (database.kind === "sqlite") copyFileSync(getFixturePath("sqlite.db"), database.path);
  else await database.sql(readFixture("postgres.sql"));
  return holdTokens[database.kind];
});

describeContents("a full export of release 0.2.0", async (database) => {
  await importFixture(database, "exportAll.jsonl");
  return holdTokens.sqlite;
});

describeEachDatabase("an export of release 0.2.0", (createDatabase) => {
  test.each(["export.jsonl", "export.csv"])("%s imports every user", async (name) => {
    const database = await createDatabase();
    await importFixture(database, name);
    expect(await listUsers(await openDibs(database, contents.options))).toEqual(contents.users);
  });
});

test("a snapshot of release 0.2.0 makes no stored name available", async () => {
  const [database, dataDir] = [await createSqliteDatabase(), createTempDirectory()];
  copyFileSync(getFixturePath("sqlite.db"), database.path);
  copyFileSync(getFixturePath("sqlite.snapshot"), join(dataDir, "filter.snapshot"));
  const dibs = await openActive(database, { ...contents.options, dataDir });
  expect(await getRefusalCodes(dibs, [...contents.users, ...contents.holds])).not.toContain(null);
});

describePostgres("an attached database of release 0.2.0", () => {
  async function openFixture() {
    const database = await createPostgresDatabase();
    await database.sql(readFixture("postgresAttached.sql"));
    return { database, dibs: await openActive(database) };
  }

  test("keeps every source with its condition and namespace, and the policy", async () => {
    const { dibs } = await openFixture();
    const cases = [
      ["", "ADA", "TAKEN"],
      ["", "departed", null],
      ["", "gardeners", "TAKEN"],
      ["", "globex", null],
      ["workspaces", "globex", "TAKEN"],
      ["42", "john", "TAKEN"],
      ["7", "john", null],
      ["42", "payroll", "RESERVED"],
    ];
    const claims = cases.map(([namespace, username]) => ({ namespace, username }));
    expect(await getRefusalCodes(dibs, claims)).toEqual(cases.map(([, , code]) => code));
  });

  test("follows the application's writes to each source", async () => {
    const { database, dibs } = await openFixture();
    await database.sql(`
      INSERT INTO accounts (handle) VALUES ('newcomer');
      INSERT INTO app."Group" VALUES ('Reviewers');
      INSERT INTO tenants VALUES (7, 'initech');
      UPDATE members SET tenant_id = 7 WHERE handle = 'John'`);
    const claims = [
      { namespace: "", username: "newcomer" },
      { namespace: "", username: "reviewers" },
      { namespace: "workspaces", username: "initech" },
      { namespace: "7", username: "john" },
      { namespace: "42", username: "john" },
    ];
    expect(await getRefusalCodes(dibs, claims)).toEqual(["TAKEN", "TAKEN", "TAKEN", "TAKEN", null]);
  });
});
