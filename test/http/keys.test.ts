import { describe, expect, test } from "@jest/globals";
import { apiKey, apiKeyHeaders, getErrorCode, startTestServer } from "./serve.ts";

const adminKey = "the-admin-key-of-the-tests";
const previousApiKey = "the-previous-key-of-the-tests";
const createHeaders = (key) => ({ authorization: `Bearer ${key}` });
const register = 'mutation { registerUser(username: "ada") { created } }';

const adminOperations = Object.entries({
  users: "{ users { nodes { id } } }",
  updatePolicy: "mutation { updatePolicy(minLength: 5) { minLength } }",
  releaseUsername: 'mutation { releaseUsername(username: "ada") }',
  reconcile: "mutation { reconcile { __typename } }",
  reconfigureFilter: "mutation { reconfigureFilter(capacity: 1000) { capacity } }",
});

test.each(Object.entries({ apiKey, previousApiKey, adminKey }))(
  "%s authorizes a registration",
  async (_, key) => {
    const { post } = await startTestServer({ previousApiKey, adminKey });
    expect((await post(register, {}, createHeaders(key))).data.registerUser.created).toBe(true);
  },
);

test.each(Object.entries({ previousApiKey, adminKey }))(
  "%s authorizes /metrics",
  async (_, key) => {
    const { url } = await startTestServer({ previousApiKey, adminKey });
    expect((await fetch(`${url}/metrics`, { headers: createHeaders(key) })).status).toBe(200);
  },
);

test.each([previousApiKey, "", "undefined"])("%j is rejected unless it is set", async (key) => {
  const { post } = await startTestServer();
  expect(getErrorCode(await post(register, {}, createHeaders(key)))).toBe("UNAUTHENTICATED");
});

describe.each(adminOperations)("%s", (_, query) => {
  test("accepts the API key if no admin key is set", async () => {
    const { post } = await startTestServer();
    expect((await post(query, {}, apiKeyHeaders)).errors).toBeUndefined();
  });

  test("rejects both API keys in both executors if an admin key is set", async () => {
    const { post, getCompiledRequestCount } = await startTestServer({ previousApiKey, adminKey });
    for (const key of [apiKey, apiKey, previousApiKey]) {
      expect(getErrorCode(await post(query, {}, createHeaders(key)))).toBe("FORBIDDEN");
    }
    expect(await getCompiledRequestCount()).toBe(2);
  });

  test("accepts the admin key", async () => {
    const { post } = await startTestServer({ adminKey });
    expect((await post(query, {}, createHeaders(adminKey))).errors).toBeUndefined();
  });
});

test("a forbidden mutation changes nothing", async () => {
  const { post, dibs } = await startTestServer({ adminKey });
  await post("mutation { updatePolicy(minLength: 5) { minLength } }", {}, apiKeyHeaders);
  expect((await dibs.policy()).minLength).toBe(3);
});

test("a key that is both the admin key and the previous key has admin rights", async () => {
  const { post } = await startTestServer({ adminKey, previousApiKey: adminKey });
  const response = await post("{ users { nodes { id } } }", {}, createHeaders(adminKey));
  expect(response.errors).toBeUndefined();
});
