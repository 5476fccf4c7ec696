import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "@jest/globals";
import { memoryAdapter } from "better-auth/adapters/memory";
import { genericOAuth, username } from "better-auth/plugins";
import Sqlite from "better-sqlite3";
import { dibsPlugin } from "../../../src/integrations/betterAuth/index.ts";
import { registerCleanup } from "../../harness/cleanup.ts";
import { describePostgres } from "../../harness/databases.ts";
import { getRefusalCode } from "../../harness/library.ts";
import {
  createApplication,
  createPool,
  listJournal,
  namingHooks,
  readNames,
} from "./application.ts";
import { emailAndPassword, password } from "./createAuth.ts";

/** An OAuth provider whose authorization code and access token are the profile's name. */
async function startProvider() {
  const server = createServer(async (request, response) => {
    const code = new URLSearchParams(await text(request)).get("code");
    const name = request.headers.authorization?.replace("Bearer ", "");
    const profile = {
      id: name,
      sub: name,
      name,
      email: `${name}@example.com`,
      email_verified: true,
    };
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify(code ? { access_token: code, token_type: "Bearer" } : profile));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const urls = { authorizationUrl: url, tokenUrl: url, userInfoUrl: url };
  return genericOAuth({
    config: [{ providerId: "local", clientId: "id", clientSecret: "secret", ...urls }],
  });
}

function declareTests(getOptions) {
  const createWithHooks = async (databaseHooks) =>
    createApplication({ ...(await getOptions()), databaseHooks });

  test("a name that a hook sets at a social sign-in is checked and stored", async () => {
    const [options, provider] = [await getOptions(), await startProvider()];
    const application = await createApplication((dibs) => ({
      ...options,
      databaseHooks: namingHooks,
      plugins: [dibsPlugin({ dibs }), username(), provider],
    }));
    await application.dibs.holdUsername({ username: "primrose" });
    for (const code of ["Marigold", "admin", "primrose"]) {
      const { body, cookie } = await application.post("/sign-in/social", { provider: "local" });
      const state = new URL(body.url).searchParams.get("state");
      await application.get(`/callback/local?code=${code}&state=${state}`, cookie);
    }
    const { inDibs, inAuth } = await readNames(application);
    expect(Object.values(inAuth)).toEqual(["marigold"]);
    expect(inDibs).toEqual(inAuth);
    expect(await listJournal(application.auth)).toEqual([]);
  });

  test("a sign-up whose name and address a hook rewrites stores only what was written", async () => {
    const before = async (user) => ({
      data: { username: `${user.username}_2`, email: `x${user.email}` },
    });
    const { dibs, signUp } = await createWithHooks({ user: { create: { before } } });
    const { body } = await signUp("marigold");
    expect(await dibs.user({ externalId: body.user.id })).toMatchObject({ username: "marigold_2" });
    expect(await getRefusalCode(dibs, "marigold")).toBeNull();
  });

  test("a name that a hook sets in an update is checked and stored", async () => {
    const before = async ({ name }) => ({ data: { username: name } });
    const { dibs, signUp, post } = await createWithHooks({ user: { update: { before } } });
    const { body, cookie } = await signUp("marigold");
    expect((await post("/update-user", { name: "Admin" }, cookie)).status).toBe(400);
    expect((await post("/update-user", { name: "Primrose" }, cookie)).status).toBe(200);
    expect(await dibs.user({ externalId: body.user.id })).toMatchObject({ username: "primrose" });
  });

  test("Dibs equals the accounts after a sign-up that fails once its user is written", async () => {
    const before = () => Promise.reject(new Error("injected failure"));
    const application = await createWithHooks({ ...namingHooks, account: { create: { before } } });
    const body = { name: "marigold", email: "a@example.com", password };
    await expect(application.auth.api.signUpEmail({ body })).rejects.toThrow("injected failure");
    const { inDibs, inAuth } = await readNames(application);
    expect(inDibs).toEqual(inAuth);
    const isWritten = Object.keys(inAuth).length > 0;
    expect(await getRefusalCode(application.dibs, "marigold")).toBe(isWritten ? "TAKEN" : null);
    expect(await listJournal(application.auth)).toEqual([]);
  });

  test("a deletion frees the name", async () => {
    const { dibs, signUp, post } = await createWithHooks(namingHooks);
    await post("/delete-user", { password }, (await signUp("marigold")).cookie);
    expect(await getRefusalCode(dibs, "marigold")).toBeNull();
  });
}

const serialIds = { advanced: { database: { generateId: "serial" } } };

describe("the application's hooks on SQLite", () =>
  declareTests(() => ({ database: new Sqlite(":memory:") })));

describe("the application's hooks with serial ids", () => declareTests(() => serialIds));

describe("the application's hooks with the memory adapter", () =>
  declareTests(() => ({
    database: memoryAdapter({ user: [], session: [], account: [], verification: [] }),
  })));

describePostgres("the application's hooks", () =>
  declareTests(async () => ({ database: (await createPool()).pool })),
);

describePostgres("the application's hooks without transactions", () =>
  declareTests(async () => {
    const { PostgresDialect } = await import("kysely");
    const dialect = new PostgresDialect({ pool: (await createPool()).pool });
    return { database: { dialect, type: "postgres", transaction: false } };
  }),
);

describe("concurrent transactions on SQLite keep their isolation", () => {
  const signUpAll = (post, emails) =>
    Promise.all(
      emails.map((email, index) =>
        post("/sign-up/email", { name: `member${index}`, email, password }),
      ),
    );

  test.each(["the adapter", "the driver"])(
    "only the first account is an administrator, counted through %s",
    async (source) => {
      const database = new Sqlite(":memory:");
      async function before(user, { context }) {
        const count =
          source === "the driver"
            ? database.prepare("SELECT count(*) FROM user").pluck().get()
            : await context.internalAdapter.countTotalUsers();
        return { data: { username: user.name, role: count === 0 ? "admin" : "user" } };
      }
      const application = await createApplication({
        database,
        databaseHooks: { user: { create: { before } } },
      });
      const responses = await signUpAll(
        application.post,
        ["a", "b", "c", "d"].map((name) => `${name}@example.com`),
      );
      expect(responses.map(({ status }) => status)).toEqual([200, 200, 200, 200]);
      expect(responses.filter(({ body }) => body.user.role === "admin")).toHaveLength(1);
      const { inDibs, inAuth } = await readNames(application);
      expect(inDibs).toEqual(inAuth);
      expect(await listJournal(application.auth)).toEqual([]);
    },
  );

  test("two sign-ups do not reveal that their address is unknown", async () => {
    const { post } = await createApplication({
      emailAndPassword: { ...emailAndPassword, requireEmailVerification: true },
      databaseHooks: namingHooks,
    });
    const responses = await signUpAll(post, ["a@example.com", "a@example.com"]);
    expect(responses.map(({ status }) => status)).toEqual([200, 200]);
  });
});
