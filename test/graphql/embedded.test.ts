import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { createDibs } from "../../src/index.ts";
import { registerCleanup, createTempDirectory } from "../harness/cleanup.ts";
import { createSqliteDatabase } from "../harness/databases.ts";

// Imported after Dibs has loaded lru-cache: Apollo `require`s it, which jest rejects during linking.
const { ApolloServer } = await import("@apollo/server");

const host = {
  typeDefs: "type Query { hello: String } type User { email: String }",
  resolvers: { Query: { hello: () => "world" } },
};

async function createHostServer(hosts, options = {}) {
  const database = await createSqliteDatabase();
  const dibs = await createDibs({
    dataDir: createTempDirectory(),
    databaseUrl: database.url,
    ...options,
  });
  registerCleanup(() => dibs.close());
  const apollo = new ApolloServer({
    typeDefs: [...hosts, dibs].map((part) => part.typeDefs),
    resolvers: [...hosts, dibs].map((part) => part.resolvers),
  });
  registerCleanup(() => apollo.stop());
  const execute = async (query) => (await apollo.executeOperation({ query })).body.singleResult;
  return { dibs, database, execute };
}

test("only the two checks are added to a host's schema", async () => {
  const { dibs, execute } = await createHostServer([host]);
  await dibs.registerUser({ username: "grace" });
  const { data } = await execute(`{
    hello
    usernameAvailable(username: "Grace") { refusal { code } suggestions(first: 2) }
    usernamesAvailable(usernames: ["hopper"]) { available suggestions }
    __schema { mutationType { name } queryType { fields { name } } }
  }`);
  expect(data).toEqual({
    hello: "world",
    usernameAvailable: {
      refusal: { code: "TAKEN" },
      suggestions: [expect.any(String), expect.any(String)],
    },
    usernamesAvailable: [{ available: true, suggestions: [] }],
    __schema: {
      mutationType: null,
      queryType: {
        fields: [{ name: "hello" }, { name: "usernameAvailable" }, { name: "usernamesAvailable" }],
      },
    },
  });
  expect(dibs.typeDefs).not.toMatch(/API key|rate limit/);
});

test("a host's client cannot pass externalId", async () => {
  const { execute } = await createHostServer([host]);
  const { errors } = await execute(
    `{ usernameAvailable(username: "ada", externalId: "a") { available } }`,
  );
  expect(errors[0].message).toMatch('Unknown argument "externalId"');
});

test("the resolvers, with no host schema, hide a cooldown that the methods report", async () => {
  const { dibs, execute } = await createHostServer([], { cooldownSeconds: 60 });
  await dibs.registerUser({ username: "former" });
  await dibs.deleteUser({ username: "former" });
  const { data } = await execute(`{
    one: usernameAvailable(username: "former") { refusal { code } }
    many: usernamesAvailable(usernames: ["former"]) { refusal { code } }
  }`);
  expect(data.one.refusal.code).toBe("TAKEN");
  expect(data.many[0].refusal.code).toBe("TAKEN");
  expect((await dibs.usernameAvailable("former")).refusal.code).toBe("COOLING_DOWN");
});

test("an error reaches the host's client with its code and no detail", async () => {
  const { database, execute } = await createHostServer([host], { filter: false });
  await database.sql("ALTER TABLE claims RENAME TO elsewhere");
  const { errors } = await execute(`{ usernameAvailable(username: "ada") { available } }`);
  expect(errors[0].extensions).toEqual({ code: "UNAVAILABLE" });
  expect(errors[0].message).not.toMatch("claims");
});

test("the library loads no server, installs no signal handler and lets the process exit", () => {
  const script = `
    import { registerHooks } from "node:module";
    const loaded = [];
    registerHooks({ load: (url, context, next) => (loaded.push(url), next(url, context)) });
    const { createDibs } = await import(${JSON.stringify(new URL("../../src/index.ts", import.meta.url))});
    const dibs = await createDibs();
    const { created } = await dibs.registerUser({ username: "ada" });
    const handlers = process.listenerCount("SIGTERM") + process.listenerCount("SIGINT");
    await dibs.close();
    console.log(JSON.stringify({ created, handlers, loaded }));`;
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, "host.mjs"), script);
  const output = execFileSync(process.execPath, ["host.mjs"], { cwd, timeout: 30_000 });
  const { loaded, ...rest } = JSON.parse(output.toString());
  expect(rest).toEqual({ created: true, handlers: 0 });
  expect(loaded.some((url) => url.endsWith("/src/dibs.ts"))).toBe(true);
  expect(loaded.filter((url) => /@apollo|graphql-jit|\/src\/http\//.test(url))).toEqual([]);
});
