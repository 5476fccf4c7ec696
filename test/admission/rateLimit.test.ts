import { expect, test } from "@jest/globals";
import { createRateLimiter } from "../../src/admission/rateLimiter.ts";
import { getRateLimitKey } from "../../src/http/clientAddress.ts";
import {
  checkQuery,
  getErrorCode,
  startTestServer,
  createArray,
  apiKeyHeaders,
} from "../http/serve.ts";

const batch = "query($names: [String!]!) { usernamesAvailable(usernames: $names) { available } }";
const ada = { name: "ada" };

test("single checks, batches and aliases are all charged per name", async () => {
  const { post } = await startTestServer({ rateLimit: 10 });
  const aliases = createArray(4, (n) => `a${n}: usernameAvailable(username: "ada") { available }`);
  expect((await post(batch, { names: createArray(5, String) })).status).toBe(200);
  expect((await post(`{ ${aliases.join(" ")} }`)).status).toBe(200);
  expect((await post(batch, { names: createArray(2, String) })).status).toBe(429);
  expect((await post(checkQuery, ada)).status).toBe(200);
  expect((await post(checkQuery, ada)).status).toBe(429);
});

test("a rate-limited response states the limit and when to retry", async () => {
  const { post } = await startTestServer({ rateLimit: 10 });
  await post(batch, { names: createArray(10, String) });
  const refused = await post(checkQuery, ada);
  const seconds = Number(refused.headers["retry-after"]);
  expect(refused).toMatchObject({ status: 429, data: null });
  expect(refused.errors[0]).toMatchObject({
    message: "Without the API key, you may check 10 names a minute.",
    extensions: { code: "RATE_LIMITED", retryAfterSeconds: seconds },
  });
  expect(seconds).toBeGreaterThan(30);
  expect(seconds).toBeLessThanOrEqual(60);
});

test("only the correct key exempts a request from the limit", async () => {
  const { post } = await startTestServer({ rateLimit: 1 });
  const names = createArray(100, String);
  expect((await post(batch, { names }, apiKeyHeaders)).status).toBe(200);
  expect(getErrorCode(await post(batch, { names }, { authorization: "Bearer no" }))).toBe(
    "RATE_LIMITED",
  );
});

test("the error for a batch above the whole limit advises splitting it", async () => {
  const { post } = await startTestServer({ rateLimit: 10 });
  const { errors } = await post(batch, { names: createArray(11, String) });
  expect(errors[0].message).toMatch(
    "10 names a minute. This request has more than that: split it.",
  );
  expect((await post(batch, { names: createArray(10, String) })).status).toBe(200);
});

test("suggestions count, and are truncated instead of failing", async () => {
  const { post, dibs } = await startTestServer({ rateLimit: 6 });
  await dibs.registerUser({ username: "grace" });
  const query = `{ usernameAvailable(username: "grace") { suggestions } }`;
  expect((await post(query)).data.usernameAvailable.suggestions).toHaveLength(3);
  expect((await post(query)).data.usernameAvailable.suggestions).toHaveLength(1);
  expect((await post(query)).status).toBe(429);
});

test("behind a trusted proxy each client has its own limit, and cannot spoof another address", async () => {
  const { post, logEntries } = await startTestServer({ rateLimit: 1, trustProxy: ["127.0.0.0/8"] });
  const getStatus = async (chain) =>
    (await post(checkQuery, ada, { "x-forwarded-for": chain })).status;
  expect(await getStatus("192.0.2.1")).toBe(200);
  expect(await getStatus("192.0.2.2")).toBe(200);
  expect(await getStatus("192.0.2.3, 192.0.2.1")).toBe(429);
  expect(await getStatus("2001:db8:0:1::1")).toBe(200);
  expect(await getStatus("2001:db8:0:1:ffff::2")).toBe(429);
  expect(await getStatus("2001:db8:0:2::1")).toBe(200);
  expect(logEntries).toEqual([]);
});

test("an address forwarded by an untrusted peer is ignored, and logged once", async () => {
  const { post, logEntries } = await startTestServer({ rateLimit: 1 });
  const getStatus = async (chain) =>
    (await post(checkQuery, ada, { "x-forwarded-for": chain })).status;
  expect(await getStatus("192.0.2.1")).toBe(200);
  expect(await getStatus("192.0.2.2")).toBe(429);
  expect(logEntries).toEqual([
    { peer: "127.0.0.1", msg: expect.stringContaining("DIBS_TRUST_PROXY") },
  ]);
});

test.each([
  ["192.0.2.1", "192.0.2.1"],
  ["192.0.2.1:5000", "192.0.2.1"],
  ["::ffff:192.0.2.1", "192.0.2.1"],
  ["[2001:DB8::1]:5000", getRateLimitKey("2001:db8:0:0:1:2:3:4")],
  ["unknown", undefined],
])("the address %s has the rate-limit key %s", (address, client) => {
  expect(getRateLimitKey(address)).toBe(client);
});

test("a window is reset after a minute", () => {
  const getWindow = createRateLimiter(5);
  getWindow("a", 1000).consumeNames(5, 5);
  expect(getWindow("a", 60_999).consumeAvailableNames(9)).toBe(0);
  expect(getWindow("a", 61_000).consumeAvailableNames(9)).toBe(5);
});

test("a full limiter evicts the least recently seen client", () => {
  const getWindow = createRateLimiter(5, 2);
  for (const client of ["busy", "idle", "busy", "new"])
    getWindow(client, 0).consumeAvailableNames(5);
  expect(getWindow("busy", 0).consumeAvailableNames(9)).toBe(0);
  expect(getWindow("idle", 0).consumeAvailableNames(9)).toBe(5);
});
