import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { describe, expect, test } from "@jest/globals";
import { createAuthEndpoint, sessionMiddleware } from "better-auth/api";
import { username as usernamePlugin } from "better-auth/plugins";
import Sqlite from "better-sqlite3";
import { dibsPlugin } from "../../../src/integrations/betterAuth/index.ts";
import { connectDibs } from "../../../src/remote/index.ts";
import { createTempDirectory, registerCleanup } from "../../harness/cleanup.ts";
import {
  createPostgresDatabase,
  createSqliteDatabase,
  describePostgres,
} from "../../harness/databases.ts";
import { getRefusalCode, openDibs } from "../../harness/library.ts";
import { apiKey, runDibs, serveDibs } from "../../harness/service.ts";
import { waitUntil } from "../../harness/waitUntil.ts";
import { createApplication, createPool, listJournal } from "./application.ts";
import { createAuth, emailAndPassword, password } from "./createAuth.ts";

describe("sign-up", () => {
  test("registers the name under the account's id", async () => {
    const { dibs, signUp } = await createApplication();
    const { body } = await signUp("Marigold");
    expect(await dibs.user({ externalId: body.user.id })).toMatchObject({ username: "marigold" });
  });

  test("registers the name in the plugin's namespace", async () => {
    const dibs = await openDibs(await createSqliteDatabase());
    const { signUp } = await createAuth(dibs.namespace("shop"), new Sqlite(":memory:"));
    await signUp("marigold");
    expect(await getRefusalCode(dibs.namespace("shop"), "marigold")).toBe("TAKEN");
    expect(await getRefusalCode(dibs, "marigold")).toBeNull();
  });

  test("leaves no journal entry", async () => {
    const { auth, signUp } = await createApplication();
    await signUp("marigold");
    expect(await listJournal(auth)).toEqual([]);
  });

  test("is refused for a reserved name", async () => {
    const { signUp } = await createApplication();
    expect(await signUp("admin")).toMatchObject({
      status: 400,
      body: { code: "INVALID_USERNAME", refusal: { code: "RESERVED" } },
    });
  });

  test("is refused for a name that only Dibs knows", async () => {
    const { dibs, signUp } = await createApplication();
    await dibs.registerUser({ username: "marigold" });
    expect((await signUp("marigold")).body.code).toBe("USERNAME_IS_ALREADY_TAKEN");
  });

  test("releases its hold when it fails", async () => {
    const before = async () => false;
    const { dibs, signUp } = await createApplication({
      databaseHooks: { user: { create: { before } } },
    });
    expect((await signUp("marigold")).status).toBe(400);
    expect(await getRefusalCode(dibs, "marigold")).toBeNull();
  });

  test("succeeds on a retry after an unhandled error", async () => {
    let attemptCount = 0;
    async function before() {
      if (++attemptCount === 1) throw new Error("injected failure");
    }
    const { signUp } = await createApplication({
      databaseHooks: { account: { create: { before } } },
    });
    expect((await signUp("marigold")).status).toBe(500);
    expect((await signUp("marigold")).status).toBe(200);
  });

  test("releases its hold after an unhandled error", async () => {
    const before = () => Promise.reject(new Error("injected failure"));
    const { dibs, auth } = await createApplication({
      databaseHooks: { account: { create: { before } } },
    });
    const body = { name: "Test", email: "a@example.com", password, username: "marigold" };
    await expect(auth.api.signUpEmail({ body })).rejects.toThrow("injected failure");
    expect(await getRefusalCode(dibs, "marigold")).toBeNull();
  });

  test.each([{ requireEmailVerification: true }, { autoSignIn: false }])(
    "does not reveal a registered address under %j",
    async (options) => {
      const before = async ({ name }) => ({ data: name === "Test" ? {} : { username: name } });
      const { dibs, signUp, post } = await createApplication({
        emailAndPassword: { ...emailAndPassword, ...options },
        databaseHooks: { user: { create: { before } } },
      });
      await signUp("marigold");
      await dibs.registerUser({ username: "primrose" });
      async function getStatuses(fields) {
        const emails = ["marigold@example.com", "unknown@example.com"];
        const body = { name: "Test", password, ...fields };
        const responses = emails.map((email) => post("/sign-up/email", { ...body, email }));
        return (await Promise.all(responses)).map(({ status }) => status);
      }
      expect(await getStatuses({ username: "admin" })).toEqual([400, 400]);
      expect(await getStatuses({ username: "primrose" })).toEqual([400, 400]);
      expect(await getStatuses({ username: "foxglove", displayUsername: "admin" })).toEqual([
        400, 400,
      ]);
      expect(await getStatuses({ name: "admin" })).toEqual([200, 200]);
      expect((await post("/sign-in/username", { username: "admin", password })).status).toBe(401);
      await dibs.close();
      expect(await getStatuses({ username: "foxglove" })).toEqual([503, 503]);
    },
  );

  test("releases the name when it is submitted twice and both fail", async () => {
    const { dibs, signUp } = await createApplication();
    await signUp("marigold");
    const responses = await Promise.all(
      [1, 2].map(() => signUp("primrose", "marigold@example.com")),
    );
    expect(responses.map(({ status }) => status)).toEqual([422, 422]);
    expect(await getRefusalCode(dibs, "primrose")).toBeNull();
  });

  test("is not refused for a requested name that a hook replaces", async () => {
    const before = async (user) => ({
      data: { username: `u_${user.username}`, displayUsername: null },
    });
    const { signUp } = await createApplication({ databaseHooks: { user: { create: { before } } } });
    expect((await signUp("support")).body.user.username).toBe("u_support");
  });

  test("is refused for a name that is not a string", async () => {
    const { signUp } = await createApplication((dibs) => ({
      plugins: [usernamePlugin({ usernameNormalization: false }), dibsPlugin({ dibs })],
    }));
    expect((await signUp(12345, "a@example.com")).status).toBe(400);
  });

  test("returns 503 while Dibs is unavailable", async () => {
    const { dibs, signUp } = await createApplication();
    await dibs.close();
    expect((await signUp("marigold")).status).toBe(503);
  });
});

