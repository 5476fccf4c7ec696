import { createHook } from "node:async_hooks";
import { describe, expect, test } from "@jest/globals";
import { betterAuth } from "better-auth";
import { username } from "better-auth/plugins";
import { DibsError } from "../../../src/errors.ts";
import { dibsPlugin } from "../../../src/integrations/betterAuth/index.ts";
import { createSeededRandom } from "../../harness/random.ts";
import { getRefusalCode } from "../../harness/library.ts";
import { waitUntil } from "../../harness/waitUntil.ts";
import { createApplication, listJournal, namingHooks, readNames } from "./application.ts";
import { password } from "./createAuth.ts";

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
  await startRecovery(application);
  await waitUntil(async () => (await listJournal(application.auth)).length === 0);
}

describe.each([
  ["in the request", { name: "Test", username: "marigold" }],
  ["that a hook sets", { name: "marigold" }],
])("a sign-up with a name %s", (_source, fields) => {
  const body = { email: "a@example.com", password, ...fields };

  test("does not block other requests while Dibs hangs", async () => {
    const { dibs, faults, signUp, post, get } = await createApplication((faultyDibs) => ({
      databaseHooks: namingHooks,
      plugins: [username(), dibsPlugin({ dibs: faultyDibs })],
    }));
    const { cookie } = await signUp("primrose");
    const [hang, firstCall] = [Promise.withResolvers(), Promise.withResolvers()];
    faults.intercept = (_method, call) => (firstCall.resolve(), hang.promise.then(call));
    const signUpResponse = post("/sign-up/email", body);
    await firstCall.promise;
    expect((await get("/get-session", cookie)).body.user.username).toBe("primrose");
    expect((await post("/sign-in/username", { username: "primrose", password })).status).toBe(200);
    hang.resolve();
    const expectedCode = (await signUpResponse).status === 200 ? "TAKEN" : null;
    await waitUntil(async () => (await getRefusalCode(dibs, "marigold")) === expectedCode);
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

test("sign-ups that are queued behind a hanging transaction do not call Dibs", async () => {
  const { faults, post } = await createApplication((dibs) => ({
    databaseHooks: namingHooks,
    plugins: [username(), dibsPlugin({ dibs })],
  }));
  let callCount = 0;
  faults.intercept = () => (callCount++, new Promise(() => {}));
  const responses = ["marigold", "primrose", "foxglove"].map((name) =>
    post("/sign-up/email", { name, email: `${name}@example.com`, password }),
  );
  expect((await Promise.all(responses)).map(({ status }) => status)).toEqual([503, 503, 503]);
  expect(callCount).toBe(1);
});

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
