import { expect, test } from "@jest/globals";
import {
  describeEachDatabase,
  describePostgres,
  createPostgresDatabase,
} from "../harness/databases.ts";
import { getRefusalCode, openDibs, waitUntilFilterActive } from "../harness/library.ts";
import { waitUntil } from "../harness/waitUntil.ts";

const insertName = (database, namespace, username, suffix = "") =>
  database.sql(`INSERT INTO claims (namespace, username, key)
    VALUES ('${namespace}', '${username}', '${username.toLowerCase()}') ${suffix}`);

describeEachDatabase("namespaces", (createDatabase) => {
  async function openRegistry(options = {}) {
    const database = await createDatabase();
    const dibs = await openDibs(database, options);
    await waitUntilFilterActive(dibs);
    return { database, dibs, acme: dibs.namespace("acme"), globex: dibs.namespace("globex") };
  }

  test("direct SQL can name a namespace", async () => {
    const { database, dibs, acme } = await openRegistry();
    await insertName(database, "acme", "John");
    expect(await getRefusalCode(acme, "john")).toBe("TAKEN");
    expect(await dibs.usernameAvailable("john")).toMatchObject({
      available: true,
      answeredBy: "FILTER",
    });
  });

  test("direct SQL that moves a user to another namespace moves its key and skeleton", async () => {
    const { database, dibs, acme, globex } = await openRegistry({ lookalikes: "refuse" });
    await acme.registerUser({ username: "modern" });
    await database.sql("UPDATE claims SET namespace = 'globex'");
    expect(await getRefusalCode(globex, "modern")).toBe("TAKEN");
    expect(await getRefusalCode(globex, "rnodern")).toBe("LOOKALIKE");
    expect(await getRefusalCode(acme, "rnodern")).toBeNull();
    expect(await dibs.reconcile()).toMatchObject({
      keys: 2,
      countersTooLow: 0,
      countersTooHigh: 0,
    });
  });

  test("a repeated non-ASCII insert conflicts only within its namespace", async () => {
    const { database, acme } = await openRegistry({ alphabet: "unicode" });
    await insertName(database, "acme", "Straße");
    await waitUntil(
      async () => (await database.sql("SELECT 1 FROM claims WHERE pending")).length === 0,
    );
    for (const namespace of ["acme", "globex"])
      await insertName(database, namespace, "Straße", "ON CONFLICT DO NOTHING");
    expect(await database.sql("SELECT namespace FROM claims ORDER BY id")).toEqual([
      { namespace: "acme" },
      { namespace: "globex" },
    ]);
    expect(await getRefusalCode(acme, "STRASSE")).toBe("TAKEN");
  });

  test("a pending row blocks its key only in its namespace", async () => {
    const { database, acme, globex } = await openRegistry({ alphabet: "unicode" });
    await insertName(database, "acme", "Straße");
    expect(await getRefusalCode(globex, "strasse")).toBeNull();
    expect(await getRefusalCode(acme, "strasse")).toBe("TAKEN");
  });

  test("suggestions use the names and the policy of their namespace", async () => {
    const { acme, globex } = await openRegistry();
    const suggestions = await globex.suggestions("john", 3);
    for (const username of suggestions) await acme.registerUser({ username });
    await acme.updatePolicy({ pattern: "[a-z]+[0-9]+" });
    const remaining = await acme.suggestions("john", 3);
    expect(remaining).toHaveLength(3);
    expect(
      remaining.filter((name) => suggestions.includes(name) || !/^[a-z]+\d+$/.test(name)),
    ).toEqual([]);
    expect((await globex.usernamesAvailable(suggestions)).every((result) => result.available)).toBe(
      true,
    );
  });

  test("explain reports the name of its own namespace", async () => {
    const { acme, globex } = await openRegistry();
    await acme.registerUser({ username: "John" });
    expect(await acme.explain("John")).toMatchObject({
      key: "john",
      exists: true,
      mightExist: true,
    });
    expect(await globex.explain("John")).toMatchObject({ exists: false, mightExist: false });
  });

  test("a hold token exempts only in its namespace", async () => {
    const { acme, globex } = await openRegistry();
    const { hold } = await acme.holdUsername({ username: "john" });
    await globex.holdUsername({ username: "john" });
    expect(await getRefusalCode(acme, "john", hold.token)).toBeNull();
    expect(await getRefusalCode(globex, "john", hold.token)).toBe("HELD");
  });

  test("a bound namespace takes precedence over the input's", async () => {
    const { acme } = await openRegistry();
    const { user } = await acme.registerUser({ username: "john", namespace: "globex" });
    expect(user.namespace).toBe("acme");
  });

  test("a namespace of 128 astral characters is stored unchanged", async () => {
    const { dibs } = await openRegistry();
    const namespace = "😀".repeat(128);
    await dibs.registerUser({ username: "john", namespace });
    expect(await dibs.user({ username: "john", namespace })).toMatchObject({ namespace });
    expect(await getRefusalCode(dibs.namespace(namespace), "john")).toBe("TAKEN");
  });

  test("an invalid namespace is BAD_USER_INPUT", async () => {
    const { dibs } = await openRegistry();
    const expectedError = expect.objectContaining({ code: "BAD_USER_INPUT" });
    for (const namespace of ["a".repeat(129), "a\0", "\ud800", 7]) {
      expect(() => dibs.namespace(namespace)).toThrow(expectedError);
      await expect(dibs.registerUser({ username: "john", namespace })).rejects.toEqual(
        expectedError,
      );
    }
  });
});

describePostgres("listing a small namespace", () => {
  test("uses the namespace index", async () => {
    const database = await createPostgresDatabase();
    await (await openDibs(database, { filter: false })).close();
    await database.sql(`
      INSERT INTO claims (username, key, namespace)
      SELECT 'n' || n, 'n' || n, CASE WHEN n % 2000 = 0 THEN 'small' ELSE 'large' END
      FROM generate_series(1, 10000) AS n;
      ANALYZE claims`);
    const plan = await database.sql(`EXPLAIN SELECT username FROM claims
      WHERE id > 0 AND namespace = 'small' AND held_until IS NULL AND cooling_until IS NULL
      ORDER BY id LIMIT 51`);
    expect(JSON.stringify(plan)).toContain("claims_namespace_idx");
  });
});
