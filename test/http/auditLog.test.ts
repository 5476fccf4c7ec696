import { expect, jest, test } from "@jest/globals";
import { registerCleanup } from "../harness/cleanup.ts";
import { apiKey, apiKeyHeaders, checkQuery, startTestServer } from "./serve.ts";

const register = 'mutation { registerUser(username: "Ada", externalId: "a1") { created } }';
const invalidKeyHeaders = { authorization: "Bearer an-invalid-key" };
const uuidPattern = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

async function startAuditedServer(options = {}) {
  const server = await startTestServer(options);
  const getEntries = (msg) => server.logEntries.filter((entry) => entry.msg === msg);
  return {
    ...server,
    getAuditEntries: () => getEntries("audit"),
    getFailureEntries: () => getEntries("authentication failed"),
  };
}

test("a mutation logs its request id, key name, client, outcome and user", async () => {
  const { post, getAuditEntries } = await startAuditedServer();
  await post(register, {}, { ...apiKeyHeaders, "x-request-id": "Root=1-abc;Sampled=1" });
  expect(getAuditEntries()).toEqual([
    {
      msg: "audit",
      requestId: "Root=1-abc;Sampled=1",
      key: "apiKey",
      client: "127.0.0.1",
      mutation: "registerUser",
      outcome: "OK",
      userId: "1",
      externalId: "a1",
      username: "Ada",
    },
  ]);
});

test("both executors log one line for each mutation", async () => {
  const { post, getAuditEntries, getCompiledRequestCount } = await startAuditedServer();
  const query = "mutation($name: String!) { registerUser(username: $name) { created } }";
  for (const name of ["ada", "bob", "ADA"]) await post(query, { name }, apiKeyHeaders);
  expect(await getCompiledRequestCount()).toBe(2);
  expect(getAuditEntries().map(({ outcome }) => outcome)).toEqual(["OK", "OK", "TAKEN"]);
});

test("a query logs nothing", async () => {
  const { post, logEntries } = await startAuditedServer();
  await post(checkQuery, { name: "ada" });
  await post("{ users { nodes { id } } }", {}, apiKeyHeaders);
  expect(logEntries).toEqual([]);
});

test("the mutations of one request share a generated id, which the next request does not", async () => {
  const { post, getAuditEntries } = await startAuditedServer();
  const query = 'mutation { a: releaseHold(token: "a") b: releaseHold(token: "b") }';
  await post(query, {}, apiKeyHeaders);
  await post(query, {}, apiKeyHeaders);
  const [first, second, third] = getAuditEntries().map(({ requestId }) => requestId);
  expect(first).toMatch(uuidPattern);
  expect(second).toBe(first);
  expect(third).not.toBe(first);
});

test.each(["", "two words", 'a"quote', "é", "x".repeat(129)])(
  "the X-Request-Id %j is replaced",
  async (requestId) => {
    const { post, getAuditEntries } = await startAuditedServer();
    await post(register, {}, { ...apiKeyHeaders, "x-request-id": requestId });
    expect(getAuditEntries()[0].requestId).toMatch(uuidPattern);
  },
);

test.each(["previousApiKey", "adminKey"])("a line names %s when it was used", async (keyName) => {
  const { post, getAuditEntries } = await startAuditedServer({ [keyName]: "another-key" });
  await post(register, {}, { authorization: "Bearer another-key" });
  expect(getAuditEntries()[0].key).toBe(keyName);
});

test.each([
  ["BAD_USER_INPUT", 'mutation { holdUsername(username: "ada", seconds: 0) { __typename } }'],
  ["FORBIDDEN", "mutation { reconcile { __typename } }"],
  ["NOT_FOUND", 'mutation { releaseHold(token: "unknown") }'],
])("a mutation that fails with %s logs that outcome", async (outcome, query) => {
  const { post, getAuditEntries } = await startAuditedServer({ adminKey: "another-key" });
  await post(query, {}, apiKeyHeaders);
  expect(getAuditEntries()).toMatchObject([{ outcome }]);
});

