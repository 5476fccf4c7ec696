import { createHook } from "node:async_hooks";
import { join } from "node:path";
import { runWithTransaction } from "@better-auth/core/context";
import { describe, expect, test } from "@jest/globals";
import { betterAuth } from "better-auth";
import { username } from "better-auth/plugins";
import Sqlite from "better-sqlite3";
import { DibsError } from "../../../src/errors.ts";
import { dibsPlugin } from "../../../src/integrations/betterAuth/index.ts";
import { createTempDirectory } from "../../harness/cleanup.ts";
import { createSeededRandom } from "../../harness/random.ts";
import { getRefusalCode } from "../../harness/library.ts";
import { waitUntil } from "../../harness/waitUntil.ts";
import { createApplication, listJournal, namingHooks, readNames } from "./application.ts";
import { emailAndPassword, password } from "./createAuth.ts";

const failCall = () => Promise.reject(new DibsError("UNAVAILABLE", "injected failure"));
const failMethod = (name) => (method, call) => (method === name ? failCall() : call());

/** Makes every journal entry old enough for recovery, and starts it on a new instance. */
async function startRecovery({ auth }) {
  const where = [{ field: "identifier", value: "dibs-username-change" }];
  const update = { createdAt: new Date(Date.now() - 90_000) };
  await (await auth.$context).adapter.updateMany({ model: "verification", where, update });
  await betterAuth(auth.options).api.ok();
}

async function runRecovery(application) {
  application.faults.intercept = undefined;
  // One entry can wait for another, and so need a second pass.
  await waitUntil(async () => {
    await startRecovery(application);
    return (await listJournal(application.auth)).length === 0;
  });
}

describe.each([
  ["in the request", { name: "Test", username: "marigold" }],
  ["that a hook sets", { name: "marigold" }],
])("a sign-up with a name %s", (_source, fields) => {
  const body = { email: "a@example.com", password, ...fields };

  test("does not block other requests while Dibs hangs", async () => {
    const { dibs, faults, signUp, post, get } = await createApplication({
      databaseHooks: namingHooks,
    });
    const { cookie } = await signUp("primrose");
    const [hang, firstCall] = [Promise.withResolvers(), Promise.withResolvers()];
    faults.intercept = (_method, call) => (firstCall.resolve(), hang.promise.then(call));
    const signUpResponse = post("/sign-up/email", body);
    await firstCall.promise;
    expect((await get("/get-session", cookie)).body.user.username).toBe("primrose");
    expect((await post("/sign-in/username", { username: "primrose", password })).status).toBe(200);
    hang.resolve();
    expect((await signUpResponse).status).toBe(200);
    expect(await getRefusalCode(dibs, "marigold")).toBe("TAKEN");
  });

  test("has a committed journal entry before its hold, for a crash in its transaction", async () => {
    const path = join(createTempDirectory(), "auth.db");
    const [database, otherConnection] = [new Sqlite(path), new Sqlite(path)];
    const { faults, post } = await createApplication({ database, databaseHooks: namingHooks });
    const entryCounts = [];
    faults.intercept = (method, call) => {
      if (method === "holdUsername")
        entryCounts.push(
          otherConnection.prepare("SELECT count(*) FROM verification").pluck().get(),
        );
      return call();
    };
    expect((await post("/sign-up/email", body)).status).toBe(200);
    expect(entryCounts).toEqual([1]);
  });

  test("frees the name after the response to its hold is lost", async () => {
    const { dibs, faults, post } = await createApplication({ databaseHooks: namingHooks });
    faults.intercept = (_method, call) => ((faults.intercept = undefined), call().then(failCall));
    expect((await post("/sign-up/email", body)).status).toBe(503);
    expect(await getRefusalCode(dibs, "marigold")).toBeNull();
  });

  test("frees the name at recovery if its hold is stored late", async () => {
    const application = await createApplication({ databaseHooks: namingHooks });
    const delayedCalls = [];
    application.faults.intercept = (_method, call) => (delayedCalls.push(call), failCall());
    expect((await application.post("/sign-up/email", body)).status).toBe(503);
    expect((await delayedCalls[0]()).hold).not.toBeNull();
    await runRecovery(application);
    expect(await getRefusalCode(application.dibs, "marigold")).toBeNull();
  });

  test("keeps the name through a long outage and a change of address", async () => {
    const application = await createApplication({ databaseHooks: namingHooks });
    const { dibs, auth, faults, post } = application;
    faults.intercept = failMethod("setUsername");
    const { id } = (await post("/sign-up/email", body)).body.user;
    await (await auth.$context).internalAdapter.updateUser(id, { email: "b@example.com" });
    expect((await dibs.holdUsername({ username: "control", seconds: 3_600 })).hold).not.toBeNull();
    await application.dibsDatabase.sql(
      `UPDATE claims SET held_until = held_until - ${90 * 86_400_000}`,
    );
    expect((await dibs.registerUser({ username: "control" })).created).toBe(true);
    expect((await dibs.registerUser({ username: "marigold" })).refusal.code).toBe("HELD");
    await runRecovery(application);
    expect(await dibs.user({ username: "marigold" })).toMatchObject({ externalId: id });
  });
});

