import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import Sqlite from "better-sqlite3";
import { startServer } from "../../src/http/server.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import {
  checkQuery,
  getErrorCode,
  formatGetRequest,
  formatPostRequest,
  startTestServer,
  createArray,
  apiKeyHeaders,
} from "./serve.ts";

const json = { "content-type": "application/json" };
const register = "mutation($name: String!) { registerUser(username: $name) { created } }";

/** Holds the write lock, as another process would, until the returned function is called. */
function lockWrites(database) {
  const connection = new Sqlite(database.path);
  registerCleanup(() => connection.close());
  connection.exec("BEGIN IMMEDIATE");
  return () => connection.exec("COMMIT");
}

test.each([
  ["GET", "/healthz", 200],
  ["GET", "/readyz?probe", 200],
  ["GET", "/package.json", 404],
  ["POST", "/", 405],
  ["PUT", "/graphql", 405],
])("%s %s returns %d", async (method, path, status) => {
  const { url } = await startTestServer();
  expect((await fetch(url + path, { method, headers: json })).status).toBe(status);
});

test("with the database closed, the server is healthy but not ready", async () => {
  const { url, dibs } = await startTestServer();
  await dibs.close();
  expect((await fetch(`${url}/healthz`)).status).toBe(200);
  expect((await fetch(`${url}/readyz`)).status).toBe(503);
});

test.each([
  ["", 401],
  ["Bearer no", 401],
  ["Bearer for-metrics", 200],
  [apiKeyHeaders.authorization, 200],
])("/metrics with the authorization %j returns %d", async (authorization, status) => {
  const { url } = await startTestServer({ metricsKey: "for-metrics" });
  expect((await fetch(`${url}/metrics`, { headers: { authorization } })).status).toBe(status);
});

