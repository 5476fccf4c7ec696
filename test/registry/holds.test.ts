import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { describeEachDatabase } from "../harness/databases.ts";
import { openDibs, getRefusalCode } from "../harness/library.ts";
import { countRows } from "../harness/rawSql.ts";
import { waitUntil } from "../harness/waitUntil.ts";

describeEachDatabase("holds", (createDatabase) => {
  async function openWithHold() {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    const { hold } = await dibs.holdUsername({ username: "Wren" });
    return { database, dibs, hold };
  }

  test("a hold expires after 300 seconds by default", async () => {
    const { hold } = await openWithHold();
    expect(Math.abs(hold.expiresAt - Date.now() - 300_000)).toBeLessThan(30_000);
  });

  test("the token is not stored", async () => {
    const { database, hold } = await openWithHold();
    expect(JSON.stringify(await database.sql("SELECT * FROM claims"))).not.toContain(hold.token);
  });

  test("a held name is available only with its token", async () => {
    const { dibs, hold } = await openWithHold();
    expect(await getRefusalCode(dibs, "wren")).toBe("HELD");
    expect(await getRefusalCode(dibs, "wren", "guess")).toBe("HELD");
    expect(await getRefusalCode(dibs, "wren", hold.token)).toBeNull();
  });

  test.each([
    ["holdUsername", {}, "HELD"],
    ["registerUser", { holdToken: "guess" }, "HELD"],
    ["deleteUser", {}, "NOT_FOUND"],
  ])("%s of a held name with %j returns %s", async (method, input, code) => {
    const { dibs } = await openWithHold();
    expect((await dibs[method]({ username: "wren", ...input })).refusal.code).toBe(code);
  });

  test("a registration with the token is idempotent", async () => {
    const { dibs, hold } = await openWithHold();
    const input = { username: "Wren", externalId: "acct-1", holdToken: hold.token };
    const { user } = await dibs.registerUser(input);
    expect(await dibs.registerUser(input)).toEqual({ user, created: false, refusal: null });
  });

  test("a registration invalidates the token", async () => {
    const { dibs, hold } = await openWithHold();
    await dibs.registerUser({ username: "Wren", holdToken: hold.token });
    expect(await dibs.releaseHold(hold.token)).toBe(false);
    expect(await getRefusalCode(dibs, "wren", hold.token)).toBe("TAKEN");
  });

  test("a rename to a held name requires the token", async () => {
    const dibs = await openDibs(await createDatabase());
    const { user } = await dibs.registerUser({ username: "finch" });
    const { hold } = await dibs.holdUsername({ username: "wren" });
    expect((await dibs.renameUser({ id: user.id, newUsername: "wren" })).refusal.code).toBe("HELD");
    expect(
      (await dibs.renameUser({ id: user.id, newUsername: "wren", holdToken: hold.token })).user.id,
    ).toBe(user.id);
  });

  test("a release frees the name and returns true only once", async () => {
    const { dibs, hold } = await openWithHold();
    expect(await dibs.releaseHold(hold.token)).toBe(true);
    expect(await dibs.releaseHold(hold.token)).toBe(false);
    expect(await getRefusalCode(dibs, "wren")).toBeNull();
  });

  test.each([0, 3_601])("a hold of %i seconds is rejected", async (seconds) => {
    const dibs = await openDibs(await createDatabase());
    await expect(dibs.holdUsername({ username: "wren", seconds })).rejects.toMatchObject({
      code: "BAD_USER_INPUT",
    });
  });

  test("an expired hold is ignored before the expiry task deletes it", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await dibs.holdUsername({ username: "wren" });
    await database.sql("UPDATE claims SET held_until = created_at");
    await sleep(5);
    expect(await getRefusalCode(dibs, "wren")).toBeNull();
    expect((await dibs.registerUser({ username: "wren" })).created).toBe(true);
  });

  test("expired holds and cooldowns are deleted from the table and the filter", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database, { cooldownSeconds: 1 });
    await dibs.holdUsername({ username: "wren", seconds: 1 });
    await dibs.holdUsername({ username: "unexpired" });
    await dibs.registerUser({ username: "finch" });
    await dibs.deleteUser({ username: "finch" });
    await waitUntil(async () => (await countRows(database, "claims")) === 1);
    expect((await dibs.filter()).keys).toBe(1);
    expect(await getRefusalCode(dibs, "unexpired")).toBe("HELD");
  });
});

describeEachDatabase("cooldowns", (createDatabase) => {
  test("a deleted name is available only to the same externalId", async () => {
    const dibs = await openDibs(await createDatabase(), { cooldownSeconds: 60 });
    await dibs.registerUser({ username: "wren", externalId: "acct-1" });
    await dibs.deleteUser({ externalId: "acct-1" });
    expect(await getRefusalCode(dibs, "wren")).toBe("COOLING_DOWN");
    for (const externalId of [null, "acct-2"]) {
      expect((await dibs.registerUser({ username: "wren", externalId })).refusal.code).toBe(
        "COOLING_DOWN",
      );
      expect((await dibs.holdUsername({ username: "wren", externalId })).refusal.code).toBe(
        "COOLING_DOWN",
      );
    }
    expect((await dibs.registerUser({ username: "wren", externalId: "acct-1" })).created).toBe(
      true,
    );
  });

  test("a renamed user's previous name is available only to that user", async () => {
    const dibs = await openDibs(await createDatabase(), { cooldownSeconds: 60 });
    const [owner, other] = await Promise.all(
      ["wren", "finch"].map((username) => dibs.registerUser({ username })),
    );
    await dibs.renameUser({ id: owner.user.id, newUsername: "robin" });
    expect((await dibs.renameUser({ id: other.user.id, newUsername: "wren" })).refusal.code).toBe(
      "COOLING_DOWN",
    );
    expect((await dibs.renameUser({ id: owner.user.id, newUsername: "wren" })).user).toEqual(
      owner.user,
    );
    expect(await getRefusalCode(dibs, "robin")).toBe("COOLING_DOWN");
  });

  test("a cooldown resumes after its owner's hold is released or expires", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database, { cooldownSeconds: 60 });
    const owner = { username: "wren", externalId: "acct-1" };
    await dibs.registerUser(owner);
    await dibs.deleteUser({ username: "wren" });
    await dibs.releaseHold((await dibs.holdUsername(owner)).hold.token);
    expect(await getRefusalCode(dibs, "wren")).toBe("COOLING_DOWN");
    await dibs.holdUsername(owner);
    expect(await getRefusalCode(dibs, "wren")).toBe("HELD");
    await database.sql("UPDATE claims SET held_until = created_at");
    await dibs.reconcile();
    expect(await getRefusalCode(dibs, "wren")).toBe("COOLING_DOWN");
    expect((await dibs.registerUser(owner)).created).toBe(true);
  });
});