test("a transaction that has already written stops waiting for a hanging Dibs", async () => {
  const { dibs, auth, faults, signUp } = await createApplication();
  const { id } = (await signUp("marigold")).body.user;
  const { adapter, internalAdapter } = await auth.$context;
  const hang = Promise.withResolvers();
  faults.intercept = (_method, call) => hang.promise.then(call);
  const transaction = runWithTransaction(adapter, async () => {
    await internalAdapter.updateUser(id, { name: "Changed" });
    await internalAdapter.updateUser(id, { username: "primrose" });
  });
  await expect(transaction).rejects.toMatchObject({ statusCode: 503 });
  expect(await internalAdapter.findUserById(id)).toMatchObject({
    name: "Test",
    username: "marigold",
  });
  const released = Promise.withResolvers();
  faults.intercept = (method, call) =>
    method === "releaseHold" ? call().then(released.resolve) : call();
  hang.resolve();
  await released.promise;
  expect(await getRefusalCode(dibs, "primrose")).toBeNull();
});

test("an outage fails a sign-up that a hook may name, whether or not its address is registered", async () => {
  const { faults, signUp } = await createApplication({
    emailAndPassword: { ...emailAndPassword, requireEmailVerification: true },
    databaseHooks: namingHooks,
  });
  await signUp("marigold");
  faults.intercept = failCall;
  for (const email of ["marigold@example.com", "unknown@example.com"]) {
    expect((await signUp(undefined, email)).status).toBe(503);
  }
});

test("a failing handler of background tasks fails no request", async () => {
  function handler() {
    throw new Error("injected failure");
  }
  const { faults, signUp } = await createApplication({
    advanced: { backgroundTasks: { handler } },
  });
  faults.intercept = (method, call) => (method === "setUsername" ? new Promise(() => {}) : call());
  expect((await signUp("marigold")).status).toBe(200);
});

test.each([
  ["a rename back", "primrose", "setUsername", "marigold"],
  ["a rename during a change of case", "Marigold", "holdUsername", "primrose"],
])(
  "%s does not overlap the change that could free the name",
  async (_change, first, delayedMethod, second) => {
    const application = await createApplication((dibs) => ({
      plugins: [username({ usernameNormalization: false }), dibsPlugin({ dibs })],
    }));
    const { faults, signUp, post } = application;
    const { cookie } = await signUp("marigold");
    const [delay, delayedCall] = [Promise.withResolvers(), Promise.withResolvers()];
    faults.intercept = (method, call) => {
      if (method !== delayedMethod) return call();
      faults.intercept = undefined;
      delayedCall.resolve();
      return delay.promise.then(call);
    };
    const firstResponse = post("/update-user", { username: first }, cookie);
    await delayedCall.promise;
    expect((await post("/update-user", { username: second }, cookie)).status).toBe(503);
    delay.resolve();
    await firstResponse;
    await waitUntil(async () => (await listJournal(application.auth)).length === 0);
    expect((await post("/update-user", { username: second }, cookie)).status).toBe(200);
    expect(Object.values((await readNames(application)).inDibs)).toEqual([second]);
  },
);

