import { beforeAll, expect, test } from "@jest/globals";
import { apiKey, createSuiteCleanup, postJson } from "../project.ts";

const rateLimit = 5;

export function declareFederationTests(project) {
  const cleanup = createSuiteCleanup();
  let anonymousGateway, authenticatedGateway;

  beforeAll(async () => {
    const dibs = cleanup.use(
      await project.startDibs({ DIBS_TRUST_PROXY: "loopback", DIBS_RATE_LIMIT: String(rateLimit) }),
    );
    const DIBS_URL = `${dibs.url}/graphql`;
    const query = 'mutation { registerUser(username: "Ada") { created } }';
    await postJson(DIBS_URL, { query }, { authorization: `Bearer ${apiKey}` });
    const startGateway = async (env) => cleanup.use(await project.startServer(["gateway.js"], env));
    anonymousGateway = await startGateway({ DIBS_URL });
    authenticatedGateway = await startGateway({ DIBS_URL, DIBS_API_KEY: apiKey });
  });

  test("one query runs a check and reads another subgraph's User", async () => {
    const query = `{
      user { id email }
      usernameAvailable(username: "ADA") { available refusal { code } suggestions(first: 1) }
    }`;
    expect(await postJson(anonymousGateway.url, { query })).toEqual({
      data: {
        user: { id: 7, email: "ada@example.com" },
        usernameAvailable: {
          available: false,
          refusal: { code: "TAKEN" },
          suggestions: [expect.any(String)],
        },
      },
    });
  });

  test("a gateway that sends the API key exposes only the public fields", async () => {
    const query = "{ __schema { queryType { fields { name } } mutationType { name } } }";
    const { data } = await postJson(authenticatedGateway.url, { query });
    const { queryType, mutationType } = data["__schema"];
    expect(mutationType).toBeNull();
    expect(queryType.fields.map(({ name }) => name).toSorted()).toEqual([
      "pageInfo",
      "user",
      "usernameAvailable",
      "usernamesAvailable",
    ]);
  });

  test("a gateway that sends the API key does not execute a mutation", async () => {
    const { url } = authenticatedGateway;
    const { errors } = await postJson(url, {
      query: 'mutation { deleteUser(username: "Ada") { user { id } } }',
    });
    expect(errors).toHaveLength(1);
    const query = '{ usernameAvailable(username: "Ada") { available } }';
    expect((await postJson(url, { query })).data.usernameAvailable.available).toBe(false);
  });

  test("each forwarded client address has its own rate limit", async () => {
    const checkNames = (address, nameCount) =>
      postJson(
        anonymousGateway.url,
        {
          query:
            "query ($names: [String!]!) { usernamesAvailable(usernames: $names) { available } }",
          variables: { names: Array(nameCount).fill("grace") },
        },
        { "x-forwarded-for": address },
      );
    expect((await checkNames("203.0.113.1", rateLimit)).errors).toBeUndefined();
    expect((await checkNames("203.0.113.1", 1)).errors[0].message).toContain("429");
    expect((await checkNames("203.0.113.2", rateLimit)).errors).toBeUndefined();
  });
}
