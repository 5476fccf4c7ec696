import { describe, expect, test } from "@jest/globals";
import { createEmbeddedResolvers } from "../../src/integrations/embeddedResolvers.ts";
import { silentLog } from "../../src/log.ts";
import { connectDibs } from "../../src/remote/index.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { apiKey, apiKeyHeaders, getErrorCode, startTestServer } from "../http/serve.ts";

const queries = [
  'query ($namespace: String) { usernameAvailable(username: "john", namespace: $namespace) { available } }',
  'query ($namespace: String) { usernamesAvailable(usernames: ["john"], namespace: $namespace) { available } }',
  "query ($namespace: String) { policy(namespace: $namespace) { minLength } }",
];

describe.each([
  ["default", [null, ""]],
  ["all", [null, "", "acme"]],
  ["none", []],
])("DIBS_PUBLIC_NAMESPACES=%s", (publicNamespaces, expectedNamespaces) => {
  const namespaces = [null, "", "acme"];
  const getExpectedCode = (namespace) =>
    expectedNamespaces.includes(namespace) ? undefined : "UNAUTHENTICATED";

  test("limits the checks and policy without the key", async () => {
    const { post } = await startTestServer({}, { publicNamespaces });
    for (const query of queries) {
      for (const namespace of namespaces) {
        const response = await post(query, { namespace });
        expect(response.errors && getErrorCode(response)).toBe(getExpectedCode(namespace));
        expect((await post(query, { namespace }, apiKeyHeaders)).errors).toBeUndefined();
      }
    }
  });

  test("limits the embedded resolvers", async () => {
    const { dibs } = await startTestServer({}, { publicNamespaces });
    const { Query } = createEmbeddedResolvers(dibs, silentLog);
    for (const namespace of namespaces) {
      for (const resolve of Object.values(Query)) {
        const code = await resolve(null, { username: "john", usernames: ["john"], namespace }).then(
          () => undefined,
          (error) => error.extensions.code,
        );
        expect(code).toBe(getExpectedCode(namespace));
      }
    }
  });
});

test.each([
  ["default", false],
  ["all", true],
])("under %s, the subgraph has the namespace argument: %s", async (publicNamespaces, expected) => {
  const { post } = await startTestServer({}, { publicNamespaces });
  const { sdl } = (await post("{ _service { sdl } }", {}, apiKeyHeaders)).data._service;
  expect(sdl.includes("namespace: String")).toBe(expected);
});

test("with no public namespace, a gateway that sends the key gets no subgraph", async () => {
  const { post } = await startTestServer({}, { publicNamespaces: "none" });
  expect(await post("{ _service { sdl } }", {}, apiKeyHeaders)).toMatchObject({
    data: null,
    errors: [{ extensions: { code: "FORBIDDEN" } }],
  });
});

test("the suggestions of a check use its namespace", async () => {
  const { post, dibs } = await startTestServer({}, { publicNamespaces: "all" });
  await dibs.updatePolicy({ namespace: "acme", pattern: "[a-z]+[0-9]*" });
  await dibs.registerUser({ username: "john", namespace: "acme" });
  const { data } = await post(`{
    single: usernameAvailable(username: "john", namespace: "acme") { suggestions(first: 10) }
    batch: usernamesAvailable(usernames: ["john"], namespace: "acme") { suggestions(first: 10) }
  }`);
  for (const { suggestions } of [data.single, data.batch[0]]) {
    expect(suggestions).toHaveLength(10);
    expect(suggestions.filter((name) => !/^[a-z]+\d*$/.test(name))).toEqual([]);
  }
});

test("connectDibs binds every method to a namespace", async () => {
  const { endpoint, dibs } = await startTestServer();
  const remote = connectDibs({ url: endpoint, apiKey, timeoutMs: 50_000 });
  registerCleanup(() => remote.close());
  const acme = remote.namespace("acme");
  await acme.updatePolicy({ maxLength: 9 });
  const { hold } = await acme.holdUsername({ username: "john" });
  expect(await acme.usernameAvailable("john")).toMatchObject({ refusal: { code: "HELD" } });
  await acme.registerUser({ username: "john", externalId: "1", holdToken: hold.token });
  const { user } = await acme.renameUser({ externalId: "1", newUsername: "jane" });

  expect(await dibs.user({ username: "jane", namespace: "acme" })).toEqual(user);
  expect(await acme.user({ id: user.id })).toEqual(user);
  expect((await acme.users()).nodes).toEqual([user]);
  expect(await acme.policy()).toMatchObject({ maxLength: 9 });
  expect(await acme.explain("jane")).toMatchObject({ exists: true });
  expect(await remote.usernameAvailable("jane")).toMatchObject({ available: true });
  expect((await acme.deleteUser({ id: user.id })).user).toEqual(user);
});
