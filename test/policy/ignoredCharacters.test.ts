import { expect, test } from "@jest/globals";
import { createDibs } from "../../src/dibs.ts";
import { createPolicy } from "../../src/policy/policy.ts";
import { generateCandidates } from "../../src/policy/suggestions.ts";
import { createTempDirectory, registerCleanup } from "../harness/cleanup.ts";
import { describeEachDatabase } from "../harness/databases.ts";
import { getRefusalCode, openDibs } from "../harness/library.ts";
import { insertName } from "../harness/rawSql.ts";
import { runDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";

const ignoreDots = { ignoredCharacters: "." };

async function openWithUser(database, options, username) {
  const dibs = await openDibs(database, options);
  await dibs.registerUser({ username });
  return dibs;
}

test("a letter cannot be ignored", () => {
  expect(() => createPolicy({ ignoredCharacters: "a" })).toThrow("ignoredCharacters must be");
});

test("an ignored character does not evade a reserved name", () => {
  expect(createPolicy(ignoreDots).validateUsername("log.in").refusal?.code).toBe("RESERVED");
});

test("no two suggestions differ only in ignored characters", () => {
  const names = [...generateCandidates("ann lee", createPolicy({ ignoredCharacters: "._" }))];
  expect(new Set(names.map((name) => name.replaceAll(/[._]/g, ""))).size).toBe(names.length);
});

describeEachDatabase("ignored characters", (createDatabase) => {
  test("refuse a name that differs only in them, in a check and a registration", async () => {
    const dibs = await openWithUser(await createDatabase(), ignoreDots, "ann");
    expect(await getRefusalCode(dibs, "A.nn")).toBe("LOOKALIKE");
    expect((await dibs.registerUser({ username: "an.n" })).refusal.code).toBe("LOOKALIKE");
  });

  test("do not turn on confusable matching", async () => {
    const dibs = await openWithUser(await createDatabase(), ignoreDots, "lemon");
    expect(await getRefusalCode(dibs, "Iemon")).toBeNull();
  });

  test("combine with confusable matching", async () => {
    const options = { ...ignoreDots, lookalikes: "refuse" };
    const dibs = await openWithUser(await createDatabase(), options, "lemon");
    expect(await getRefusalCode(dibs, "Ie.mon")).toBe("LOOKALIKE");
  });

  test("apply to a row from direct SQL", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database, ignoreDots);
    await insertName(database, "a.nn");
    expect(await getRefusalCode(dibs, "ann")).toBe("LOOKALIKE");
  });

  test("recompute the stored skeletons when they change", async () => {
    const database = await createDatabase();
    await (await openWithUser(database, ignoreDots, "a.n_n")).close();
    const dibs = await openDibs(database, { ignoredCharacters: "_" });
    expect(await getRefusalCode(dibs, "a.nn")).toBe("LOOKALIKE");
    expect(await getRefusalCode(dibs, "an_n")).toBeNull();
  });

  test("apply to a row that an instance without them computed", async () => {
    const database = await createDatabase();
    await (await openDibs(database, ignoreDots)).close();
    const plain = await openDibs(database);
    await insertName(database, "é.mile");
    await waitUntil(
      async () => (await database.sql("SELECT 1 FROM claims WHERE pending")).length === 0,
    );
    await plain.close();
    const options = { ...ignoreDots, alphabet: "unicode", lookalikes: "allow" };
    expect(await getRefusalCode(await openDibs(database, options), "émile")).toBe("LOOKALIKE");
  });

  test("of a running instance override a new one's until it stops", async () => {
    const database = await createDatabase();
    const first = await openDibs(database, ignoreDots);
    const second = await openWithUser(database, { ignoredCharacters: "_" }, "a.n_n");
    expect(await getRefusalCode(first, "an_n")).toBe("LOOKALIKE");
    await first.close();
    await waitUntil(
      async () => (await getRefusalCode(second, "a.nn").catch(() => null)) === "LOOKALIKE",
    );
    expect(await getRefusalCode(second, "an_n")).toBeNull();
  });

  test("of a running instance apply to an import with others", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database, ignoreDots);
    const env = { DIBS_DATABASE_URL: database.url, DIBS_IGNORED_CHARACTERS: "_" };
    await runDibs(["import", "-"], env, { input: "a.n_n\n" });
    expect(await getRefusalCode(dibs, "an_n")).toBe("LOOKALIKE");
  });

  test("are not stored while another process holds a lease on another rule", async () => {
    const database = await createDatabase();
    await (await openWithUser(database, { lookalikes: "refuse" }, "a.nn")).close();
    await database.sql(
      `INSERT INTO settings VALUES ('usingSkeletons:other:2', '${Date.now() + 600_000}')`,
    );
    const options = { ...ignoreDots, dataDir: createTempDirectory(), databaseUrl: database.url };
    const dibs = await createDibs(options);
    registerCleanup(() => dibs.close());
    await expect(getRefusalCode(dibs, "ann")).rejects.toMatchObject({ code: "UNAVAILABLE" });
    expect(await database.sql("SELECT skeleton FROM claims")).toEqual([{ skeleton: "a.nn" }]);
  });

  test("of instances that start concurrently converge to one rule", async () => {
    const database = await createDatabase();
    await (await openWithUser(database, {}, "a.n_n")).close();
    const instances = await Promise.all(
      [".", "_"].map((ignoredCharacters) => openDibs(database, { ignoredCharacters })),
    );
    const [first, second] = await Promise.all(
      instances.map((dibs) => getRefusalCode(dibs, "an_n")),
    );
    expect(first).toBe(second);
  });
});
