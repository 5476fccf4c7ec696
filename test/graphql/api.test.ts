import { beforeEach, describe, expect, test } from "@jest/globals";
import { buildSchema, isEnumType, isIntrospectionType, isObjectType } from "graphql";
import { sdl } from "../../src/generated/sdl.ts";
import { apiKey, checkQuery, getErrorCode, startTestServer, apiKeyHeaders } from "../http/serve.ts";

const schema = buildSchema(sdl);

const authenticatedFields = {
  user: `{ user(username: "ada") { id } }`,
  suggestions: `{ suggestions(username: "ada") }`,
  users: `{ users { nodes { id } } }`,
  checkCounts: `{ checkCounts { total } }`,
  filter: `{ filter { keys } }`,
  explain: `{ explain(username: "ada") { exists } }`,
  registerUser: `mutation { registerUser(username: "ada") { created } }`,
  deleteUser: `mutation { deleteUser(username: "ada") { user { id } } }`,
  renameUser: `mutation { renameUser(id: 1, newUsername: "eve") { user { id } } }`,
  holdUsername: `mutation { holdUsername(username: "bob") { hold { token } } }`,
  releaseHold: `mutation { releaseHold(token: "none") }`,
  setUsername: `mutation { setUsername(externalId: "a", username: "eve") { created } }`,
  releaseUsername: `mutation { releaseUsername(username: "bob") }`,
  updatePolicy: `mutation { updatePolicy(minLength: 3) { minLength } }`,
  reconcile: `mutation { reconcile { keys } }`,
  reconfigureFilter: `mutation { reconfigureFilter(automatic: true) { keys } }`,
};

test("every type, field, argument and value has a description", () => {
  const parts = Object.values(schema.getTypeMap())
    .filter((type) => !isIntrospectionType(type))
    .flatMap((type) => {
      const fields = isObjectType(type) ? Object.values(type.getFields()) : [];
      const values = isEnumType(type) ? type.getValues() : [];
      return [type, ...fields, ...fields.flatMap((field) => field.args), ...values];
    });
  expect(parts.filter((part) => !part.description).map((part) => part.name)).toEqual([]);
});

test("authenticatedFields covers every root field but the public ones", () => {
  const roots = { ...schema.getQueryType().getFields(), ...schema.getMutationType().getFields() };
  expect(Object.keys(roots).filter((field) => !(field in authenticatedFields))).toEqual([
    "usernameAvailable",
    "usernamesAvailable",
    "policy",
    "_service",
  ]);
});

test.each(Object.entries(authenticatedFields))(
  "%s needs the key, and the error states its location",
  async (field, query) => {
    const { post } = await startTestServer();
    await post(`mutation { registerUser(username: "ada") { created } }`, {}, apiKeyHeaders);
    const refused = await post(query);
    expect(refused.errors).toMatchObject([
      {
        message: `${field} needs the API key, sent as the header "Authorization: Bearer KEY". In the playground, paste it into the "API key" field at the top. The key is in the test.`,
        extensions: { code: "UNAUTHENTICATED" },
      },
    ]);
    expect((await post(query, {}, apiKeyHeaders)).errors).toBeUndefined();
    expect((await post(query)).text).toBe(refused.text);
  },
);

test("only the exact key, as a bearer token, authorizes the API", async () => {
  const { post } = await startTestServer({ metricsKey: "for-metrics" });
  const getCode = async (authorization) =>
    getErrorCode(await post(authenticatedFields.users, {}, { authorization }));
  const wrongKeys = ["", apiKey.slice(0, -1), `${apiKey}x`, apiKey.toUpperCase(), "for-metrics"];
  for (const key of wrongKeys) expect(await getCode(`Bearer ${key}`)).toBe("UNAUTHENTICATED");
  expect(await getCode(apiKey)).toBe("UNAUTHENTICATED");
  expect(await getCode(`bearer  ${apiKey}`)).toBeUndefined();
});

