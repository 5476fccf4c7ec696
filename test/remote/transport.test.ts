import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "@jest/globals";
import { connectDibs, SetupError } from "../../src/remote/index.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { apiKey, startTestServer } from "../http/serve.ts";

function createClient(url, options = {}) {
  const client = connectDibs({ url, apiKey, timeoutMs: 50_000, ...options });
  registerCleanup(() => client.close());
  return client;
}

/** A proxy to a real server. Each of `faults` replaces one response, after the request executed. */
async function startProxy(faults = []) {
  const upstream = await startTestServer();
  const state = { requests: [], connectionCount: 0 };
  const proxy = createServer(async (request, response) => {
    const body = await text(request);
    state.requests.push(JSON.parse(body));
    const injectFault = faults.shift();
    const { authorization } = request.headers;
    const headers = { authorization, "content-type": "application/json" };
    const result = await upstream.send({ method: "POST", headers, body });
    if (injectFault) injectFault(response);
    else response.writeHead(result.status).end(result.text);
  }).on("connection", () => state.connectionCount++);
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => proxy.close().closeAllConnections());
  const { port } = proxy.address();
  return { state, proxy, port, url: `http://127.0.0.1:${port}/graphql` };
}

const resetConnection = (response) => response.destroy();
const sendBadGateway = (response) => response.writeHead(502).end("<h1>Bad Gateway</h1>");
const sendPartialBody = (response) => response.writeHead(200).write('{"data":');
const truncateBody = (response) => response.write('{"data":', () => response.destroy());

test("concurrent checks share one request", async () => {
  const { url, state } = await startProxy();
  const dibs = createClient(url);
  await Promise.all(["ada", "grace", "linus"].map((name) => dibs.usernameAvailable(name)));
  expect(state.requests).toMatchObject([{ variables: { usernames: ["ada", "grace", "linus"] } }]);
});

test("batches stay below the server's limits", async () => {
  const dibs = createClient((await startTestServer()).endpoint);
  const checks = Array.from({ length: 1100 }, () => dibs.usernameAvailable("\u0001".repeat(64)));
  expect(await Promise.all(checks)).toHaveLength(1100);
});

test("sequential calls reuse one connection", async () => {
  const { url, state } = await startProxy();
  const dibs = createClient(url);
  for (const username of ["ada", "grace", "linus"]) await dibs.registerUser({ username });
  expect(state.connectionCount).toBe(1);
});

test("properties that are not arguments are not sent", async () => {
  const { url, state } = await startProxy();
  await createClient(url).registerUser({ username: "Ada", password: "secret" });
  expect(state.requests[0].variables).toEqual({ username: "Ada" });
});

test.each([
  ["a connection reset", resetConnection],
  ["status 502", sendBadGateway],
  ["a truncated body", truncateBody],
])("a check is retried after %s", async (_, fault) => {
  const { url } = await startProxy([fault]);
  expect((await createClient(url).usernameAvailable("ada")).available).toBe(true);
});

test.each(["registerUser", "setUsername"])(
  "%s with an externalId survives a lost response",
  async (method) => {
    const { url } = await startProxy([resetConnection]);
    const input = { username: "Ada", externalId: "42", expectedUsername: "" };
    const result = await createClient(url)[method](input);
    expect(result).toMatchObject({ user: { username: "Ada" }, created: false, refusal: null });
  },
);

test.each([
  ["registerUser", { username: "Ada" }],
  ["holdUsername", { username: "Ada", externalId: "42" }],
  ["deleteUser", { id: "1" }],
  ["releaseHold", "token"],
  ["releaseUsername", "ada"],
])("%s(%j) is not retried once the server may have executed it", async (method, input) => {
  const { url, state } = await startProxy([resetConnection]);
  await expect(createClient(url)[method](input)).rejects.toMatchObject({ code: "UNAVAILABLE" });
  expect(state.requests).toHaveLength(1);
});

test("any write is retried after a refused connection", async () => {
  const { url, proxy, port } = await startProxy();
  await once(proxy.close(), "close");
  const registration = createClient(url, { maxRetries: 6 }).registerUser({ username: "Ada" });
  setTimeout(() => proxy.listen(port, "127.0.0.1"), 50);
  expect((await registration).created).toBe(true);
});

test("retries stop at maxRetries", async () => {
  const { url, state } = await startProxy(Array(5).fill(sendBadGateway));
  const check = createClient(url, { maxRetries: 1 }).usernameAvailable("ada");
  await expect(check).rejects.toMatchObject({ name: "DibsError", code: "UNAVAILABLE" });
  expect(state.requests).toHaveLength(2);
});

test("invalid input is not retried", async () => {
  const { url, state } = await startProxy();
  await expect(createClient(url).user({})).rejects.toMatchObject({ code: "BAD_USER_INPUT" });
  expect(state.requests).toHaveLength(1);
});

test.each([
  ["sends no response", () => {}],
  ["stalls within the body", sendPartialBody],
])("a call times out when the server %s", async (_, fault) => {
  const { url } = await startProxy([fault]);
  await expect(createClient(url, { timeoutMs: 500 }).users()).rejects.toMatchObject({
    code: "UNAVAILABLE",
    message: "Dibs did not respond within 500 ms.",
  });
});

test("a wrong key fails with UNAUTHENTICATED", async () => {
  const dibs = createClient((await startTestServer()).endpoint, { apiKey: "wrong" });
  await expect(dibs.users()).rejects.toMatchObject({
    code: "UNAUTHENTICATED",
    message: expect.stringMatching(/^The Authorization header has no valid key/),
  });
});

test("a connection error names its cause", async () => {
  const { url } = await startProxy([resetConnection]);
  await expect(createClient(url, { maxRetries: 0 }).users()).rejects.toThrow("ECONNRESET");
});

test("a body past the server's limit fails with BAD_USER_INPUT", async () => {
  const dibs = createClient((await startTestServer()).endpoint);
  const check = dibs.usernameAvailable("a".repeat(140_000));
  await expect(check).rejects.toMatchObject({ code: "BAD_USER_INPUT" });
});

test("a url that is not the GraphQL endpoint fails with a SetupError", async () => {
  const dibs = createClient((await startTestServer()).url);
  await expect(dibs.users()).rejects.toThrow(/url must be the GraphQL endpoint/);
});

test("isReady is false when the server is stopped", async () => {
  const server = await startTestServer();
  await server.close();
  expect(await createClient(server.endpoint).isReady()).toBe(false);
});

test.each([
  { url: undefined },
  { url: "localhost:4000" },
  { apiKey: undefined },
  { apiKey: "a\nb" },
  { timeoutMs: 0 },
  { maxRetries: -1 },
])("the option %o is rejected", (options) => {
  const connectClient = () => connectDibs({ url: "http://127.0.0.1/graphql", apiKey, ...options });
  expect(connectClient).toThrow(SetupError);
});
