import { expect, test } from "@jest/globals";
import { buildClientSchema, getIntrospectionQuery } from "graphql";
import {
  checkQuery,
  getErrorCode,
  startTestServer,
  createArray,
  apiKeyHeaders,
} from "../http/serve.ts";
import { excessiveDocuments } from "./excessiveDocuments.ts";

const batch = "query($names: [String!]!) { usernamesAvailable(usernames: $names) { available } }";

test.each(excessiveDocuments.map(([query, limit]) => ({ query, limit })))(
  "excessive document %# is rejected with $limit",
  async ({ query, limit }) => {
    const response = await (await startTestServer()).post(query);
    expect(response.status).toBe(400);
    expect(getErrorCode(response)).toBe("BAD_USER_INPUT");
    expect(response.errors[0].message).toMatch(limit);
  },
);

test("document limits apply to GET requests", async () => {
  const { send } = await startTestServer();
  const search = `?query=${encodeURIComponent(`{${"__typename ".repeat(17)}}`)}`;
  const viaGet = await send({ headers: { "apollo-require-preflight": "true" } }, search);
  expect(viaGet.errors[0].message).toMatch("16 times");
});

test("a document with 100 aliases is executed", async () => {
  const { post } = await startTestServer();
  const fields = "username available answeredBy refusal { code message } suggestions";
  const aliases = createArray(
    100,
    (n) => `a${n}: usernameAvailable(username: "free${n}") { ${fields} }`,
  );
  expect(Object.keys((await post(`{ ${aliases.join(" ")} }`)).data)).toHaveLength(100);
});

test("1,000 names are checked, inline or in a variable", async () => {
  const { post } = await startTestServer();
  const names = createArray(1000, (n) => `name${n}`.padEnd(30, "x"));
  const inline = `{ usernamesAvailable(usernames: ${JSON.stringify(names)}) { available } }`;
  expect((await post(inline)).data.usernamesAvailable).toHaveLength(1000);
  expect((await post(batch, { names })).data.usernamesAvailable).toHaveLength(1000);
});

test("introspection needs no key", async () => {
  const { post } = await startTestServer();
  const allFeatures = { specifiedByUrl: true, inputValueDeprecation: true, oneOf: true };
  const { data } = await post(getIntrospectionQuery(allFeatures));
  expect(buildClientSchema(data).getType("Availability")).toBeDefined();
});

test("the limit of 1,000 names applies to all fields of a request together", async () => {
  const { post } = await startTestServer();
  const twice = `query($names: [String!]!) { a: usernamesAvailable(usernames: $names) { available } b: usernamesAvailable(usernames: $names) { available } }`;
  for (const [query, count] of [
    [batch, 1001],
    [twice, 501],
  ]) {
    const { errors } = await post(query, { names: createArray(count, String) }, apiKeyHeaders);
    expect(errors).toMatchObject([
      {
        message: "A request may check at most 1000 names.",
        extensions: { code: "BAD_USER_INPUT" },
      },
    ]);
  }
});

test("a variable used many times counts its characters each time, on both executors", async () => {
  const { post, getCompiledRequestCount } = await startTestServer();
  const listed = `query($name: String!) { usernamesAvailable(usernames: [${"$name ".repeat(64)}]) { username } }`;
  const aliased = `query($name: String!) { ${createArray(64, (n) => `a${n}: usernameAvailable(username: $name) { username }`).join(" ")} }`;
  for (const query of [listed, listed, aliased, aliased]) {
    expect((await post(query, { name: "x".repeat(2049) })).errors).toMatchObject([
      {
        message: "The names in a request may have at most 131072 characters in all.",
        extensions: { code: "BAD_USER_INPUT" },
      },
    ]);
  }
  expect(await getCompiledRequestCount()).toBe(2);
  const { data } = await post(listed, { name: "x".repeat(2048) });
  expect(data.usernamesAvailable).toHaveLength(64);
});

test("a subscription is a client error, and is not logged", async () => {
  const { post, logEntries } = await startTestServer();
  const response = await post("subscription { registered }");
  expect(response.status).toBe(400);
  expect(getErrorCode(response)).toBe("GRAPHQL_VALIDATION_FAILED");
  expect(response.errors[0].message).toBe(
    "The subscription operation is not supported by the schema.",
  );
  expect(logEntries).toEqual([]);
});

test("a request with many errors gets a short response", async () => {
  const { post } = await startTestServer();
  await post(batch, { names: [] });
  await post(batch, { names: [] });
  const responses = [
    await post(batch, { names: createArray(30_000, () => 1) }),
    await post(checkQuery, { name: ["x".repeat(100_000)] }),
    await post(`{ ${createArray(900, (n) => `unknown${n}`).join(" ")} }`),
  ];
  for (const { status, text } of responses) {
    expect(status).toBe(400);
    expect(text.length).toBeLessThan(5000);
  }
});

const joinAliases = (count, field) => createArray(count, (n) => `a${n}: ${field}`).join(" ");
/** 2.4 million characters, which is more than a request's limit. */
const longReservedList = createArray(80_000, (n) => `entry${n}`.padEnd(30, "x"));

test.each([
  ["policy", `{ ${joinAliases(90, "policy { reserved }")} }`],
  ["reserved", `{ policy { ${joinAliases(16, "reserved")} } }`],
  ["updatePolicy", `mutation { ${joinAliases(3, "updatePolicy { reserved }")} }`],
])("aliases of %s return a long reserved list once, on both executors", async (_, query) => {
  const { dibs, post, getCompiledRequestCount } = await startTestServer();
  await dibs.updatePolicy({ addReserved: longReservedList });
  for (let attempt = 0; attempt < 2; attempt++) {
    const { text, errors } = await post(query, {}, apiKeyHeaders);
    expect(text.match(/"entry\d/g).length).toBe(longReservedList.length);
    expect(new Set(errors.map((error) => error.extensions.code))).toEqual(
      new Set(["BAD_USER_INPUT"]),
    );
  }
  expect(await getCompiledRequestCount()).toBe(1);
});

test("one request updates and reads the short reserved lists of 100 namespaces", async () => {
  const { post } = await startTestServer();
  const entries = createArray(1000, (n) => `entry${n}`);
  const updates = createArray(
    100,
    (n) => `a${n}: updatePolicy(namespace: "${n}", addReserved: $entries) { reserved }`,
  );
  const query = `mutation ($entries: [String!]) { ${updates.join(" ")} }`;
  const { data } = await post(query, { entries }, apiKeyHeaders);
  expect(Object.values(data)).toEqual(createArray(100, () => ({ reserved: entries })));
});

test.each(["addReserved", "removeReserved"])(
  "a variable that %s repeats counts its characters each time",
  async (argument) => {
    const { post } = await startTestServer();
    const query = `mutation ($entry: String!) { updatePolicy(${argument}: [${"$entry ".repeat(2000)}]) { minLength } }`;
    const { errors } = await post(query, { entry: "x".repeat(100_000) }, apiKeyHeaders);
    expect(errors[0].message).toMatch("at most 2097152 characters");
  },
);

test("each operation may rebuild the filter once with each field", async () => {
  const { send } = await startTestServer();
  const fields =
    "reconfigureFilter(automatic: true) { keys } reconcile { keys } reconcile { keys }";
  const query = `mutation A { ${fields} } mutation B { ${fields} }`;
  const { data } = await send({
    method: "POST",
    headers: { "content-type": "application/json", ...apiKeyHeaders },
    body: JSON.stringify({ query, operationName: "B" }),
  });
  expect(data).toEqual({ reconfigureFilter: { keys: 0 }, reconcile: { keys: 0 } });
});