test("recovery does not block a request while Dibs hangs", async () => {
  const application = await createApplication();
  application.faults.intercept = failMethod("setUsername");
  await application.signUp("marigold");
  const hang = Promise.withResolvers();
  application.faults.intercept = (_method, call) => hang.promise.then(call);
  await startRecovery(application);
  expect(await listJournal(application.auth)).toHaveLength(1);
  hang.resolve();
  await waitUntil(() => application.dibs.user({ username: "marigold" }));
});

test("a deletion during an outage succeeds, and frees the name at recovery", async () => {
  const application = await createApplication();
  const { cookie } = await application.signUp("marigold");
  application.faults.intercept = failCall;
  expect((await application.post("/delete-user", { password }, cookie)).status).toBe(200);
  await runRecovery(application);
  expect(await getRefusalCode(application.dibs, "marigold")).toBeNull();
});

test("a journal entry of release 0.2.0 is completed", async () => {
  const application = await createApplication();
  const { adapter } = await application.auth.$context;
  const email = "a@example.com";
  const { id } = await adapter.create({
    model: "user",
    data: { name: "Test", email, username: "marigold" },
  });
  const { hold } = await application.dibs.holdUsername({
    username: "marigold",
    externalId: "sign-up:a",
  });
  const change = {
    selector: { field: "email", value: email },
    username: "marigold",
    holdToken: hold.token,
  };
  const data = {
    identifier: "dibs-username-change",
    value: JSON.stringify(change),
    expiresAt: hold.expiresAt,
  };
  await adapter.create({ model: "verification", data });
  await runRecovery(application);
  expect(await application.dibs.user({ username: "marigold" })).toMatchObject({ externalId: id });
});

test("betterAuth() starts no timer", async () => {
  const { auth } = await createApplication();
  const stacks = [];
  const hook = createHook({
    init: (_id, type) => type === "Timeout" && stacks.push(new Error().stack),
  });
  hook.enable();
  await betterAuth(auth.options).$context.finally(() => hook.disable());
  expect(stacks.filter((stack) => stack.includes("src/integrations"))).toEqual([]);
});

test.each([1, 2, 3])(
  "concurrent writes with lost calls and responses converge (seed %i)",
  async (seed) => {
    const application = await createApplication({ databaseHooks: namingHooks });
    const { dibs, faults, post } = application;
    const { nextInt, pick } = createSeededRandom(seed);
    const usernames = ["marigold", "primrose", "foxglove", "tansy", "yarrow", "sorrel"];
    const cookies = [];
    faults.intercept = (_method, call) =>
      [failCall, () => call().then(failCall)][nextInt(12)]?.() ?? call();

    async function sendRandomWrite(index) {
      const [name, cookie] = [pick(usernames), pick([undefined, ...cookies.slice(-3)])];
      if (cookie && nextInt(3) === 0) return post("/delete-user", { password }, cookie);
      if (cookie) return post("/update-user", { username: name }, cookie);
      const fields = pick([{ name }, { name: "Test", username: name }]);
      const response = await post("/sign-up/email", {
        email: `user${index}@example.com`,
        password,
        ...fields,
      });
      if (response.status === 200) cookies.push(response.cookie);
      return response;
    }

    for (let round = 0; round < 24; round++) {
      await Promise.all([0, 1, 2].map((offset) => sendRandomWrite(3 * round + offset)));
      const names = Object.values((await readNames(application)).inAuth);
      expect((await dibs.usernamesAvailable(names)).filter((result) => result.available)).toEqual(
        [],
      );
      if (round % 6 < 5) continue;
      const { intercept } = faults;
      await runRecovery(application);
      const { inDibs, inAuth } = await readNames(application);
      expect(inDibs).toEqual(inAuth);
      const freeNames = usernames.filter((name) => !Object.values(inAuth).includes(name));
      expect(
        (await dibs.usernamesAvailable(freeNames)).filter((result) => !result.available),
      ).toEqual([]);
      faults.intercept = intercept;
    }
    expect(cookies.length).toBeGreaterThan(3);
  },
);
