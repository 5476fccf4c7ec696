import { expect, test } from "@jest/globals";
import { describeEachDatabase } from "../harness/databases.ts";
import { openDibs, getRefusalCode } from "../harness/library.ts";
import { insertName, insertNumberedNames } from "../harness/rawSql.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { nameCases } from "../policy/cases.ts";

describeEachDatabase("check and register agree", (createDatabase) => {
  for (const [options, cases] of Map.groupBy(nameCases, (nameCase) =>
    JSON.stringify(nameCase.options ?? {}),
  )) {
    test(`on every case with the options ${options}`, async () => {
      const database = await createDatabase();
      const dibs = await openDibs(database, JSON.parse(options));
      for (const { why, existing = [], username, expect: code } of cases) {
        await database.sql("DELETE FROM claims");
        for (const name of existing)
          expect((await dibs.registerUser({ username: name })).created).toBe(true);
        const checkCode = await getRefusalCode(dibs, username);
        const registerCode = (await dibs.registerUser({ username })).refusal?.code ?? null;
        expect({ why, checkCode, registerCode }).toEqual({
          why,
          checkCode: code,
          registerCode: code,
        });
      }
    });
  }
});

describeEachDatabase("look-alikes", (createDatabase) => {
  const refuse = { lookalikes: "refuse" };

  async function openWithEarlierUsers() {
    const database = await createDatabase();
    const allowing = await openDibs(database);
    await insertNumberedNames(database, "filler", 6_000);
    for (const username of ["lemon", "Iemon", "lilac"]) await allowing.registerUser({ username });
    await allowing.close();
    return openDibs(database, { alphabet: "unicode" });
  }

  test("enabling the setting applies to stored names", async () => {
    const dibs = await openWithEarlierUsers();
    expect(await getRefusalCode(dibs, "Iilac")).toBe("LOOKALIKE");
    expect(await getRefusalCode(dibs, "Iemon")).toBe("TAKEN");
    expect(await getRefusalCode(dibs, "1emon")).toBe("LOOKALIKE");
  });

  test("a stored look-alike keeps its name and its skeleton", async () => {
    const dibs = await openWithEarlierUsers();
    const { id } = await dibs.user({ username: "Iemon" });
    expect((await dibs.renameUser({ id, newUsername: "Iemon" })).refusal).toBeNull();
    await dibs.deleteUser({ username: "lemon" });
    await dibs.reconcile();
    expect(await getRefusalCode(dibs, "1emon")).toBe("LOOKALIKE");
  });

  test("exactly one of two concurrent look-alike registrations succeeds", async () => {
    const database = await createDatabase();
    const instances = [await openDibs(database, refuse), await openDibs(database, refuse)];
    const results = await Promise.all(
      ["lemon", "Iemon"].map((username, index) => instances[index].registerUser({ username })),
    );
    expect(results.map((result) => result.refusal?.code ?? "created").sort()).toEqual([
      "LOOKALIKE",
      "created",
    ]);
  });

  test("a user can be renamed to a look-alike of their name, which gets a cooldown", async () => {
    const dibs = await openDibs(await createDatabase(), { ...refuse, cooldownSeconds: 60 });
    const { user } = await dibs.registerUser({ username: "lemon" });
    expect((await dibs.renameUser({ id: user.id, newUsername: "Iemon" })).user.username).toBe(
      "Iemon",
    );
    expect(await getRefusalCode(dibs, "lemon")).toBe("COOLING_DOWN");
    expect(await getRefusalCode(dibs, "1emon")).toBe("LOOKALIKE");
    expect((await dibs.renameUser({ id: user.id, newUsername: "lemon" })).user).toEqual(user);
  });

  test("the skeleton of a direct SQL row is computed, and recomputed after a rename", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database, refuse);
    await insertName(database, "lemon");
    await waitUntil(async () => (await getRefusalCode(dibs, "Iemon")) === "LOOKALIKE");
    await database.sql("UPDATE claims SET username = 'lilac', key = 'lilac'");
    expect(await getRefusalCode(dibs, "lemon")).toBeNull();
    expect(await getRefusalCode(dibs, "Iemon")).toBeNull();
    expect(await dibs.reconcile()).toMatchObject({
      keys: 2,
      countersTooLow: 0,
      countersTooHigh: 0,
    });
    expect(await getRefusalCode(dibs, "Iilac")).toBe("LOOKALIKE");
  });

  test("an allowing instance refuses them and logs it while another instance holds a lease", async () => {
    const database = await createDatabase();
    const refusing = await openDibs(database, refuse);
    const allowing = await openDibs(database, { lookalikes: "allow" });
    expect(allowing.logEntries.map((line) => line.msg).join()).toContain(
      "another instance refuses look-alikes",
    );
    await allowing.registerUser({ username: "lemon" });
    expect(await getRefusalCode(refusing, "Iemon")).toBe("LOOKALIKE");
    expect((await allowing.registerUser({ username: "Iemon" })).refusal.code).toBe("LOOKALIKE");
    await refusing.close();
    await waitUntil(async () => (await getRefusalCode(allowing, "Iemon")) === null);
  });
});

describeEachDatabase("suggestions", (createDatabase) => {
  test("are distinct, free and not counted as checks, even when thousands of variants are taken", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    for (const prefix of ["john", "john_", "john.", "john-"])
      await insertNumberedNames(database, prefix, 10_000);
    await insertName(database, "john");
    const suggestions = await dibs.suggestions("john", 10);
    expect(dibs.checkCounts().total).toBe(0);
    const results = await Promise.all(
      suggestions.map((username) => dibs.registerUser({ username })),
    );
    expect(results.map((result) => result.created)).toEqual(Array(10).fill(true));
  });

  test("derive a valid name from an invalid one", async () => {
    const dibs = await openDibs(await createDatabase());
    expect((await dibs.suggestions("José García"))[0]).toMatch(/^jose.?garcia$/i);
  });

  test("accept a count from 0 to 10", async () => {
    const dibs = await openDibs(await createDatabase());
    expect(await dibs.suggestions("wren", 0)).toEqual([]);
    await expect(dibs.suggestions("wren", 11)).rejects.toMatchObject({ code: "BAD_USER_INPUT" });
  });
});