describe("an existing account", () => {
  test("registers a first name that is set later", async () => {
    const { dibs, signUp, post } = await createApplication();
    const { body, cookie } = await signUp(undefined, "social@example.com");
    await post("/update-user", { username: "primrose" }, cookie);
    expect(await dibs.user({ username: "primrose" })).toMatchObject({ externalId: body.user.id });
  });

  test("frees its old name in a rename", async () => {
    const { dibs, signUp, post } = await createApplication();
    const { body, cookie } = await signUp("marigold");
    await post("/update-user", { username: "primrose" }, cookie);
    expect(await dibs.user({ externalId: body.user.id })).toMatchObject({ username: "primrose" });
    expect(await getRefusalCode(dibs, "marigold")).toBeNull();
  });

  test("keeps its name when a rename is refused", async () => {
    const { dibs, signUp, post } = await createApplication();
    const { cookie } = await signUp("marigold");
    expect((await post("/update-user", { username: "admin" }, cookie)).status).toBe(400);
    expect(await getRefusalCode(dibs, "marigold")).toBe("TAKEN");
  });

  test("can submit its own name in another case", async () => {
    const { signUp, post } = await createApplication();
    const { cookie } = await signUp("marigold");
    expect((await post("/update-user", { username: "Marigold" }, cookie)).status).toBe(200);
  });

  test("can take back its name during a cooldown", async () => {
    const { dibs, signUp, post } = await createApplication({}, { cooldownSeconds: 60 });
    const { cookie } = await signUp("marigold");
    await post("/update-user", { username: "primrose" }, cookie);
    await post("/update-user", { username: "marigold" }, cookie);
    expect(await getRefusalCode(dibs, "marigold")).toBe("TAKEN");
  });

  test("is followed when the server renames it without a request", async () => {
    const { dibs, auth, signUp } = await createApplication();
    const { id } = (await signUp("marigold")).body.user;
    await (await auth.$context).internalAdapter.updateUser(id, { username: "Primrose" });
    expect(await dibs.user({ externalId: id })).toMatchObject({ username: "primrose" });
  });

  test("ends with its stored name after overlapping renames", async () => {
    const { promise: isHeld, resolve: markHeld } = Promise.withResolvers();
    const { promise: isReleased, resolve: release } = Promise.withResolvers();
    async function before({ username }) {
      if (username !== "primrose") return;
      markHeld();
      await isReleased;
    }
    const { dibs, signUp, post } = await createApplication({
      databaseHooks: { user: { update: { before } } },
    });
    const { body, cookie } = await signUp("marigold");
    const delayedRename = post("/update-user", { username: "primrose" }, cookie);
    await isHeld;
    await post("/update-user", { username: "foxglove" }, cookie);
    release();
    await delayedRename;
    expect(await dibs.user({ externalId: body.user.id })).toMatchObject({ username: "primrose" });
  });

  test("is followed when a stale session submits its previous name", async () => {
    const { dibs, signUp, post } = await createApplication({
      session: { cookieCache: { enabled: true } },
    });
    const { body, cookie } = await signUp("marigold");
    await post("/update-user", { username: "primrose" }, cookie);
    await post("/update-user", { username: "marigold" }, cookie);
    expect(await dibs.user({ externalId: body.user.id })).toMatchObject({ username: "marigold" });
  });

  test("ends with its stored name when an earlier rename reaches Dibs last", async () => {
    const dibs = await openDibs(await createSqliteDatabase());
    const { promise: isDelayed, resolve: markDelayed } = Promise.withResolvers();
    const { promise: isReleased, resolve: release } = Promise.withResolvers();
    async function setUsername(input) {
      if (input.username === "primrose") {
        markDelayed();
        await isReleased;
      }
      return dibs.setUsername(input);
    }
    const { signUp, post } = await createAuth({ ...dibs, setUsername }, new Sqlite(":memory:"));
    const { body, cookie } = await signUp("marigold");
    const delayedRename = post("/update-user", { username: "primrose" }, cookie);
    await isDelayed;
    await post("/update-user", { username: "foxglove" }, cookie);
    release();
    await delayedRename;
    expect(await dibs.user({ externalId: body.user.id })).toMatchObject({ username: "foxglove" });
  });

  test("is followed when an administrator renames it", async () => {
    const { dibs, auth, signUp, post } = await createApplication();
    const userId = (await signUp("marigold")).body.user.id;
    const { body, cookie } = await signUp("foxglove");
    await (await auth.$context).internalAdapter.updateUser(body.user.id, { role: "admin" });
    await post("/admin/update-user", { userId, data: { username: "primrose" } }, cookie);
    expect(await dibs.user({ externalId: userId })).toMatchObject({ username: "primrose" });
  });

  test("saves its own names through a custom endpoint, and an unchanged one in an outage", async () => {
    const saveProfile = createAuthEndpoint(
      "/profile",
      { method: "POST", use: [sessionMiddleware] },
      ({ context, body }) => context.internalAdapter.updateUser(context.session.user.id, body),
    );
    const { dibs, signUp, post } = await createApplication(
      (dibs) => ({
        plugins: [
          usernamePlugin(),
          dibsPlugin({ dibs }),
          { id: "profile", endpoints: { saveProfile } },
        ],
      }),
      { cooldownSeconds: 60 },
    );
    const { cookie } = await signUp("marigold");
    for (const username of ["marigold", "primrose", "marigold"]) {
      expect((await post("/profile", { username }, cookie)).body).toMatchObject({ username });
    }
    await dibs.close();
    const profile = { name: "Changed", username: "marigold" };
    expect((await post("/profile", profile, cookie)).body).toMatchObject(profile);
  });

  test("frees a name that the server clears", async () => {
    const { dibs, auth, signUp } = await createApplication();
    const { id } = (await signUp("marigold")).body.user;
    await (await auth.$context).internalAdapter.updateUser(id, { username: null });
    expect(await getRefusalCode(dibs, "marigold")).toBeNull();
  });

  test("is refused a name that is free only between two calls to Dibs", async () => {
    const dibs = await openDibs(await createSqliteDatabase());
    await dibs.registerUser({ username: "primrose" });
    async function usernameAvailable(username, options) {
      await dibs.deleteUser({ username });
      const availability = await dibs.usernameAvailable(username, options);
      await dibs.registerUser({ username });
      return availability;
    }
    const { signUp, post } = await createAuth(
      { ...dibs, usernameAvailable },
      new Sqlite(":memory:"),
    );
    const { cookie } = await signUp("marigold");
    const { body } = await post("/update-user", { username: "primrose" }, cookie);
    expect(body.code).toBe("USERNAME_IS_ALREADY_TAKEN");
  });

  test("frees its name when it is deleted", async () => {
    const { dibs, signUp, post } = await createApplication();
    const { cookie } = await signUp("marigold");
    expect((await post("/delete-user", { password }, cookie)).status).toBe(200);
    expect(await getRefusalCode(dibs, "marigold")).toBeNull();
  });
});

