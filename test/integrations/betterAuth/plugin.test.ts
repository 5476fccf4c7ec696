import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { describe, expect, test } from "@jest/globals";
import Sqlite from "better-sqlite3";
import pg from "pg";
import { connectDibs } from "../../../src/remote/index.ts";
import { createTempDirectory, registerCleanup } from "../../harness/cleanup.ts";
import {
  createPostgresDatabase,
  createSqliteDatabase,
  describePostgres,
} from "../../harness/databases.ts";
import { getRefusalCode, openDibs } from "../../harness/library.ts";
import { apiKey, runDibs, serveDibs } from "../../harness/service.ts";
import { createAuth, password } from "./createAuth.ts";

async function createApplication(authOptions = {}, dibsOptions = {}) {
  const dibs = await openDibs(await createSqliteDatabase(), dibsOptions);
  return { dibs, ...(await createAuth(dibs, new Sqlite(":memory:"), authOptions)) };
}

async function createPool() {
  const { url } = await createPostgresDatabase();
  const pool = new pg.Pool({ connectionString: url }).on("error", () => {});
  registerCleanup(() => pool.end());
  return { url, pool };
}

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
    expect(await (await auth.$context).adapter.findMany({ model: "verification" })).toEqual([]);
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

  test("is refused when the name is free only between its two attempts to hold it", async () => {
    const dibs = await openDibs(await createSqliteDatabase());
    await dibs.registerUser({ username: "marigold" });
    async function usernameAvailable(username, options) {
      await dibs.deleteUser({ username });
      const availability = await dibs.usernameAvailable(username, options);
      await dibs.registerUser({ username });
      return availability;
    }
    const { signUp } = await createAuth({ ...dibs, usernameAvailable }, new Sqlite(":memory:"));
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

  test("frees its name when it is deleted", async () => {
    const { dibs, signUp, post } = await createApplication();
    const { cookie } = await signUp("marigold");
    expect((await post("/delete-user", { password }, cookie)).status).toBe(200);
    expect(await getRefusalCode(dibs, "marigold")).toBeNull();
  });
});

describe("/is-username-available", () => {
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

  async function createAttachedApplication() {
    const { url, pool } = await createPool();
    await createAuth({}, pool);
    const args = ["attach", "--table", "user", "--column", "username"];
    expect((await runDibs(args, { DIBS_DATABASE_URL: url })).status).toBe(0);
    const dibs = await openDibs({ url });
    return { dibs, ...(await createAuth(dibs, pool)) };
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

  test("an attached Dibs still refuses a reserved name", async () => {
    const { signUp } = await createAttachedApplication();
    expect((await signUp("admin")).body.refusal.code).toBe("RESERVED");
  });
});