test("the request histogram has the released buckets", async () => {
  const { url } = await startTestServer();
  const text = await (await fetch(`${url}/metrics`, { headers: apiKeyHeaders })).text();
  const bounds = text.match(/(?<=^dibs_request_duration_seconds_bucket\{le=")[^"]+/gm);
  expect(bounds.join(" ")).toBe("0.0005 0.001 0.0025 0.005 0.01 0.025 0.05 0.1 0.25 1 5 +Inf");
});

test("/metrics counts checks and responses", async () => {
  const { post, dibs, getMetric } = await startTestServer();
  await dibs.registerUser({ username: "taken" });
  for (const name of ["taken", "free", "unused", "x", "y", "z"]) await post(checkQuery, { name });
  await dibs.reconcile();
  const expected = {
    'dibs_checks_total{step="database"}': 1,
    'dibs_checks_total{step="filter"}': 2,
    'dibs_checks_total{step="policy"}': 3,
    'dibs_replies_total{status="200"}': 6,
    'dibs_drift_counters{direction="too_low"}': 0,
    dibs_false_positives_total: 0,
    dibs_request_duration_seconds_count: 6,
    'dibs_request_duration_seconds_bucket{le="+Inf"}': 6,
    dibs_filter_keys: 1,
    dibs_ready: 1,
  };
  for (const [name, value] of Object.entries(expected)) {
    expect({ [name]: await getMetric(name) }).toEqual({ [name]: value });
  }
  expect(await getMetric("dibs_feed_reads_total")).toBeGreaterThanOrEqual(2);
});

test.each([
  [undefined, "http://localhost:5173", true],
  [undefined, "http://127.0.0.1:3000", true],
  [undefined, "https://[::1]", true],
  [undefined, "http://localhost.example.com", false],
  [undefined, "null", false],
  [["https://example.com"], "https://example.com", true],
  [["https://example.com"], "http://localhost:5173", false],
  [["*"], "https://example.org", true],
])("with origins %j, a page at %s may call: %s", async (corsOrigins, origin, allowed) => {
  const { send, post } = await startTestServer({ corsOrigins });
  const preflightHeaders = { origin, "access-control-request-headers": "content-type" };
  const preflight = await send({ method: "OPTIONS", headers: preflightHeaders });
  expect(preflight).toMatchObject({
    status: 204,
    headers: { "access-control-allow-headers": "content-type" },
  });
  for (const { headers } of [preflight, await post(checkQuery, { name: "ada" }, { origin })]) {
    expect(headers["access-control-allow-origin"]).toBe(allowed ? origin : undefined);
  }
  const accept = "application/graphql-response+json";
  const viaGet = await send({ headers: { origin, accept } }, "?query={__typename}");
  expect(viaGet.status).toBe(allowed ? 200 : 400);
});

async function serveRawBodies() {
  const { send } = await startTestServer();
  return (body) => send({ method: "POST", headers: json, body, duplex: "half" });
}

test.each([
  ["of declared length", String],
  ["in chunks", (text) => ReadableStream.from([Buffer.from(text)])],
])("a body %s is limited to 128 KiB", async (_, toBody) => {
  const postBody = await serveRawBodies();
  const createBody = (bytes) => toBody(`{"query":"{__typename}"}`.padEnd(bytes));
  expect((await postBody(createBody(131_072))).status).toBe(200);
  expect(await postBody(createBody(131_073))).toMatchObject({
    status: 413,
    errors: [{ message: "A body may have at most 131072 bytes." }],
  });
});

test.each([
  ["JSON", "{"],
  ["UTF-8", Buffer.from('"\xff"', "latin1")],
])("a body that is not valid %s is rejected", async (format, body) => {
  const postBody = await serveRawBodies();
  expect((await postBody(body)).errors[0].message).toBe(`The body is not valid ${format}.`);
});

test.each(["", "null", "[]", "7"])("the body %j is a bad request", async (body) => {
  const postBody = await serveRawBodies();
  expect(getErrorCode(await postBody(body))).toBe("BAD_REQUEST");
});

test("a body may start with a byte-order mark", async () => {
  const { send } = await startTestServer();
  const body = `\ufeff${JSON.stringify({ query: checkQuery, variables: { name: "ada" } })}\r\n`;
  const response = await send({
    method: "POST",
    headers: { "content-type": "application/json" },
    body,
  });
  expect(response.data).toEqual({ usernameAvailable: { available: true } });
});

test("a body may arrive a byte at a time, splitting its characters", async () => {
  const { openSocket } = await startTestServer();
  const { socket, readToEnd } = await openSocket();
  const query = `{ usernameAvailable(username: "名前😀") { username } }`;
  socket.setNoDelay();
  for (const byte of Buffer.from(formatPostRequest(query, {}, { connection: "close" }))) {
    socket.write(Buffer.of(byte));
    await sleep(0);
  }
  expect(await readToEnd()).toMatch('{"username":"名前😀"}');
});

test("incomplete large bodies shed only other large bodies, until their clients disconnect", async () => {
  const { openSocket, post } = await startTestServer();
  const postLargeBody = async () => post(checkQuery, { name: "ada", padding: "x".repeat(10_000) });
  const slowClients = await Promise.all(createArray(160, openSocket));
  for (const { socket } of slowClients)
    socket.write(formatPostRequest("x".repeat(60_000)).slice(0, -1));

  await waitUntil(async () => (await postLargeBody()).status === 503);
  expect(await postLargeBody()).toMatchObject({
    headers: { "retry-after": "1" },
    errors: [{ message: "Dibs is overloaded. Try again in a moment." }],
  });
  expect((await post(checkQuery, { name: "ada" })).status).toBe(200);
  for (const { socket } of slowClients) socket.destroy();
  await waitUntil(async () => (await postLargeBody()).status === 200);
});

test.each([
  ["compiled", () => "Same"],
  ["Apollo", (n) => `New${n}`],
])(
  "a response releases its names and suggestions, on the %s executor",
  async (_, getOperationName) => {
    const { post } = await startTestServer();
    const names = createArray(1000, (n) => (n < 50 ? "x" : `free${n}`));
    for (let n = 0; n < 130; n++) {
      const batch = `query ${getOperationName(n)}($names: [String!]!) { usernamesAvailable(usernames: $names) { suggestions } }`;
      const { data } = await post(batch, { names });
      expect(data.usernamesAvailable.flatMap((result) => result.suggestions)).toHaveLength(150);
    }
  },
);

test("requests past the validation queue limit are shed, and the server recovers", async () => {
  const { openSocket, post } = await startTestServer();
  const { socket, readToEnd } = await openSocket();
  const flood = createArray(3000, (n) => formatPostRequest(`{a${n}:__typename}`));
  socket.write(flood.join("") + formatPostRequest("{__typename}", {}, { connection: "close" }));
  const statuses = (await readToEnd()).match(/(?<=HTTP\/1.1 )\d+/g);
  expect(statuses).toHaveLength(3001);
  expect(new Set(statuses)).toEqual(new Set(["200", "503"]));
  expect((await post(checkQuery, { name: "ada" })).status).toBe(200);
});

test.each([
  ["400", "GET /healthz HTTP/1.1\r\nconnection: close\r\n\r\n"],
  ["200", "GET /healthz HTTP/1.0\r\n\r\n"],
  ["417", formatGetRequest("/healthz", "expect: x\r\nconnection: close\r\n")],
])("HTTP protocol validation returns %s for %j", async (status, request) => {
  const { socket, readToEnd } = await (await startTestServer()).openSocket();
  socket.write(request);
  expect((await readToEnd()).split(" ")[1]).toBe(status);
});

test("a queued request is not executed after its client disconnects", async () => {
  const { openSocket, dibs, getMetric } = await startTestServer();
  const { socket } = await openSocket();
  const earlierRequests = createArray(200, (n) =>
    formatPostRequest(`{a${n}:__typename}`, {}, apiKeyHeaders),
  );
  socket.end(
    earlierRequests.join("") + formatPostRequest(register, { name: "ada" }, apiKeyHeaders),
  );
  await waitUntil(async () => (await getMetric("dibs_request_duration_seconds_count")) === 201);
  expect(await dibs.user({ username: "ada" })).toBeNull();
});

test("clients that stall while sending or reading are dropped", async () => {
  const { openSocket } = await startTestServer();
  const [silent, inHeaders, inBody, notReading] = await Promise.all(createArray(4, openSocket));
  inHeaders.socket.write("POST /graphql HTTP/1.1\r\n");
  inBody.socket.write(formatPostRequest(checkQuery).slice(0, -1));
  const wideQuery = `query($names: [String!]!) { usernamesAvailable(usernames: $names) { ${createArray(10, (n) => `${"a".repeat(63)}${n}: refusal { message }`).join(" ")} } }`;
  notReading.socket.write(
    formatPostRequest(wideQuery, { names: createArray(1000, () => "x") }).repeat(20),
  );

  for (const { readToEnd } of [silent, inHeaders, inBody]) expect(await readToEnd()).toMatch("408");
  // Without reading, only a failed write shows that the peer has closed the connection.
  await waitUntil(() => (notReading.socket.write("\r\n"), notReading.socket.destroyed));
});

test("closing finishes a write in flight, and does not wait for idle connections", async () => {
  const { post, openSocket, close, database, url, getMetric } = await startTestServer();
  await openSocket();
  const unlock = lockWrites(database);
  const writing = post(register, { name: "ada" }, apiKeyHeaders);
  await waitUntil(async () => (await getMetric('dibs_requests_total{lane="apollo"}')) === 1);

  const closing = close();
  await expect(fetch(`${url}/healthz`)).rejects.toThrow();
  unlock();
  expect(await writing).toMatchObject({
    headers: { connection: "close" },
    data: { registerUser: { created: true } },
  });
  expect(await Promise.race([closing, sleep(5000, "still open", { ref: false })])).toBeUndefined();
});

test("a port in use is a setup error", async () => {
  const { url, dibs, options } = await startTestServer();
  const port = Number(new URL(url).port);
  await expect(startServer(dibs, { ...options, port })).rejects.toMatchObject({
    name: "SetupError",
    message: `Port ${port} on 127.0.0.1 is already in use. Stop what is using it, or set DIBS_PORT.`,
  });
});

test("an invalid proxy range is a setup error", async () => {
  const { dibs, options } = await startTestServer();
  await expect(startServer(dibs, { ...options, trustProxy: ["nginx"] })).rejects.toMatchObject({
    name: "SetupError",
    message: expect.stringContaining("DIBS_TRUST_PROXY"),
  });
});

const isBuilt = existsSync(new URL("../../dist/web/playground.html", import.meta.url));

describeIfAvailable(isBuilt, "the pages, from `npm run build`")("the pages", () => {
  test("allow no inline script and no cross-origin request", async () => {
    const { url } = await startTestServer();
    const getPage = (path) => fetch(url + path, { headers: { accept: "text/html" } });
    const [page, playground] = [await getPage("/"), await getPage("/graphql")];
    expect(await playground.text()).toMatch("Dibs playground");
    expect(page.headers.get("content-security-policy")).not.toMatch("unsafe");
    for (const { headers } of [page, playground]) {
      expect(headers.get("content-security-policy")).toMatch(
        "default-src 'none'; script-src 'self';",
      );
      expect(headers.get("content-security-policy")).not.toMatch(/http|\*/);
    }
  });

  test("are sent complete and in order to a client that pipelines", async () => {
    const { openSocket, url } = await startTestServer();
    const icon = await (await fetch(`${url}/assets/icon.svg`)).text();
    const { socket, readToEnd } = await openSocket();
    const pair = formatGetRequest("/assets/icon.svg") + formatGetRequest("/assets/none");
    socket.write(pair.repeat(600) + formatGetRequest("/healthz", "connection: close\r\n"));
    const responses = await readToEnd();
    expect(responses.match(/(?<=HTTP\/1.1 )\d+/g).join(" ")).toBe(`${"200 404 ".repeat(600)}200`);
    expect(responses.split(icon)).toHaveLength(601);
  });

  test("are served with their assets and no other file", async () => {
    const { openSocket } = await startTestServer();
    async function getStatus(path, header = "") {
      const { socket, readToEnd } = await openSocket();
      socket.write(formatGetRequest(path, `connection: close\r\n${header}`));
      return (await readToEnd()).split(" ")[1];
    }
    expect(await getStatus("/assets/icon.svg")).toBe("200");
    expect(await getStatus("/assets/icon.svg", "range: bytes=9-2\r\n")).toBe("200");
    for (const path of ["../../../package.json", "%2e%2e/%2e%2e/%2e%2e/package.json", "%00", "%"]) {
      expect(await getStatus(`/assets/${path}`)).toBe("404");
    }
  });
});