test.each([
  ["admin", "INVALID_DISPLAY_USERNAME"],
  [" Primrose ", "INVALID_DISPLAY_USERNAME"],
  ["ad\u00admin\u200b", "INVALID_DISPLAY_USERNAME"],
  ["Ａdmin", "INVALID_DISPLAY_USERNAME"],
  ["MariGold", undefined],
  ["foxglove", undefined],
  ["Mari Gold!", undefined],
])("the displayUsername %j has the error code %s", async (displayUsername, code) => {
  const { signUp, post } = await createApplication();
  const { cookie } = await signUp("primrose");
  const body = { name: "Test", email: "a@example.com", password, username: "marigold" };
  expect((await post("/sign-up/email", { ...body, displayUsername })).body.code).toBe(code);
  expect((await post("/update-user", { displayUsername: "PRIMROSE" }, cookie)).status).toBe(200);
  const update = await post("/update-user", { displayUsername }, (await signUp("tansy")).cookie);
  expect(update.body.code).toBe(displayUsername === "MariGold" ? "INVALID_DISPLAY_USERNAME" : code);
});

describe("/is-username-available", () => {
  test.each([
    ["John", { pattern: "[a-z0-9_]+" }, true],
    ["Dick", { profanity: "refuse" }, false],
  ])("agrees with a sign-up as %s under %j", async (username, dibsOptions, available) => {
    const { signUp, post } = await createApplication({}, dibsOptions);
    expect((await post("/is-username-available", { username })).body.available).toBe(available);
    expect((await signUp(username)).status).toBe(available ? 200 : 400);
  });

  test("counts an account's own name and cooldown as available only to it", async () => {
    const { signUp, post } = await createApplication({}, { cooldownSeconds: 60 });
    const { cookie } = await signUp("marigold");
    await post("/update-user", { username: "primrose" }, cookie);
    const other = await signUp("foxglove");
    for (const username of ["Marigold", "Primrose"]) {
      const check = async (session) =>
        (await post("/is-username-available", { username }, session)).body;
      expect(await check(cookie)).toMatchObject({ available: true });
      expect(await check(other.cookie)).toMatchObject({ refusal: { code: "TAKEN" } });
      expect(await check("")).toMatchObject({ refusal: { code: "TAKEN" } });
    }
  });

  test("reports an available name", async () => {
    const { post } = await createApplication();
    const { body } = await post("/is-username-available", { username: "marigold" });
    expect(body).toEqual({ available: true, refusal: null, suggestions: [] });
  });

  test("returns the reason, and suggestions that a sign-up accepts", async () => {
    const { signUp, post } = await createApplication();
    await signUp("john_smith");
    const { body } = await post("/is-username-available", { username: "john_smith" });
    expect(body).toMatchObject({ available: false, refusal: { reason: "TAKEN" } });
    expect(body.suggestions).toHaveLength(3);
    for (const suggestion of body.suggestions) expect((await signUp(suggestion)).status).toBe(200);
  });
});

