import { describe, expect, test } from "@jest/globals";
import { connectDibs, DibsError } from "../../src/remote/index.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { createSqliteDatabase } from "../harness/databases.ts";
import { openDibs, waitUntilFilterActive } from "../harness/library.ts";
import { apiKey, startTestServer } from "../http/serve.ts";

async function openLocal() {
  return openDibs(await createSqliteDatabase());
}

async function openRemote() {
  const remote = connectDibs({
    url: (await startTestServer()).endpoint,
    apiKey,
    timeoutMs: 50_000,
  });
  registerCleanup(() => remote.close());
  return remote;
}

const ada = {
  id: "1",
  username: "Ada",
  externalId: "42",
  createdAt: expect.any(Date),
  namespace: "",
};

describe.each([
  ["createDibs", openLocal],
  ["connectDibs", openRemote],
])("%s", (_, openClient) => {
  async function openWithAda() {
    const dibs = await openClient();
    await dibs.registerUser({ username: "Ada", externalId: "42" });
    await waitUntilFilterActive(dibs);
    return dibs;
  }

  test.each([undefined, null, 42])("namespace(%s) is an error", async (name) => {
    const dibs = await openClient();
    expect(() => dibs.namespace(name)).toThrow("namespace must be a string.");
  });

  test("a tenant named * cannot change the policy of other tenants", async () => {
    const dibs = await openClient();
    await expect(dibs.namespace("*").updatePolicy({ minLength: 9 })).rejects.toMatchObject({
      code: "BAD_USER_INPUT",
    });
    expect((await dibs.policy("acme")).minLength).toBe(3);
    expect((await dibs.namespace("*").registerUser({ username: "Ada" })).created).toBe(true);
  });

  test("reports a free name as available, trimmed", async () => {
    const dibs = await openWithAda();
    expect(await dibs.usernameAvailable(" Grace ")).toEqual({
      username: "Grace",
      available: true,
      refusal: null,
      answeredBy: "FILTER",
    });
  });

  test("returns each concurrent check its own result", async () => {
    const dibs = await openWithAda();
    const usernames = ["ADA", "grace", "admin", "x", "a\0b", "\ud800", "y".repeat(5000), "ADA"];
    const results = await Promise.all(usernames.map((name) => dibs.usernameAvailable(name)));
    expect(results).toEqual(await dibs.usernamesAvailable(usernames));
    expect(results[0]).toMatchObject({ available: false, refusal: { code: "TAKEN" } });
  });

  test("an invalid check does not fail a concurrent one", async () => {
    const dibs = await openClient();
    const results = await Promise.allSettled([
      dibs.usernameAvailable(undefined),
      dibs.usernameAvailable("grace"),
    ]);
    expect(results).toMatchObject([
      { reason: { code: "BAD_USER_INPUT" } },
      { value: { available: true } },
    ]);
  });

  test("reports an account's own name as available to that account", async () => {
    const dibs = await openWithAda();
    expect((await dibs.usernameAvailable("ADA", { externalId: "42" })).available).toBe(true);
  });

  test("registers a user, and recognizes a retry", async () => {
    const dibs = await openClient();
    const input = { username: "Ada", externalId: "42" };
    expect(await dibs.registerUser(input)).toEqual({ user: ada, created: true, refusal: null });
    expect(await dibs.registerUser(input)).toEqual({ user: ada, created: false, refusal: null });
  });

  test("returns a refusal as a result", async () => {
    const dibs = await openWithAda();
    expect(await dibs.registerUser({ username: "ada" })).toMatchObject({
      user: null,
      created: false,
      refusal: { code: "TAKEN", reason: "TAKEN", limit: null, message: expect.any(String) },
    });
  });

  test("treats null as an omitted argument", async () => {
    const dibs = await openClient();
    const input = { username: "Ada", seconds: null, externalId: null, allowReserved: null };
    expect((await dibs.holdUsername(input)).refusal).toBeNull();
  });

  test("finds a user", async () => {
    expect(await (await openWithAda()).user({ username: "ADA" })).toEqual(ada);
  });

  test("returns null for an unknown user", async () => {
    expect(await (await openClient()).user({ id: "7" })).toBeNull();
  });

  test("paginates users", async () => {
    const dibs = await openWithAda();
    await dibs.registerUser({ username: "Grace" });
    expect(await dibs.users({ first: 1 })).toEqual({
      nodes: [ada],
      pageInfo: { hasNextPage: true, endCursor: "1" },
    });
    expect((await dibs.users({ after: "1" })).nodes).toMatchObject([{ username: "Grace" }]);
    expect((await dibs.users()).nodes).toHaveLength(2);
  });

  test("renames a user", async () => {
    const dibs = await openWithAda();
    expect(await dibs.renameUser({ externalId: "42", newUsername: "Grace" })).toEqual({
      user: { ...ada, username: "Grace" },
      refusal: null,
    });
  });

  test("setUsername registers a first name, and recognizes a retry", async () => {
    const dibs = await openClient();
    const input = { externalId: "42", username: "Ada" };
    expect(await dibs.setUsername(input)).toEqual({ user: ada, created: true, refusal: null });
    expect(await dibs.setUsername(input)).toEqual({ user: ada, created: false, refusal: null });
  });

  test("setUsername renames to a reserved name with allowReserved", async () => {
    const dibs = await openWithAda();
    const input = { externalId: "42", username: "admin", allowReserved: true };
    expect((await dibs.setUsername(input)).user).toEqual({ ...ada, username: "admin" });
  });

  test("setUsername takes a held name only with its token", async () => {
    const dibs = await openWithAda();
    const { hold } = await dibs.holdUsername({ username: "Grace" });
    const input = { externalId: "42", username: "Grace" };
    expect((await dibs.setUsername(input)).refusal.code).toBe("HELD");
    expect((await dibs.setUsername({ ...input, holdToken: hold.token })).refusal).toBeNull();
  });

  test("a check accepts holdToken beside externalId", async () => {
    const dibs = await openWithAda();
    const { hold } = await dibs.holdUsername({ username: "Grace" });
    const options = { externalId: "42", holdToken: hold.token };
    expect((await dibs.usernameAvailable("grace", options)).available).toBe(true);
  });

  test("an account's own name is available only in its namespace", async () => {
    const acme = (await openWithAda()).namespace("acme");
    await acme.setUsername({ externalId: "7", username: "Ada" });
    expect((await acme.usernameAvailable("Ada", { externalId: "7" })).available).toBe(true);
    expect((await acme.usernameAvailable("Ada", { externalId: "42" })).available).toBe(false);
  });

  test("releaseUsername ends a hold once, in its namespace", async () => {
    const dibs = await openClient();
    const acme = dibs.namespace("acme");
    await acme.holdUsername({ username: "Ada" });
    expect(await dibs.releaseUsername("ADA")).toBe(false);
    expect(await acme.releaseUsername("ADA")).toBe(true);
    expect(await acme.releaseUsername("ADA")).toBe(false);
  });

  test("deletes a user given as its own selector", async () => {
    const dibs = await openWithAda();
    const user = await dibs.user({ id: "1" });
    expect(await dibs.deleteUser(user)).toEqual({ user: ada, refusal: null });
  });

  test("a held name is available only with its token", async () => {
    const dibs = await openClient();
    const { hold } = await dibs.holdUsername({ username: "Ada" });
    expect(hold).toEqual({
      username: "Ada",
      token: expect.any(String),
      expiresAt: expect.any(Date),
    });
    expect((await dibs.usernameAvailable("ada")).refusal.code).toBe("HELD");
    expect((await dibs.usernameAvailable("ada", hold.token)).available).toBe(true);
  });

  test("releases a hold once", async () => {
    const dibs = await openClient();
    const { hold } = await dibs.holdUsername({ username: "Ada" });
    expect(await dibs.releaseHold(hold.token)).toBe(true);
    expect(await dibs.releaseHold(hold.token)).toBe(false);
  });

  test.each(["Ada", "Grace"])("suggests alternatives to %s, taken or not", async (username) => {
    const dibs = await openWithAda();
    expect(await dibs.suggestions(username)).toHaveLength(3);
    expect(await dibs.suggestions(username, 5)).toHaveLength(5);
  });

  test("counts checks", async () => {
    const dibs = await openClient();
    await dibs.usernameAvailable("admin");
    expect(await dibs.checkCounts()).toMatchObject({ total: 1, byPolicy: 1 });
  });

  test("explains a name", async () => {
    const explanation = await (await openWithAda()).explain("ADA");
    expect(explanation).toMatchObject({ key: "ada", exists: true, skeleton: null });
  });

  test("reports the latest reconciliation in the filter status", async () => {
    const dibs = await openWithAda();
    const reconciliation = await dibs.reconcile();
    expect(reconciliation).toMatchObject({ keys: 1, finishedAt: expect.any(Date) });
    expect((await dibs.filter()).lastReconciliation).toEqual(reconciliation);
  });

  test("resizes the filter", async () => {
    const dibs = await openWithAda();
    const status = await dibs.reconfigureFilter({ counters: 4096, hashes: 3 });
    expect(status).toMatchObject({ counters: 4096, hashes: 3 });
  });

  test("is ready", async () => {
    expect(await (await openClient()).isReady()).toBe(true);
  });

  test("close finishes a write in flight", async () => {
    const dibs = await openClient();
    const registration = dibs.registerUser({ username: "Ada" });
    await dibs.close();
    expect((await registration).created).toBe(true);
  });

  test("a write after close fails with UNAVAILABLE", async () => {
    const dibs = await openClient();
    await dibs.close();
    await expect(dibs.registerUser({ username: "Ada" })).rejects.toMatchObject({
      code: "UNAVAILABLE",
    });
  });

  test.each([
    ["an empty selector", (dibs) => dibs.user({})],
    ["a numeric username", (dibs) => dibs.registerUser({ username: 7 })],
    ["a string instead of a list", (dibs) => dibs.usernamesAvailable("ada")],
    ["1,001 names", (dibs) => dibs.usernamesAvailable(Array(1001).fill("ada"))],
    ["11 suggestions", (dibs) => dibs.suggestions("ada", 11)],
    ["NaN seconds", (dibs) => dibs.holdUsername({ username: "Ada", seconds: NaN })],
    ["setUsername without externalId", (dibs) => dibs.setUsername({ username: "Ada" })],
    ["an empty externalId", (dibs) => dibs.setUsername({ externalId: "", username: "Ada" })],
    ["a numeric externalId", (dibs) => dibs.usernameAvailable("Ada", { externalId: 42 })],
    ["releaseUsername without a name", (dibs) => dibs.releaseUsername()],
    ["a numeric id", (dibs) => dibs.user({ id: 1 })],
    ["a BigInt id", (dibs) => dibs.deleteUser({ id: 1n })],
    ["BigInt seconds", (dibs) => dibs.holdUsername({ username: "Ada", seconds: 1n })],
    ["a BigInt in a list", (dibs) => dibs.usernamesAvailable([1n])],
    ["a Date as username", (dibs) => dibs.registerUser({ username: new Date(0) })],
    ["a function as a selector", (dibs) => dibs.deleteUser({ username: "Ada", externalId() {} })],
    ["an invalid cursor", (dibs) => dibs.users({ after: "x" })],
  ])("rejects %s with BAD_USER_INPUT", async (_title, callMethod) => {
    const error = await callMethod(await openClient()).catch((reason) => reason);
    expect(error).toBeInstanceOf(DibsError);
    expect(error.code).toBe("BAD_USER_INPUT");
  });
});
