import { expect, test } from "@jest/globals";
import { betterAuth } from "better-auth";
import { username as usernamePlugin } from "better-auth/plugins";
import { describeEachDatabase } from "../../harness/databases.ts";
import { getRefusalCode } from "../../harness/library.ts";
import { createSeededRandom, generateNames } from "../../harness/random.ts";
import { createApplication, createPool, readNames } from "./application.ts";

const noChanges = { registered: 0, renamed: 0, deleted: 0, refused: 0, changes: [], refusals: [] };

describeEachDatabase("syncUsernames", (createDatabase) => {
  /** The accounts are written by an instance without the plugin. */
  async function createWithAccounts(usernames, dibsOptions, generateId) {
    const isPostgres = (await createDatabase()).kind === "postgres";
    const database = isPostgres ? (await createPool()).pool : undefined;
    const application = await createApplication(
      { database, advanced: { database: { generateId } } },
      dibsOptions,
    );
    const { adapter } = await betterAuth({
      ...application.auth.options,
      plugins: [usernamePlugin()],
    }).$context;
    const ids = [];
    for (const [index, username] of usernames.entries()) {
      const data = { name: "Test", email: `user${index}@example.com`, username };
      ids.push((await adapter.create({ model: "user", data })).id);
    }
    const selectAccount = (value) => ({ model: "user", where: [{ field: "id", value }] });
    return {
      ...application,
      ids,
      sync: () => application.auth.api.syncUsernames(),
      rename: (id, username) => adapter.update({ ...selectAccount(id), update: { username } }),
      remove: (id) => adapter.delete(selectAccount(id)),
    };
  }

  async function expectEqualNames(application) {
    const { inDibs, inAuth } = await readNames(application);
    expect(inDibs).toEqual(inAuth);
  }

  test.each([undefined, "serial", "uuid"])(
    "registers every page of accounts (generateId %s)",
    async (generateId) => {
      const usernames = [
        ...generateNames("member", 450),
        "admin",
        "_why",
        "12345",
        "lemon",
        "1emon",
      ];
      const application = await createWithAccounts(
        [...usernames, null],
        { lookalikes: "refuse" },
        generateId,
      );
      expect(await application.sync()).toMatchObject({ registered: usernames.length, refused: 0 });
      await expectEqualNames(application);
      expect(await application.sync()).toEqual(noChanges);
    },
  );

  test("reports a rename, a cleared name and a deletion", async () => {
    const { sync, rename, remove, ids } = await createWithAccounts([
      "marigold",
      "primrose",
      "tansy",
    ]);
    await sync();
    await Promise.all([rename(ids[0], "yarrow"), rename(ids[1], null), remove(ids[2])]);
    const report = await sync();
    expect(report).toMatchObject({ registered: 0, renamed: 1, deleted: 2 });
    expect(report.changes).toContainEqual({
      accountId: ids[0],
      previousUsername: "marigold",
      username: "yarrow",
      refusal: null,
    });
  });

  test("follows random permutations of the names, despite cooldowns", async () => {
    const usernames = generateNames("member", 10);
    const application = await createWithAccounts(usernames.slice(0, 8), { cooldownSeconds: 600 });
    const { nextInt } = createSeededRandom(1);
    for (let round = 0; round < 6; round++) {
      expect((await application.sync()).refusals).toEqual([]);
      await expectEqualNames(application);
      const unused = [...usernames];
      for (const id of application.ids) await application.rename(id, null);
      for (const id of application.ids)
        await application.rename(id, unused.splice(nextInt(unused.length), 1)[0]);
    }
  });

  test("replaces a user without an externalId only if an account has its name", async () => {
    const { dibs, sync, ids } = await createWithAccounts(["marigold"]);
    for (const username of ["Marigold", "primrose"]) await dibs.registerUser({ username });
    await sync();
    expect(await dibs.user({ username: "marigold" })).toMatchObject({ externalId: ids[0] });
    expect(await getRefusalCode(dibs, "primrose")).toBe("TAKEN");
  });

  test("keeps a hold, and reports the conflict", async () => {
    const { dibs, sync } = await createWithAccounts(["marigold"]);
    await dibs.holdUsername({ username: "marigold" });
    expect(await sync()).toMatchObject({
      refused: 1,
      changes: [],
      refusals: [{ refusal: { code: "HELD" } }],
    });
  });

  test("continues past an externalId that is not an integer id", async () => {
    const { dibs, sync, ids } = await createWithAccounts(["marigold"], {}, "serial");
    for (const externalId of ["team7", "3000000000", "001", "99"]) {
      await dibs.registerUser({ username: `user${externalId}`, externalId });
    }
    expect(await sync()).toMatchObject({ registered: 1, renamed: 0, refused: 0 });
    expect(await dibs.user({ username: "marigold" })).toMatchObject({ externalId: ids[0] });
    expect(await dibs.user({ externalId: "99" })).toBeNull();
  });
});

test("syncUsernames has no HTTP route", async () => {
  const { auth } = await createApplication();
  expect(auth.api.syncUsernames.path).toBeUndefined();
});
