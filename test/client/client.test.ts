import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect, jest, test } from "@jest/globals";
import { build } from "esbuild";
import { buildSchema, parse, validate } from "graphql";
import { createChecker } from "../../src/client/index.ts";
import { printSubgraphSchema, publicSdl } from "../../src/graphql/publicSchema.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { apiKey, serveDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";

function createRecordingChecker(origin, options = {}) {
  const states = [];
  const onChange = (state) => states.push(state);
  const checker = createChecker({ url: `${origin}/graphql`, delayMs: 0, onChange, ...options });
  registerCleanup(checker.cancel);
  const waitForResult = () => waitUntil(() => states.at(-1).status !== "checking" && states.at(-1));
  const checkAndWait = (...args) => (checker.check(...args), waitForResult());
  return { ...checker, states, waitForResult, checkAndWait };
}

/** Starts a server that queues each request in `requests` until the test responds to it. */
async function startManualServer() {
  const requests = [];
  const server = createServer(async (request, response) => {
    const body = await text(request);
    async function forwardTo(service) {
      response.end(JSON.stringify(await service.graphql(query, variables)));
    }
    const { query, variables } = JSON.parse(body);
    requests.push({ username: variables.username, query, response, forwardTo });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  registerCleanup(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}

test("createChecker alone is under 2 kB, minified but not compressed", async () => {
  const { outputFiles } = await build({
    stdin: {
      contents: `export { createChecker } from "./index.ts";`,
      resolveDir: fileURLToPath(new URL("../../src/client", import.meta.url)),
    },
    bundle: true,
    minify: true,
    format: "esm",
    write: false,
  });
  expect(outputFiles[0].contents.length).toBeLessThan(2000);
});

test("reports an available name, trimmed", async () => {
  const { checkAndWait } = createRecordingChecker((await serveDibs()).url);
  expect(await checkAndWait(" Grace ")).toEqual({
    status: "available",
    username: "Grace",
    answeredBy: "FILTER",
    message: "That username is free.",
    suggestions: [],
  });
});

test("reports a taken name with the requested number of suggestions", async () => {
  const service = await serveDibs();
  await service.graphql(`mutation { registerUser(username: "ada") { created } }`);
  const { checkAndWait } = createRecordingChecker(service.url, { suggestions: 2 });
  expect(await checkAndWait("ADA")).toEqual({
    status: "refused",
    code: "TAKEN",
    username: "ADA",
    answeredBy: "DATABASE",
    message: "That username is taken.",
    suggestions: [expect.any(String), expect.any(String)],
  });
});

test("reports checking before each result, and idle for a blank name", async () => {
  const { checkAndWait, states } = createRecordingChecker((await serveDibs()).url);
  for (const username of ["grace", "admin", "  "]) await checkAndWait(username);
  expect(states.map((state) => state.status).join()).toBe(
    "checking,available,checking,refused,idle",
  );
});

test("counts a held name as free for the holder of its token", async () => {
  const service = await serveDibs();
  const { data } = await service.graphql(
    `mutation { holdUsername(username: "ada") { hold { token } } }`,
  );
  const { checkAndWait } = createRecordingChecker(service.url);
  expect(await checkAndWait("ada")).toMatchObject({ status: "refused", code: "HELD" });
  expect(await checkAndWait("ada", data.holdUsername.hold.token)).toMatchObject({
    status: "available",
  });
});

test.each([
  ["acme", "refused"],
  ["globex", "available"],
  ["", "available"],
])("with namespace %j, reports a name registered in acme as %s", async (namespace, status) => {
  const service = await serveDibs({ DIBS_PUBLIC_NAMESPACES: "all" });
  await service.graphql(
    `mutation { registerUser(username: "ada", namespace: "acme") { created } }`,
  );
  const { checkAndWait } = createRecordingChecker(service.url, { namespace });
  expect(await checkAndWait("ada")).toMatchObject({ status });
});

test("reports unknown for a namespace that is not public", async () => {
  const { checkAndWait } = createRecordingChecker((await serveDibs()).url, { namespace: "acme" });
  expect(await checkAndWait("ada")).toMatchObject({ status: "unknown", code: "UNAVAILABLE" });
});

test.each([
  ["the embedded schema", { namespace: "acme", messages: {} }, publicSdl],
  ["a subgraph without namespaces", { messages: {} }, printSubgraphSchema("default")],
  ["a subgraph without namespaces", { namespace: "" }, printSubgraphSchema("default")],
  ["a subgraph with namespaces", { namespace: "acme" }, printSubgraphSchema("all")],
])("sends a query that is valid for %s, with the options %j", async (_, options, sdl) => {
  const server = await startManualServer();
  createRecordingChecker(server.url, options).check("ada");
  const { query } = await waitUntil(() => server.requests[0]);
  expect(validate(buildSchema(sdl, { assumeValidSDL: true }), parse(query))).toEqual([]);
});

test.each([
  ["substitutes limit in a template", "a", { TOO_SHORT: "Mindestens {limit}." }, "Mindestens 4."],
  [
    "selects a message by reason",
    "12345",
    { INVALID: "Ungültig.", ONLY_DIGITS: "Ziffern." },
    "Ziffern.",
  ],
  [
    "keeps the message of an omitted reason",
    "admin",
    { TAKEN: "Vergeben." },
    "That username is reserved.",
  ],
  [
    "keeps the message of an empty template",
    "admin",
    { RESERVED: "" },
    "That username is reserved.",
  ],
  ["uses messages.available", "grace", { available: "Frei." }, "Frei."],
])("%s", async (_, username, messages, message) => {
  const { url } = await serveDibs({ DIBS_MIN_LENGTH: "4" });
  const { checkAndWait } = createRecordingChecker(url, { messages });
  expect(await checkAndWait(username)).toMatchObject({ message });
});

test("uses messages.checking and messages.unknown", async () => {
  const server = await startManualServer();
  const messages = { checking: "Prüfe…", unknown: "Nicht prüfbar." };
  const { check, waitForResult, states } = createRecordingChecker(server.url, { messages });
  check("grace");
  (await waitUntil(() => server.requests[0])).response.writeHead(502).end();
  await waitForResult();
  expect(states.map((state) => state.message)).toEqual(["Prüfe…", "Nicht prüfbar."]);
});

test("sends one request for a burst of typing", async () => {
  const server = await startManualServer();
  const { check } = createRecordingChecker(server.url, { delayMs: 50 });
  for (const typed of ["g", "gr", "gra", "grace"]) check(typed);
  await waitUntil(() => server.requests.length);
  await sleep(100);
  expect(server.requests.map((request) => request.username)).toEqual(["grace"]);
});

test("aborts a replaced request, and ignores its late response", async () => {
  const [service, server] = await Promise.all([serveDibs(), startManualServer()]);
  const { check, waitForResult, states } = createRecordingChecker(server.url);
  check("admin");
  const older = await waitUntil(() => server.requests[0]);
  check("grace");
  const newer = await waitUntil(() => server.requests[1]);
  await waitUntil(() => older.response.destroyed);

  await newer.forwardTo(service);
  await waitForResult();
  await older.forwardTo(service);
  await sleep(50);
  expect(states.map((state) => state.status)).toEqual(["checking", "checking", "available"]);
});

test("does not call onChange after cancel", async () => {
  const server = await startManualServer();
  const { check, cancel, states } = createRecordingChecker(server.url);
  check("sent");
  const { response } = await waitUntil(() => server.requests[0]);
  cancel();
  await waitUntil(() => response.destroyed);
  check("unsent");
  cancel();
  await sleep(50);
  expect(server.requests).toHaveLength(1);
  expect(states.map((state) => state.status)).toEqual(["checking", "checking"]);
});

test("reports unknown past the rate limit", async () => {
  const { checkAndWait } = createRecordingChecker((await serveDibs({ DIBS_RATE_LIMIT: "5" })).url);
  expect(await checkAndWait("grace")).toMatchObject({ status: "available" });
  for (let index = 0; index < 5; index++) await checkAndWait("grace");
  expect(await checkAndWait("grace")).toMatchObject({ status: "unknown", code: "RATE_LIMITED" });
});

test("sends headers, so the API key exempts it from the rate limit", async () => {
  const { url } = await serveDibs({ DIBS_RATE_LIMIT: "5" });
  const anonymous = createRecordingChecker(url);
  await waitUntil(async () => (await anonymous.checkAndWait("grace")).code === "RATE_LIMITED");
  const authenticated = createRecordingChecker(url, {
    headers: { authorization: `Bearer ${apiKey}` },
  });
  expect(await authenticated.checkAndWait("grace")).toMatchObject({ status: "available" });
});

test("reports unknown once the service has stopped", async () => {
  const service = await serveDibs();
  await service.stop();
  expect(await createRecordingChecker(service.url).checkAndWait("grace")).toEqual({
    status: "unknown",
    code: "UNAVAILABLE",
    message: "That username could not be checked just now.",
    suggestions: [],
  });
});

test.each([
  ["never responds", (_, triggerTimeout) => triggerTimeout()],
  [
    "stalls half-way through its response",
    (response, triggerTimeout) => response.write('{"data":', () => sleep(50).then(triggerTimeout)),
  ],
  ["sends an error page", (response) => response.writeHead(502).end("<h1>Bad Gateway</h1>")],
  ["sends only errors", (response) => response.end('{"data":null,"errors":[{"message":"No."}]}')],
])("reports unknown when the server %s", async (_, respond) => {
  const timeoutController = new AbortController();
  using timeout = jest.spyOn(AbortSignal, "timeout").mockReturnValue(timeoutController.signal);
  const server = await startManualServer();
  const { check, waitForResult } = createRecordingChecker(server.url, { timeoutMs: 500 });
  check("grace");
  respond((await waitUntil(() => server.requests[0])).response, () => timeoutController.abort());
  expect(await waitForResult()).toMatchObject({ status: "unknown", code: "UNAVAILABLE" });
  expect(timeout.mock.calls).toEqual([[500]]);
});