test.each([
  ["a sign-up", 1, "marigold"],
  ["a rename", 2, "primrose"],
])("a crash during %s is recovered by the next instance", async (_change, callNumber, username) => {
  const url = `${(await serveDibs()).url}/graphql`;
  const path = join(createTempDirectory(), "auth.db");
  const script = join(import.meta.dirname, "crashingApplication.ts");
  const child = spawn(process.execPath, [script, url, apiKey, path, String(callNumber)]);
  const [, signal] = await once(child, "exit");
  expect(signal).toBe("SIGKILL");
  const dibs = connectDibs({ url, apiKey });
  registerCleanup(() => dibs.close());
  expect(await getRefusalCode(dibs, username)).toBe("HELD");

  const { post } = await createAuth(dibs, new Sqlite(path));
  const { body } = await post("/sign-in/username", { username, password });
  await waitUntil(async () => (await getRefusalCode(dibs, username)) === "TAKEN");
  expect(await dibs.user({ externalId: body.user.id })).toMatchObject({ username });
});

describePostgres("Better Auth on PostgreSQL", () => {
  test("ten racing sign-ups create one account and receive nine refusals", async () => {
    const dibs = await openDibs(await createPostgresDatabase());
    const { signUp } = await createAuth(dibs, (await createPool()).pool);
    const responses = await Promise.all(
      Array.from({ length: 10 }, (_, index) => signUp("marigold", `user${index}@example.com`)),
    );
    const outcomes = responses.map(({ body }) => body.code ?? "CREATED");
    expect(outcomes.toSorted((first, second) => first.localeCompare(second))).toEqual([
      "CREATED",
      ...Array(9).fill("USERNAME_IS_ALREADY_TAKEN"),
    ]);
  });

  async function createAttachedApplication(usernameOptions) {
    const { url, pool } = await createPool();
    await createAuth({}, pool);
    const args = ["attach", "--table", "user", "--column", "username"];
    expect((await runDibs(args, { DIBS_DATABASE_URL: url })).status).toBe(0);
    const dibs = await openDibs({ url });
    const plugins = [usernamePlugin(usernameOptions), dibsPlugin({ dibs })];
    return { dibs, ...(await createAuth(dibs, pool, { plugins })) };
  }

  test("an attached Dibs follows a sign-up, a rename and a deletion", async () => {
    const { dibs, signUp, post } = await createAttachedApplication();
    const { cookie } = await signUp("marigold");
    expect(await getRefusalCode(dibs, "marigold")).toBe("TAKEN");
    await post("/update-user", { username: "primrose" }, cookie);
    expect(await getRefusalCode(dibs, "primrose")).toBe("TAKEN");
    await post("/delete-user", { password }, cookie);
    expect(await getRefusalCode(dibs, "primrose")).toBeNull();
  });

  test("an attached Dibs accepts an account's own name", async () => {
    const { signUp, post } = await createAttachedApplication();
    const { cookie } = await signUp("marigold");
    expect((await post("/update-user", { username: "marigold" }, cookie)).status).toBe(200);
  });

  test("an attached Dibs accepts a change of case in the check and in the write", async () => {
    const { signUp, post } = await createAttachedApplication({ usernameNormalization: false });
    const { cookie } = await signUp("marigold");
    const body = { username: "Marigold" };
    expect((await post("/is-username-available", body, cookie)).body.available).toBe(true);
    expect((await post("/update-user", body, cookie)).status).toBe(200);
  });

  test("an attached Dibs still refuses a reserved name", async () => {
    const { signUp } = await createAttachedApplication();
    expect((await signUp("admin")).body.refusal.code).toBe("RESERVED");
  });
});