test("a deletion by id logs the deleted username", async () => {
  const { post, getAuditEntries } = await startAuditedServer();
  await post(register, {}, apiKeyHeaders);
  await post('mutation { deleteUser(id: "1") { __typename } }', {}, apiKeyHeaders);
  expect(getAuditEntries()[1]).toMatchObject({ mutation: "deleteUser", username: "Ada" });
});

test("a long argument is truncated", async () => {
  const { post, getAuditEntries } = await startAuditedServer();
  await post(register.replace("Ada", "x".repeat(5000)), {}, apiKeyHeaders);
  expect(getAuditEntries()[0].username).toHaveLength(255);
});

test("no line contains a key or a hold token", async () => {
  const { post, logEntries } = await startAuditedServer();
  const hold = 'mutation { holdUsername(username: "ada") { hold { token } } }';
  const { token } = (await post(hold, {}, apiKeyHeaders)).data.holdUsername.hold;
  const useToken = `mutation($token: String!) {
    registerUser(username: "ada", holdToken: $token) { created }
    renameUser(id: "1", newUsername: "bob", holdToken: $token) { __typename }
    releaseHold(token: $token)
  }`;
  await post(useToken, { token }, apiKeyHeaders);
  await post(useToken, { token }, invalidKeyHeaders);
  expect(logEntries).toHaveLength(5);
  for (const secret of [token, apiKey, "an-invalid-key"]) {
    expect(JSON.stringify(logEntries)).not.toContain(secret);
  }
});

test.each([
  ["invalidKey", "/graphql", checkQuery.replace("String!", 'String! = "ada"'), invalidKeyHeaders],
  ["invalidKey", "/graphql", register, invalidKeyHeaders],
  ["missingKey", "registerUser", register, {}],
  [
    "missingKey",
    "usernameAvailable",
    '{ usernameAvailable(username: "ada", namespace: "a") { available } }',
    {},
  ],
  [
    "missingKey",
    "usernameAvailable",
    '{ usernameAvailable(username: "ada", externalId: "a") { available } }',
    {},
  ],
  [
    "missingKey",
    "usernamesAvailable",
    '{ usernamesAvailable(usernames: [], namespace: "a") { available } }',
    {},
  ],
  ["missingKey", "policy", '{ policy(namespace: "a") { minLength } }', {}],
  ["invalidKey", "/graphql", '{ policy(namespace: "a") { minLength } }', invalidKeyHeaders],
  ["adminKeyRequired", "users", "{ users { nodes { id } } }", apiKeyHeaders],
])("%s at %s logs one warning, for %s", async (reason, target, query, headers) => {
  const { post, logEntries } = await startAuditedServer({ adminKey: "another-key" });
  await post(query, {}, headers);
  expect(logEntries).toMatchObject([
    { msg: "authentication failed", reason, target, client: "127.0.0.1", failures: 1 },
  ]);
});

test("an invalid key at /metrics logs a warning", async () => {
  const { url, getFailureEntries } = await startAuditedServer();
  await fetch(`${url}/metrics`, { headers: invalidKeyHeaders });
  expect(getFailureEntries()).toMatchObject([{ reason: "invalidKey", target: "/metrics" }]);
});

test("failures within ten seconds are counted in the next warning", async () => {
  const { post, getFailureEntries } = await startAuditedServer();
  let nowMs = performance.now();
  const clock = jest.spyOn(performance, "now").mockImplementation(() => nowMs);
  registerCleanup(() => clock.mockRestore());
  for (let count = 0; count < 5; count++) await post(register, {}, invalidKeyHeaders);
  nowMs += 10_000;
  await post(register, {}, invalidKeyHeaders);
  expect(getFailureEntries().map(({ failures }) => failures)).toEqual([1, 5]);
});
