import { describe, expect, jest, test } from "@jest/globals";
import { createPolicy } from "../../src/policy/policy.ts";
import { PolicyCache } from "../../src/registry/policyCache.ts";
import {
  createPolicyService,
  policyLimits,
  restorePolicies,
} from "../../src/registry/policyService.ts";
import { openStore } from "../../src/storage/open.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { describeEachDatabase } from "../harness/databases.ts";
import { getRefusalCode, openDibs } from "../harness/library.ts";
import { runDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";

const createEntries = (count, suffix = "") =>
  Array.from({ length: count }, (_, index) => `brand${index}x${suffix}`);

async function openCache(database, options = {}) {
  const store = await openStore({ databaseUrl: database.url });
  registerCleanup(() => store.close());
  const cache = new PolicyCache(createPolicy(options), store.policies);
  const getReason = (namespace, name) =>
    cache.getPolicy(namespace).validateUsername(name).refusal?.reason ?? null;
  return { store, cache, getReason, ...createPolicyService(cache) };
}

describeEachDatabase("updatePolicy", (createDatabase) => {
  test("applies to this instance's checks at once", async () => {
    const dibs = await openDibs(await createDatabase());
    await dibs.updatePolicy({ pattern: "[a-z_]+" });
    expect(await getRefusalCode(dibs, "_why")).toBeNull();
  });

  test("applies to writes, unless allowReserved is set", async () => {
    const dibs = await openDibs(await createDatabase());
    await dibs.updatePolicy({ refuseProfanity: true });
    expect((await dibs.registerUser({ username: "sh1t" })).refusal).toMatchObject({
      code: "RESERVED",
      reason: "PROFANITY",
    });
    expect((await dibs.registerUser({ username: "sh1t", allowReserved: true })).created).toBe(true);
  });

  test("reaches another running instance, and so does a reset", async () => {
    const database = await createDatabase();
    const [writer, reader] = [await openDibs(database), await openDibs(database)];
    await writer.updatePolicy({ namespace: "*", addReserved: ["Acme"] });
    await waitUntil(async () => (await getRefusalCode(reader, "acme")) === "RESERVED");
    await writer.updatePolicy({ namespace: "*", reset: true });
    await waitUntil(async () => (await getRefusalCode(reader, "acme")) === null);
  });

  test("applies to the first check of a new instance", async () => {
    const database = await createDatabase();
    await (await openCache(database)).updatePolicy({ minLength: 6 });
    expect(await getRefusalCode(await openDibs(database), "wren")).toBe("TOO_SHORT");
  });

  test("takes each rule from the namespace, else from *, else from the settings", async () => {
    const { updatePolicy } = await openCache(await createDatabase(), { profanity: "refuse" });
    await updatePolicy({ namespace: "*", minLength: 5, maxLength: 9, addReserved: ["one"] });
    await updatePolicy({ namespace: "a", maxLength: 20 });
    expect(await updatePolicy({ namespace: "a", addReserved: ["two"] })).toEqual({
      pattern: null,
      patternMessage: null,
      minLength: 5,
      maxLength: 20,
      refuseProfanity: true,
      reserved: ["one", "two"],
    });
  });

  test("does not affect another namespace", async () => {
    const { updatePolicy, getReason } = await openCache(await createDatabase());
    await updatePolicy({ namespace: "a", addReserved: ["acme"] });
    expect(["a", "A", "b", ""].filter((namespace) => getReason(namespace, "acme"))).toEqual(["a"]);
  });

  test("of * changes a namespace that has its own policy", async () => {
    const { updatePolicy, getReason } = await openCache(await createDatabase());
    await updatePolicy({ namespace: "a", maxLength: 20 });
    await updatePolicy({ namespace: "*", addReserved: ["acme*"] });
    expect(getReason("a", "acme.help")).toBe("RESERVED");
  });

  test("does not inherit the message of another pattern", async () => {
    const options = { pattern: "[a-z]+", patternMessage: "Letters only." };
    const { updatePolicy } = await openCache(await createDatabase(), options);
    expect((await updatePolicy({ pattern: "[0-9]+" })).patternMessage).toBeNull();
  });

  test("with an empty pattern restores the built-in rules", async () => {
    const { updatePolicy, getReason } = await openCache(await createDatabase(), { pattern: ".+" });
    await updatePolicy({ pattern: "" });
    expect(getReason("", "_why")).toBe("MISPLACED_SEPARATOR");
  });

  test("with an empty pattern deletes the stored message", async () => {
    const { updatePolicy } = await openCache(await createDatabase());
    await updatePolicy({ pattern: "[a-z]+", patternMessage: "Letters only." });
    expect((await updatePolicy({ pattern: "" })).patternMessage).toBeNull();
  });

  test("with !* frees the built-in names but no stored one", async () => {
    const { updatePolicy, getReason } = await openCache(await createDatabase());
    await updatePolicy({ namespace: "*", addReserved: ["acme"] });
    await updatePolicy({ addReserved: ["!*"] });
    expect(["admin", "a.png", "acme"].filter((name) => getReason("", name))).toEqual(["acme"]);
  });

  test("removes an entry in any letter case", async () => {
    const { updatePolicy } = await openCache(await createDatabase());
    await updatePolicy({ addReserved: ["acme", "globex"] });
    expect((await updatePolicy({ removeReserved: ["ACME"] })).reserved).toEqual(["globex"]);
  });

  test("loses no entry when instances update concurrently", async () => {
    const database = await createDatabase();
    const instances = [await openCache(database), await openCache(database)];
    const entries = createEntries(10);
    await Promise.all(
      entries.map((entry, index) => instances[index % 2].updatePolicy({ addReserved: [entry] })),
    );
    expect((await instances[0].updatePolicy({})).reserved.toSorted()).toEqual(entries);
  });

  test.each([
    [{ pattern: "[a-" }, "pattern must be a supported regular expression"],
    [{ pattern: "a\0" }, "no NUL"],
    [{ minLength: 0 }, "minLength must be an integer from 1 to 255"],
    [{ minLength: 31 }, "minLength (31) would exceed maxLength (30)"],
    [{ addReserved: ["acme", "Acme Corp"] }, 'addReserved[1] ("Acme Corp")'],
    [{ addReserved: ["acme,globex"] }, 'addReserved[0] ("acme,globex")'],
    [{ namespace: "n".repeat(129) }, "128"],
    [{ addReserved: createEntries(1_001, "*") }, "1001 wildcard entries in one policy"],
  ])("refuses invalid input %# and stores nothing", async (input, message) => {
    const database = await createDatabase();
    await expect((await openCache(database)).updatePolicy(input)).rejects.toMatchObject({
      code: "BAD_USER_INPUT",
      message: expect.stringContaining(message),
    });
    expect(await database.sql("SELECT * FROM policies")).toEqual([]);
  });

  describe.each([
    ["policies", { namespace: "b", minLength: 4 }, "3 stored policies; the limit is 2"],
    ["entriesPerPolicy", { addReserved: ["two", "three"] }, "3 entries in one policy"],
    ["totalEntries", { namespace: "b", addReserved: ["two"] }, "3 entries in all policies"],
  ])("with policyLimits.%s = 2", (limitName, excessUpdate, message) => {
    async function openFilledCache() {
      const property = jest.replaceProperty(policyLimits, limitName, 2);
      registerCleanup(() => property.restore());
      const cache = await openCache(await createDatabase());
      await cache.updatePolicy({ addReserved: ["one"] });
      await cache.updatePolicy({ namespace: "a", addReserved: ["one"] });
      return cache;
    }

    test("refuses an update that exceeds the limit", async () => {
      const { updatePolicy } = await openFilledCache();
      await expect(updatePolicy(excessUpdate)).rejects.toMatchObject({
        code: "BAD_USER_INPUT",
        message: expect.stringContaining(message),
      });
    });

    test("accepts an update that replaces an entry", async () => {
      const { updatePolicy } = await openFilledCache();
      const { reserved } = await updatePolicy({ removeReserved: ["one"], addReserved: ["two"] });
      expect(reserved).toEqual(["two"]);
    });
  });

  describe.each([
    ["lengthPerPolicy", "17 characters in one policy; the limit is 10"],
    ["totalLength", "17 characters in all policies; the limit is 10"],
  ])("beyond policyLimits.%s", (limitName, message) => {
    async function openOverfilledCache() {
      const property = jest.replaceProperty(policyLimits, limitName, 10);
      registerCleanup(() => property.restore());
      const opened = await openCache(await createDatabase());
      await restorePolicies(opened.cache, [
        { namespace: "a", addReserved: ["acme", "globex", "ab"] },
      ]);
      return opened;
    }

    test("refuses an update that adds text", async () => {
      const { updatePolicy } = await openOverfilledCache();
      await expect(updatePolicy({ namespace: "a", pattern: ".+" })).rejects.toThrow(message);
    });

    test("accepts an update that removes text", async () => {
      const { updatePolicy } = await openOverfilledCache();
      const { reserved } = await updatePolicy({ namespace: "a", removeReserved: ["ab"] });
      expect(reserved).toEqual(["acme", "globex"]);
    });
  });

  test("under a pattern accepts entries that only another namespace's pattern admits", async () => {
    const { updatePolicy, getReason } = await openCache(await createDatabase());
    await updatePolicy({ namespace: "*", pattern: "[a-z0-9_]+", addReserved: ["c++", ".*rc"] });
    await updatePolicy({ namespace: "a", pattern: ".+" });
    expect(["c++", ".npmrc"].map((name) => getReason("a", name))).toEqual(["RESERVED", "RESERVED"]);
  });

  test("keeps a restored pattern and entry that it would refuse as new ones", async () => {
    const { cache, updatePolicy, getReason } = await openCache(await createDatabase());
    await restorePolicies(cache, [{ pattern: "[a-z[0-9]_-]+", addReserved: ["^acme"] }]);
    expect(await updatePolicy({ minLength: 2 })).toMatchObject({ reserved: ["^acme"] });
    expect(getReason("", "a_-]")).toBeNull();
  });

  test("with reset deletes only that policy, among more than a page of them", async () => {
    const database = await createDatabase();
    const { cache, updatePolicy } = await openCache(database);
    await database.sql(`INSERT INTO policies (namespace, version, min_length, reserved)
      WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 5002)
      SELECT 'tenant' || n, 1, 4, '' FROM numbers`);
    await database.sql("UPDATE settings SET value = '1' WHERE name = 'policyVersion'");
    await updatePolicy({ namespace: "tenant1", reset: true });
    expect(cache.storedPolicies.size).toBe(5_001);
  });

  test("of * is refused if it leaves a namespace no valid length", async () => {
    const { updatePolicy } = await openCache(await createDatabase());
    await updatePolicy({ namespace: "a", minLength: 20 });
    await expect(updatePolicy({ namespace: "*", maxLength: 10 })).rejects.toThrow('namespace "a"');
  });

  test("costs no query while the version is unchanged", async () => {
    const { store, cache, updatePolicy } = await openCache(await createDatabase());
    await updatePolicy({ minLength: 4 });
    const readPolicyState = jest.spyOn(store.policies, "readPolicyState");
    await cache.refresh((await store.settings.read()).values.policyVersion);
    expect(readPolicyState).not.toHaveBeenCalled();
  });

  test("survives export --all and import, with a list longer than a line", async () => {
    const [source, target] = [await createDatabase(), await createDatabase()];
    const { updatePolicy, policy } = await openCache(source);
    await updatePolicy({ namespace: "*", pattern: ".+", addReserved: [".htaccess"] });
    await updatePolicy({ namespace: "a", minLength: 5, addReserved: createEntries(100_000) });
    const { stdout } = await runDibs(["export", "--all"], { DIBS_DATABASE_URL: source.url });
    await runDibs(["import", "-"], { DIBS_DATABASE_URL: target.url }, { input: stdout });
    const dibs = await openDibs(target);
    expect(JSON.stringify(await dibs.policy("a"))).toBe(JSON.stringify(await policy("a")));
  });

  test.each([[[]], [["--dry-run"]]])("is obeyed by import %j", async (flags) => {
    const database = await createDatabase();
    await (await openCache(database)).updatePolicy({ pattern: "[a-z_]+" });
    const { stdout } = await runDibs(
      ["import", "-", "--json", ...flags],
      { DIBS_DATABASE_URL: database.url },
      { input: "_why\n_who\nann1\n" },
    );
    expect(JSON.parse(stdout)).toMatchObject({ imported: 3, offPolicy: 1 });
  });
});
