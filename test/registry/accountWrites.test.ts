import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { describeEachDatabase } from "../harness/databases.ts";
import { freezeQueueClock, getRefusalCode, openDibs } from "../harness/library.ts";

describeEachDatabase("an account's writes", (createDatabase) => {
  async function openWithAda(options = {}) {
    const database = await createDatabase();
    const dibs = await openDibs(database, options);
    await dibs.setUsername({ externalId: "a", username: "Ada" });
    return { dibs, database };
  }

  test.each([
    ["Ada", "grace", null],
    [" ada ", "grace", null],
    ["outdated", "Ada", null],
    ["Ada", "ADA", null],
    ["outdated", "grace", "USERNAME_CHANGED"],
    ["", "grace", "USERNAME_CHANGED"],
    ["aDa", "ADA", "USERNAME_CHANGED"],
  ])("expectedUsername %j with the new name %s is refused with %s", async (...row) => {
    const [expectedUsername, username, code] = row;
    const { dibs } = await openWithAda();
    for (const method of ["setUsername", "renameUser"]) {
      const input = { externalId: "a", username, newUsername: username, expectedUsername };
      expect((await dibs[method](input)).refusal?.code ?? null).toBe(code);
      expect((await dibs.user({ externalId: "a" })).username).toBe(code ? "Ada" : username);
      await dibs.setUsername({ externalId: "a", username: "Ada" });
    }
  });

  test("an account without a name satisfies only an empty expectedUsername", async () => {
    const { dibs } = await openWithAda();
    const setName = (expectedUsername) =>
      dibs.setUsername({ externalId: "b", username: "grace", expectedUsername });
    expect((await setName("deleted")).refusal.code).toBe("USERNAME_CHANGED");
    expect((await setName("")).created).toBe(true);
  });

  test("of concurrent renames that expect one name, one passes on two instances", async () => {
    const { dibs, database } = await openWithAda();
    const instances = [dibs, await openDibs(database)];
    freezeQueueClock();
    const results = await Promise.all(
      Array.from({ length: 6 }, (_, index) =>
        instances[index % 2].setUsername({
          externalId: "a",
          username: `name${index}`,
          expectedUsername: "Ada",
        }),
      ),
    );
    expect(results.filter((result) => result.user)).toHaveLength(1);
  });

  test.each(["_x", "12345", "admin", "1emon"])("allowOffPolicy stores %s", async (username) => {
    const { dibs } = await openWithAda({ lookalikes: "refuse" });
    await dibs.registerUser({ username: "lemon" });
    for (const externalId of ["a", "b"]) {
      const result = await dibs.setUsername({ externalId, username, allowOffPolicy: true });
      expect(result).toMatchObject({ user: { username }, refusal: null });
      await dibs.deleteUser({ externalId });
    }
    expect(await getRefusalCode(dibs, "lemon")).toBe("TAKEN");
  });

  test.each([
    ["ADA", "TAKEN"],
    [" ", "TOO_SHORT"],
    ["a\0b", "INVALID"],
  ])("allowOffPolicy does not store %j", async (username, code) => {
    const { dibs } = await openWithAda();
    const input = { externalId: "b", username, allowOffPolicy: true };
    expect((await dibs.setUsername(input)).refusal.code).toBe(code);
  });

  test("a hold on the account's own name or its look-alike keeps the user", async () => {
    const { dibs } = await openWithAda({ lookalikes: "refuse" });
    await dibs.setUsername({ externalId: "a", username: "lemon" });
    for (const username of ["LEMON", "1emon"]) {
      const { hold } = await dibs.holdUsername({ externalId: "a", username });
      await dibs.releaseHold(hold.token);
      expect(await dibs.user({ username: "lemon" })).toMatchObject({ externalId: "a" });
    }
  });

  test("an account's check predicts holdUsername in a random call sequence", async () => {
    const { dibs } = await openWithAda({ lookalikes: "refuse", cooldownSeconds: 600 });
    const step = fc.record({
      method: fc.constantFrom("setUsername", "holdUsername", "deleteUser", "releaseUsername"),
      externalId: fc.constantFrom("a", "b", "c"),
      username: fc.constantFrom("ada", "ADA", "bill", "bi1l", "admin", "Admin", "x"),
    });
    for (const { method, ...input } of await fc.sample(step, { seed: 1, numRuns: 300 })) {
      const { externalId, username } = input;
      if (method === "holdUsername") {
        const check = await dibs.usernameAvailable(username, { externalId });
        const user = await dibs.user({ externalId });
        const { refusal } = await dibs.holdUsername(input);
        expect({ input, refusal }).toEqual({ input, refusal: check.refusal });
        expect(await dibs.user({ externalId })).toEqual(user);
      } else if (method === "releaseUsername") await dibs.releaseUsername(username);
      else await dibs[method]({ ...input, allowReserved: true });
    }
  });

  test("a hold with untilReleased has no expiry, and its owner renews it despite the policy", async () => {
    const { dibs } = await openWithAda();
    const input = { externalId: "b", username: "grace" };
    const { hold } = await dibs.holdUsername({ ...input, untilReleased: true });
    expect(hold.expiresAt.getUTCFullYear()).toBe(9999);
    expect(await getRefusalCode(dibs, "grace")).toBe("HELD");
    await dibs.updatePolicy({ minLength: 8 });
    expect(await dibs.releaseHold((await dibs.holdUsername(input)).hold.token)).toBe(true);
    expect((await dibs.holdUsername(input)).refusal.code).toBe("TOO_SHORT");
  });
});
