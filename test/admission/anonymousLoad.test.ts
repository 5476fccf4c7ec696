import { expect, test } from "@jest/globals";
import { waitUntil } from "../harness/waitUntil.ts";
import {
  checkQuery,
  formatPostRequest,
  startTestServer,
  createArray,
  apiKeyHeaders,
} from "../http/serve.ts";

const getStatuses = (text) => text.match(/(?<=HTTP\/1.1 )\d+/g);

test.each([
  ["distinct documents", (index) => `{a${index}:__typename}`],
  ["a compiled document", () => "{__typename}"],
  ["invalid documents", (index) => `{unknown${index}}`],
  ["unauthorized fields", () => "{checkCounts{byFilter}}"],
  [
    "batches above the name limit",
    () => `{usernamesAvailable(usernames:["a","b","c"]){available}}`,
  ],
])("anonymous requests with %s are rate-limited", async (_, createQuery) => {
  const { post } = await startTestServer({ rateLimit: 2 });
  for (let index = 0; index < 4; index++) await post(createQuery(index));

  expect(await post("{__typename}")).toMatchObject({
    status: 429,
    headers: { "retry-after": expect.stringMatching(/^\d+$/) },
    errors: [{ extensions: { code: "RATE_LIMITED", retryAfterSeconds: expect.any(Number) } }],
  });
  expect((await post("{__typename}", {}, apiKeyHeaders)).status).toBe(200);
});

test("a request is charged once for each 4 KiB of its body", async () => {
  const { post } = await startTestServer({ rateLimit: 2 });
  expect((await post(`{__typename}${" ".repeat(13_000)}`)).status).toBe(200);
  expect((await post("{__typename}")).status).toBe(429);
});

test("a full anonymous validation queue rejects no authenticated request", async () => {
  const { openSocket } = await startTestServer();
  const { socket, readToEnd } = await openSocket();
  const isAuthenticated = (index) => index % 10 === 0;
  const requests = createArray(2000, (index) =>
    formatPostRequest(`{a${index}:__typename}`, {}, isAuthenticated(index) ? apiKeyHeaders : {}),
  );
  socket.write(requests.join("") + formatPostRequest("{__typename}", {}, { connection: "close" }));

  const statuses = getStatuses(await readToEnd());
  const authenticatedStatuses = statuses.filter((_, index) => isAuthenticated(index));
  expect(statuses).toContain("503");
  expect(new Set(authenticatedStatuses)).toEqual(new Set(["200"]));
});

test("incomplete anonymous bodies do not shed a large authenticated body", async () => {
  const { openSocket, post } = await startTestServer();
  const variables = { name: "ada", padding: "x".repeat(10_000) };
  for (const { socket } of await Promise.all(createArray(160, openSocket))) {
    socket.write(formatPostRequest("x".repeat(60_000)).slice(0, -1));
  }
  await waitUntil(async () => (await post(checkQuery, variables)).status === 503);
  expect((await post(checkQuery, variables, apiKeyHeaders)).status).toBe(200);
});

test("anonymous documents do not evict an authenticated client's compiled operation", async () => {
  const { post, getCompiledRequestCount } = await startTestServer();
  await post(checkQuery, { name: "ada" });
  await post(checkQuery, { name: "ada" }, apiKeyHeaders);
  for (let index = 0; index < 12; index++) {
    await post(`{a${index}:__typename}${" ".repeat(15_000)}`);
  }
  await post(checkQuery, { name: "ada" }, apiKeyHeaders);
  expect(await getCompiledRequestCount()).toBe(2);
});
