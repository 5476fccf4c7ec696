import { expect, test } from "@jest/globals";
import { describeEachDatabase } from "../harness/databases.ts";
import { freezeQueueClock, openDibs, getRefusalCode } from "../harness/library.ts";
import { insertName } from "../harness/rawSql.ts";
import { generateNames } from "../harness/random.ts";
import { serveDibs } from "../harness/service.ts";

describeEachDatabase("users", (createDatabase) => {
  async function openWithUser(input) {
    const dibs = await openDibs(await createDatabase());
    return { dibs, ...(await dibs.registerUser(input)) };
  }

  test("the filter reports an unregistered name as available, trimmed", async () => {
    const dibs = await openDibs(await createDatabase());
    expect(await dibs.usernameAvailable(" Marigold ")).toEqual({
      username: "Marigold",
      available: true,
      refusal: null,
      answeredBy: "FILTER",
    });
  });

  test("a registration returns the user, with a trimmed name", async () => {
    const { user, created } = await openWithUser({ username: " Marigold " });
    expect(created).toBe(true);
    expect(user).toMatchObject({ username: "Marigold", externalId: null });
    expect(Math.abs(user.createdAt - Date.now())).toBeLessThan(60_000);
  });

  test("a registered name is taken in any letter case", async () => {
    const { dibs } = await openWithUser({ username: " Marigold " });
    expect(await dibs.usernameAvailable("MARIGOLD")).toMatchObject({
      refusal: { code: "TAKEN" },
      answeredBy: "DATABASE",
    });
  });

  test("the filter reports a deleted name as available immediately", async () => {
    const { dibs, user } = await openWithUser({ username: "Marigold" });
    expect(await dibs.deleteUser({ username: "marigold" })).toEqual({ user, refusal: null });
    expect(await dibs.usernameAvailable("Marigold")).toMatchObject({
      available: true,
      answeredBy: "FILTER",
    });
  });

  test("checkCounts counts checks by their source, and no writes", async () => {
    const { dibs } = await openWithUser({ username: "Marigold" });
    for (const username of ["wren", "MARIGOLD"]) await dibs.usernameAvailable(username);
    await dibs.deleteUser({ username: "marigold" });
    await dibs.usernameAvailable("Marigold");
    expect(dibs.checkCounts()).toMatchObject({
      total: 3,
      byFilter: 2,
      byDatabase: 1,
      byPolicy: 0,
      falsePositives: 0,
    });
  });

  test("a user is found by id, username or externalId", async () => {
    const { dibs, user } = await openWithUser({ username: "Quill", externalId: "acct-1" });
    expect(await dibs.user({ id: user.id })).toEqual(user);
    expect(await dibs.user({ username: "QUILL" })).toEqual(user);
    expect(await dibs.user({ externalId: "acct-1", id: null })).toEqual(user);
  });

  test.each([
    { id: "1.0" },
    { id: "9".repeat(30) },
    { username: "qu\0ill" },
    { externalId: "\ud800" },
  ])("the malformed selector %j matches no user", async (selector) => {
    const { dibs } = await openWithUser({ username: "Quill", externalId: "acct-1" });
    expect(await dibs.user(selector)).toBeNull();
    expect((await dibs.deleteUser(selector)).refusal.code).toBe("NOT_FOUND");
  });

  test.each([{}, { id: "1", username: "quill" }])("user(%j) is rejected", async (selector) => {
    const { dibs } = await openWithUser({ username: "Quill" });
    await expect(dibs.user(selector)).rejects.toMatchObject({
      code: "BAD_USER_INPUT",
      message: "Specify exactly one of id, username and externalId.",
    });
  });

  test("an id is never reused", async () => {
    const dibs = await openDibs(await createDatabase());
    const { user } = await dibs.registerUser({ username: "first" });
    await dibs.deleteUser({ id: user.id });
    expect(Number((await dibs.registerUser({ username: "first" })).user.id)).toBeGreaterThan(
      Number(user.id),
    );
  });

  test("pagination returns each user once, and no hold or cooldown", async () => {
    const dibs = await openDibs(await createDatabase(), { cooldownSeconds: 60 });
    for (const username of generateNames("page", 6)) await dibs.registerUser({ username });
    await dibs.holdUsername({ username: "onhold" });
    await dibs.deleteUser({ username: "page2" });
    const first = await dibs.users({ first: 3 });
    const second = await dibs.users({ first: 2, after: first.pageInfo.endCursor });
    expect([...first.nodes, ...second.nodes].map((user) => user.username)).toEqual([
      "page0",
      "page1",
      "page3",
      "page4",
      "page5",
    ]);
    expect(first.pageInfo.hasNextPage).toBe(true);
    expect(second.pageInfo.hasNextPage).toBe(false);
  });

  test("user returns null for a hold or cooldown", async () => {
    const dibs = await openDibs(await createDatabase(), { cooldownSeconds: 60 });
    await dibs.holdUsername({ username: "onhold" });
    await dibs.registerUser({ username: "wren" });
    await dibs.deleteUser({ username: "wren" });
    expect(await dibs.user({ username: "onhold" })).toBeNull();
    expect(await dibs.user({ username: "wren" })).toBeNull();
  });

  test.each([
    [{ first: 1_001 }, "first must be an integer from 0 to 1000, but was 1001."],
    [{ after: "x" }, "after must be the endCursor of an earlier page."],
  ])("users(%j) is rejected", async (page, message) => {
    const dibs = await openDibs(await createDatabase());
    await expect(dibs.users(page)).rejects.toThrow(message);
  });

  test("concurrent retries with one externalId create one user", async () => {
    const dibs = await openDibs(await createDatabase());
    const input = { username: "Retry", externalId: "acct-1" };
    const results = await Promise.all([1, 2, 3].map(() => dibs.registerUser(input)));
    expect(results.map((result) => result.created)).toEqual([true, false, false]);
    expect(results.map((result) => result.user)).toEqual(Array(3).fill(results[0].user));
  });

  test.each([
    [{ username: "other" }, "EXTERNAL_ID_IN_USE"],
    [{ externalId: "acct-2" }, "TAKEN"],
  ])("a registration that differs from an earlier one in %j returns %s", async (override, code) => {
    const input = { username: "Retry", externalId: "acct-1" };
    const { dibs } = await openWithUser(input);
    expect((await dibs.registerUser({ ...input, ...override })).refusal.code).toBe(code);
  });

  test.each([
    ["is empty", ""],
    ["contains NUL", "a\0b"],
    ["has 256 characters", "x".repeat(256)],
  ])("an externalId that %s is rejected", async (_, externalId) => {
    const dibs = await openDibs(await createDatabase());
    await expect(dibs.registerUser({ username: "other", externalId })).rejects.toMatchObject({
      code: "BAD_USER_INPUT",
    });
  });

  test("a reserved name needs allowReserved", async () => {
    const dibs = await openDibs(await createDatabase());
    expect((await dibs.registerUser({ username: "admin" })).refusal.code).toBe("RESERVED");
    expect((await dibs.registerUser({ username: "admin", allowReserved: true })).created).toBe(
      true,
    );
  });

  test.each([
    [{ newUsername: "Occupied" }, "TAKEN"],
    [{ newUsername: "a b" }, "INVALID"],
    [{ id: "999", newUsername: "after" }, "NOT_FOUND"],
  ])("a rename with %j returns %s and changes nothing", async (input, code) => {
    const { dibs, user } = await openWithUser({ username: "before", externalId: "acct-1" });
    await dibs.registerUser({ username: "occupied" });
    expect((await dibs.renameUser({ id: user.id, ...input })).refusal.code).toBe(code);
    expect(await dibs.user({ id: user.id })).toEqual(user);
  });

  test("a rename changes only the username, and frees the previous one", async () => {
    const { dibs, user } = await openWithUser({ username: "before", externalId: "acct-1" });
    for (const username of ["after", "AFTER"]) {
      const result = await dibs.renameUser({ externalId: "acct-1", newUsername: username });
      expect(result.user).toEqual({ ...user, username });
      expect(await dibs.user({ id: user.id })).toEqual({ ...user, username });
    }
    expect(await getRefusalCode(dibs, "before")).toBeNull();
    expect(await getRefusalCode(dibs, "after")).toBe("TAKEN");
  });

  async function renameOffPolicyUser(username, newUsername) {
    const database = await createDatabase();
    const dibs = await openDibs(database, { lookalikes: "refuse" });
    for (const name of ["admin", "jo", "tom cat", "iogin"]) await insertName(database, name);
    const { id } = await dibs.user({ username });
    return { dibs, ...(await dibs.renameUser({ id, newUsername })) };
  }

  test.each([
    ["admin", "Admin"],
    ["jo", "JO"],
    ["tom cat", "Tom Cat"],
  ])("the off-policy name %j can change its letter case to %j", async (username, newUsername) => {
    expect((await renameOffPolicyUser(username, newUsername)).user?.username).toBe(newUsername);
  });

  test.each([
    ["jo", "al", "TOO_SHORT"],
    ["jo", "ADMIN", "RESERVED"],
    ["jo", "j\0", "INVALID"],
    ["tom cat", "ｔom cat", "INVALID"],
    ["iogin", "Iogin", "RESERVED"],
  ])("renaming the directly inserted %j to %j returns %s", async (username, newUsername, code) => {
    expect((await renameOffPolicyUser(username, newUsername)).refusal?.code).toBe(code);
  });

  test("an off-policy name blocks look-alikes after a change of letter case", async () => {
    const { dibs } = await renameOffPolicyUser("admin", "Admin");
    const { refusal } = await dibs.registerUser({ username: "Adrnin", allowReserved: true });
    expect(refusal.code).toBe("LOOKALIKE");
  });

  test("a filter option that is not a boolean is rejected", async () => {
    await expect(openDibs(await createDatabase(), { filter: "off" })).rejects.toThrow(
      "filter must be true or false",
    );
  });

  test("a usernames argument that is not an array is rejected", async () => {
    const dibs = await openDibs(await createDatabase());
    await expect(dibs.usernamesAvailable("abc")).rejects.toMatchObject({
      code: "BAD_USER_INPUT",
      message: "usernames must be a list of strings.",
    });
  });

  test("every write of a large mixed group is committed", async () => {
    const dibs = await openDibs(await createDatabase());
    freezeQueueClock();
    const registrations = await Promise.all(
      generateNames("old", 1_200).map((username) => dibs.registerUser({ username })),
    );
    const results = await Promise.all(
      registrations.map(({ user }, index) =>
        index % 2
          ? dibs.deleteUser({ id: user.id })
          : dibs.renameUser({ id: user.id, newUsername: `new${index}` }),
      ),
    );
    expect(results.filter((result) => result.refusal)).toEqual([]);
    expect((await dibs.users({ first: 1_000 })).nodes.map((user) => user.username).sort()).toEqual(
      generateNames("new", 1_200)
        .filter((_, index) => index % 2 === 0)
        .sort(),
    );
  });

  test("the next check sees a direct SQL insert, update or delete", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await insertName(database, "Zed");
    expect(await getRefusalCode(dibs, "zed")).toBe("TAKEN");
    await database.sql("UPDATE claims SET username = 'Zoe', key = 'zoe'");
    expect(await getRefusalCode(dibs, "zed")).toBeNull();
    expect(await getRefusalCode(dibs, "zoe")).toBe("TAKEN");
    await database.sql("DELETE FROM claims WHERE key = 'zoe'");
    expect(await getRefusalCode(dibs, "zoe")).toBeNull();
  });

  test("a direct SQL insert creates a user at the current time", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await insertName(database, "Zed");
    const { createdAt } = await dibs.user({ username: "zed" });
    expect(Math.abs(createdAt - Date.now())).toBeLessThan(60_000);
  });

  test("a direct SQL insert with an incorrect key violates a constraint", async () => {
    const database = await createDatabase();
    await openDibs(database);
    await expect(
      database.sql("INSERT INTO claims (username, key) VALUES ('Zed', 'Zed')"),
    ).rejects.toMatchObject({ message: expect.stringMatching(/check constraint/i) });
  });

  test("a write that the database rejects does not fail the rest of its group", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await database.sql(
      database.kind === "sqlite"
        ? "CREATE TRIGGER reject_name7 BEFORE INSERT ON claims WHEN new.key = 'name7' BEGIN SELECT raise(ABORT, 'no'); END"
        : "ALTER TABLE claims ADD CHECK (key <> 'name7')",
    );
    const names = generateNames("name", 40);
    freezeQueueClock();
    const outcomes = await Promise.allSettled(
      names.map((username) => dibs.registerUser({ username })),
    );
    expect(names.filter((_, index) => !outcomes[index].value?.created)).toEqual(["name7"]);
    expect((await dibs.users()).nodes).toHaveLength(39);
  });

  test("close finishes the writes in flight", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    const writes = generateNames("late", 20).map((username) => dibs.registerUser({ username }));
    await dibs.close();
    expect((await Promise.all(writes)).filter((result) => !result.created)).toEqual([]);
    await expect(dibs.usernameAvailable("anything")).rejects.toMatchObject({ code: "UNAVAILABLE" });
    expect((await (await openDibs(database)).users()).nodes).toHaveLength(20);
  });

  test("of 50 concurrent registrations from two processes, 1 succeeds and 49 are TAKEN", async () => {
    const env = { DIBS_DATABASE_URL: (await createDatabase()).url };
    const services = await Promise.all([serveDibs(env), serveDibs(env)]);
    for (const name of generateNames("contended", 5)) {
      const responses = await Promise.all(
        Array.from({ length: 50 }, (_, index) =>
          services[index % 2].graphql(
            "mutation ($name: String!) { registerUser(username: $name) { refusal { code } } }",
            { name },
          ),
        ),
      );
      const outcomes = responses.map(
        (response) => response.data.registerUser.refusal?.code ?? "created",
      );
      expect(outcomes.filter((outcome) => outcome !== "TAKEN")).toEqual(["created"]);
    }
  });
});