describe("the life cycle of a name", () => {
  const isoTimestamp = expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/);
  let executeOperation;
  let hold;

  beforeEach(async () => {
    const { post } = await startTestServer();
    executeOperation = async (query, variables = {}) => {
      const { data, errors } = await post(query, variables, apiKeyHeaders);
      expect(errors).toBeUndefined();
      return Object.values(data)[0];
    };
    ({ hold } = await executeOperation(
      `mutation { holdUsername(username: "Ada") { hold { token expiresAt } } }`,
    ));
  });

  async function registerHeldName() {
    const { user } = await executeOperation(
      `mutation($token: String) { registerUser(username: "Ada", externalId: "7", holdToken: $token) { user { id username externalId createdAt } } }`,
      hold,
    );
    return user;
  }

  async function registerAndRename() {
    const user = await registerHeldName();
    await executeOperation(
      `mutation($id: ID) { renameUser(id: $id, newUsername: "Lovelace") { user { id } } }`,
      user,
    );
    return user;
  }

  test("holdUsername returns the expiry time in ISO 8601", () => {
    expect(hold.expiresAt).toEqual(isoTimestamp);
  });

  test("usernameAvailable refuses a held name unless it has the holdToken", async () => {
    const query = `query($token: String) { usernameAvailable(username: "ada", holdToken: $token) { refusal { code } } }`;
    expect(await executeOperation(query)).toEqual({ refusal: { code: "HELD" } });
    expect(await executeOperation(query, hold)).toEqual({ refusal: null });
  });

  test("registerUser with the holdToken returns the user", async () => {
    expect(await registerHeldName()).toEqual({
      id: expect.any(String),
      username: "Ada",
      externalId: "7",
      createdAt: isoTimestamp,
    });
  });

  test("user finds a renamed user by externalId", async () => {
    const { id } = await registerAndRename();
    expect(await executeOperation(`{ user(externalId: "7") { id username } }`)).toEqual({
      id,
      username: "Lovelace",
    });
  });

  test("users lists a renamed user once", async () => {
    const { id } = await registerAndRename();
    expect(await executeOperation(`{ users { nodes { id } pageInfo { hasNextPage } } }`)).toEqual({
      nodes: [{ id }],
      pageInfo: { hasNextPage: false },
    });
  });

  test("deleteUser makes the name available", async () => {
    await registerAndRename();
    await executeOperation(`mutation { deleteUser(username: "lovelace") { user { id } } }`);
    expect(await executeOperation(checkQuery, { name: "lovelace" })).toEqual({ available: true });
  });
});

test("a cooldown is indistinguishable from a taken name without the key", async () => {
  const { post, dibs } = await startTestServer({}, { cooldownSeconds: 60 });
  for (const username of ["former", "present"]) await dibs.registerUser({ username });
  await dibs.deleteUser({ username: "former" });
  const query = `query($name: String!) {
    one: usernameAvailable(username: $name) { answeredBy refusal { code message } }
    many: usernamesAvailable(usernames: [$name]) { answeredBy refusal { code message } }
  }`;

  const taken = await post(query, { name: "present" });
  expect(taken.data.one.refusal.code).toBe("TAKEN");
  expect((await post(query, { name: "former" })).text).toBe(taken.text);
  const { data } = await post(query, { name: "former" }, apiKeyHeaders);
  expect(data.one.refusal.code).toBe("COOLING_DOWN");
  expect(data.many[0].refusal.code).toBe("COOLING_DOWN");
});

test.each([
  ["grace", 3, 3],
  ["grace", 500, 10],
  ["grace", -1, 0],
  ["hopper", 3, 0],
])("with grace taken, %s with first: %d has %d suggestions", async (name, first, expectedCount) => {
  const { post, dibs } = await startTestServer();
  await dibs.registerUser({ username: "grace" });
  const query = `query($name: String!, $first: Int!) { usernameAvailable(username: $name) { suggestions(first: $first) } }`;
  const { data } = await post(query, { name, first });
  expect(data.usernameAvailable.suggestions).toHaveLength(expectedCount);
});

test("the error for an empty selector lists the arguments", async () => {
  const { post } = await startTestServer();
  const { errors } = await post("{ user { id } }", {}, apiKeyHeaders);
  expect(errors[0].extensions.code).toBe("BAD_USER_INPUT");
  expect(errors[0].message).toMatch(/id.*username.*externalId/);
});

test("a database error returns 503 with no detail, and is logged once", async () => {
  const { post, database, logEntries } = await startTestServer({}, { filter: false });
  await database.sql("ALTER TABLE claims RENAME TO elsewhere");

  for (let attempt = 0; attempt < 5; attempt++) {
    const response = await post(checkQuery, { name: "ada" });
    expect(response).toMatchObject({ status: 503, headers: { "retry-after": "1" }, data: null });
    expect(response.errors[0].extensions).toEqual({ code: "UNAVAILABLE" });
    expect(response.text).not.toMatch(/claims|select|sqlite|\.ts|\.db|stack/i);
  }
  expect(logEntries).toHaveLength(1);
  expect(logEntries[0].err.message).toMatch("claims");
});
