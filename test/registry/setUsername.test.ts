import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { describeEachDatabase } from "../harness/databases.ts";
import { freezeQueueClock, getRefusalCode, openDibs } from "../harness/library.ts";

describeEachDatabase("setUsername and releaseUsername", (createDatabase) => {
  async function openWithAda(options = {}) {
    const database = await createDatabase();
    const dibs = await openDibs(database, { cooldownSeconds: 600, ...options });
    await dibs.setUsername({ externalId: "a", username: "Ada" });
    return { dibs, database };
  }

  test("the first name of an account creates its user", async () => {
    const { dibs } = await openWithAda();
    expect(await dibs.setUsername({ externalId: "b", username: " Grace " })).toMatchObject({
      user: { username: "Grace", externalId: "b" },
      created: true,
    });
  });

  test.each(["Ada", "ADA", "lovelace"])("setting %s keeps the user's id", async (username) => {
    const { dibs } = await openWithAda();
    expect(await dibs.setUsername({ externalId: "a", username })).toMatchObject({
      user: { id: "1", username },
      created: false,
      refusal: null,
    });
  });

  test.each([
    ["ADA", "TAKEN"],
    ["admin", "RESERVED"],
    ["a\0b", "INVALID"],
    ["x".repeat(5000), "TOO_LONG"],
  ])(
    "an account without a name gets the refusal of unacceptable name %#",
    async (username, code) => {
      const { dibs } = await openWithAda();
      expect(await dibs.setUsername({ externalId: "b", username })).toMatchObject({
        user: null,
        created: false,
        refusal: { code },
      });
    },
  );

  test("setUsername requires externalId", async () => {
    const { dibs } = await openWithAda();
    await expect(dibs.setUsername({ username: "grace" })).rejects.toMatchObject({
      code: "BAD_USER_INPUT",
    });
  });

  test("concurrent calls for one account on two instances create one user", async () => {
    const { dibs, database } = await openWithAda();
    const instances = [dibs, await openDibs(database)];
    freezeQueueClock();
    const results = await Promise.all(
      Array.from({ length: 6 }, (_, index) =>
        instances[index % 2].setUsername({ externalId: "b", username: `name${index}` }),
      ),
    );
    expect(results.filter((result) => result.created)).toHaveLength(1);
    expect(results.filter((result) => result.refusal)).toEqual([]);
    expect(await database.sql("SELECT id FROM claims WHERE external_id = 'b'")).toHaveLength(1);
  });

  test("setUsername applies to one namespace", async () => {
    const { dibs } = await openWithAda();
    await dibs.namespace("other").setUsername({ externalId: "a", username: "grace" });
    expect((await dibs.user({ externalId: "a" })).username).toBe("Ada");
  });

  test("a check with externalId treats only that account's name as available", async () => {
    const { dibs } = await openWithAda();
    expect(await getRefusalCode(dibs, "ADA", { externalId: "a" })).toBeNull();
    expect(await getRefusalCode(dibs, "ADA", { externalId: "b" })).toBe("TAKEN");
  });

  test.each([
    ["hold", "HELD", (dibs) => dibs.holdUsername({ externalId: "a", username: "grace" })],
    [
      "cooldown",
      "COOLING_DOWN",
      async (dibs) => {
        await dibs.setUsername({ externalId: "a", username: "grace" });
        await dibs.setUsername({ externalId: "a", username: "hopper" });
      },
    ],
  ])("a check with externalId ignores only that account's %s", async (_, code, createClaim) => {
    const { dibs } = await openWithAda();
    await createClaim(dibs);
    expect(await getRefusalCode(dibs, "grace", { externalId: "a" })).toBeNull();
    expect(await getRefusalCode(dibs, "grace", { externalId: "b" })).toBe(code);
  });

  test("a check of a look-alike of the account's reserved name reports RESERVED", async () => {
    const { dibs } = await openWithAda({ lookalikes: "refuse" });
    await dibs.setUsername({ externalId: "a", username: "admin", allowReserved: true });
    expect(await getRefusalCode(dibs, "adrnin", { externalId: "a" })).toBe("RESERVED");
  });

  test("a check reports another user's look-alike instead of the account's own hold", async () => {
    const { dibs, database } = await openWithAda();
    await dibs.holdUsername({ externalId: "a", username: "modern" });
    await dibs.setUsername({ externalId: "b", username: "rnodern" });
    await dibs.close();
    const reopened = await openDibs(database, { lookalikes: "refuse" });
    expect(await getRefusalCode(reopened, "modern", { externalId: "a" })).toBe("LOOKALIKE");
  });

  test.each([
    ["TOO_SHORT", { minLength: 5 }],
    ["RESERVED", { addReserved: ["ada"] }],
    ["INVALID", { pattern: "[0-9]+" }],
  ])("a name that became %s stays valid only for its account", async (code, overrides) => {
    const { dibs } = await openWithAda();
    await dibs.updatePolicy(overrides);
    for (const username of ["Ada", " Ada ", "ADA"]) {
      expect(await getRefusalCode(dibs, username, { externalId: "a" })).toBeNull();
      expect(await getRefusalCode(dibs, username, { externalId: "b" })).toBe(code);
      expect((await dibs.setUsername({ externalId: "a", username })).refusal).toBeNull();
    }
  });

  test("a check with externalId predicts setUsername in a random call sequence", async () => {
    const { dibs } = await openWithAda({ lookalikes: "refuse" });
    const step = fc.record({
      method: fc.constantFrom("setUsername", "holdUsername", "deleteUser", "releaseUsername"),
      externalId: fc.constantFrom("a", "b", "c"),
      username: fc.constantFrom("ada", "ADA", "bill", "bi1l", "admin", "Admin", "x"),
      allowReserved: fc.boolean(),
    });
    for (const { method, ...input } of await fc.sample(step, { seed: 1, numRuns: 200 })) {
      const { externalId, username } = input;
      if (method === "setUsername" && !input.allowReserved) {
        const check = await dibs.usernameAvailable(username, { externalId });
        const { refusal } = await dibs.setUsername(input);
        expect({ input, ...check }).toMatchObject({ input, available: refusal === null, refusal });
      } else await dibs[method](method === "releaseUsername" ? username : input);
    }
  });

  test("releaseUsername ends a hold and the cooldown that it overlaps", async () => {
    const { dibs, database } = await openWithAda();
    await dibs.deleteUser({ externalId: "a" });
    await dibs.holdUsername({ externalId: "a", username: "Ada" });
    expect(await dibs.releaseUsername("ADA")).toBe(true);
    expect(await getRefusalCode(dibs, "ada")).toBeNull();
    expect(await database.sql("SELECT id FROM claims")).toEqual([]);
  });

  test("releaseUsername does not delete a user", async () => {
    const { dibs } = await openWithAda();
    expect(await dibs.releaseUsername("ada")).toBe(false);
    expect(await getRefusalCode(dibs, "ada")).toBe("TAKEN");
  });

  test("releaseUsername applies to one namespace", async () => {
    const { dibs } = await openWithAda();
    await dibs.holdUsername({ username: "grace", namespace: "other" });
    expect(await dibs.releaseUsername("grace")).toBe(false);
    expect(await dibs.namespace("other").releaseUsername("grace")).toBe(true);
  });
});
