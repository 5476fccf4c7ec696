import { expect, test } from "@jest/globals";
import { describeEachDatabase } from "../harness/databases.ts";
import { openDibs, getRefusalCode } from "../harness/library.ts";

describeEachDatabase("deleteUser with several selectors", (createDatabase) => {
  test("deletes the user that matches all of them", async () => {
    const dibs = await openDibs(await createDatabase());
    const { user } = await dibs.registerUser({ username: "wren", externalId: "account-1" });
    const selector = { id: user.id, username: "WREN", externalId: "account-1" };
    expect(await dibs.deleteUser(selector)).toEqual({ user, refusal: null });
  });

  test("does not delete the next owner of the username when retried", async () => {
    const dibs = await openDibs(await createDatabase());
    const selector = { username: "wren", externalId: "account-1" };
    await dibs.registerUser(selector);
    await dibs.deleteUser(selector);
    const { user } = await dibs.registerUser({ username: "wren", externalId: "account-2" });
    expect((await dibs.deleteUser(selector)).refusal.code).toBe("NOT_FOUND");
    expect(await dibs.user({ username: "wren" })).toEqual(user);
  });

  test("returns NOT_FOUND if any one differs", async () => {
    const dibs = await openDibs(await createDatabase());
    const { user } = await dibs.registerUser({ username: "wren", externalId: "account-1" });
    await dibs.registerUser({ username: "finch", externalId: "account-2" });
    const selector = { id: user.id, username: "wren", externalId: "account-1" };
    const overrides = [
      { id: "2" },
      { id: "x" },
      { username: "finch" },
      { externalId: "account-2" },
    ];
    for (const override of overrides) {
      expect((await dibs.deleteUser({ ...selector, ...override })).refusal.code).toBe("NOT_FOUND");
    }
  });

  test("requires at least one", async () => {
    const dibs = await openDibs(await createDatabase());
    await expect(dibs.deleteUser({ id: null })).rejects.toMatchObject({
      code: "BAD_USER_INPUT",
      message: "Specify at least one of id, username and externalId.",
    });
  });
});

describeEachDatabase("a hold with an externalId", (createDatabase) => {
  const input = { username: "wren", externalId: "account-1" };

  test("is replaced by a retry, which returns a new token", async () => {
    const dibs = await openDibs(await createDatabase());
    const { hold: firstHold } = await dibs.holdUsername(input);
    const { hold: secondHold } = await dibs.holdUsername(input);
    expect(await getRefusalCode(dibs, "wren", secondHold.token)).toBeNull();
    expect(await getRefusalCode(dibs, "wren", firstHold.token)).toBe("HELD");
  });

  test("lets that externalId register without the token", async () => {
    const dibs = await openDibs(await createDatabase());
    await dibs.holdUsername(input);
    expect((await dibs.registerUser(input)).created).toBe(true);
  });

  test.each(["holdUsername", "registerUser"])("refuses %s by another caller", async (method) => {
    const dibs = await openDibs(await createDatabase());
    await dibs.holdUsername(input);
    for (const externalId of [null, "account-2"]) {
      expect((await dibs[method]({ username: "wren", externalId })).refusal.code).toBe("HELD");
    }
  });

  test("keeps the underlying cooldown when retried and released", async () => {
    const dibs = await openDibs(await createDatabase(), { cooldownSeconds: 60 });
    await dibs.registerUser(input);
    await dibs.deleteUser(input);
    await dibs.holdUsername(input);
    await dibs.releaseHold((await dibs.holdUsername(input)).hold.token);
    expect(await getRefusalCode(dibs, "wren")).toBe("COOLING_DOWN");
  });
});

describeEachDatabase("a write that no retry can complete", (createDatabase) => {
  test("fails with CONSTRAINT_VIOLATION on an operator's constraint", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await database.sql(
      database.kind === "sqlite"
        ? "CREATE TRIGGER reject_all BEFORE INSERT ON claims BEGIN SELECT raise(ABORT, 'rejected'); END"
        : "ALTER TABLE claims ADD CHECK (key <> 'wren')",
    );
    await expect(dibs.registerUser({ username: "wren" })).rejects.toMatchObject({
      code: "CONSTRAINT_VIOLATION",
    });
  });

  test("fails with CONSTRAINT_VIOLATION on an operator's unique index", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await database.sql("CREATE UNIQUE INDEX unique_length ON claims (length(username))");
    await dibs.registerUser({ username: "wren" });
    await expect(dibs.registerUser({ username: "lark" })).rejects.toMatchObject({
      code: "CONSTRAINT_VIOLATION",
    });
  });
});
