import { hash } from "node:crypto";
import { expect, test } from "@jest/globals";
import { Client, fetchExchange } from "@urql/core";
import { serverAudits } from "graphql-http";
import { startTestServer, apiKeyHeaders } from "./serve.ts";

// Imported after graphql has loaded: graphql-tag `require`s it, which jest rejects during linking.
const { ApolloClient, gql, HttpLink, InMemoryCache } = await import("@apollo/client");
const { PersistedQueryLink } = await import("@apollo/client/link/persisted-queries");

const check = `query Check($name: String!) { usernameAvailable(username: $name) { available } }`;
const register = `mutation Register($name: String!) { registerUser(username: $name) { created } }`;
const remove = `mutation Delete($name: String!) { deleteUser(username: $name) { user { username } } }`;

/** Each with its default settings, and the key on mutations only. */
const clients = {
  "Apollo Client"(uri) {
    const client = new ApolloClient({ link: new HttpLink({ uri }), cache: new InMemoryCache() });
    const context = { headers: apiKeyHeaders };
    return {
      query: async (text, variables) =>
        (await client.query({ query: gql(text), variables, fetchPolicy: "network-only" })).data,
      mutate: async (text, variables) =>
        (await client.mutate({ mutation: gql(text), variables, context })).data,
    };
  },
  urql(url) {
    const client = new Client({ url, exchanges: [fetchExchange] });
    const context = { fetchOptions: { headers: apiKeyHeaders } };
    return {
      query: async (text, variables) => (await client.query(text, variables)).data,
      mutate: async (text, variables) => (await client.mutation(text, variables, context)).data,
    };
  },
};

test.each(Object.keys(clients))(
  "%s checks, registers and deletes, on both executors",
  async (kind) => {
    const { endpoint, getCompiledRequestCount } = await startTestServer();
    const { query, mutate } = clients[kind](endpoint);
    for (const name of ["Ada", "Grace"]) {
      expect((await query(check, { name })).usernameAvailable.available).toBe(true);
      expect((await mutate(register, { name })).registerUser.created).toBe(true);
      expect((await query(check, { name })).usernameAvailable.available).toBe(false);
      expect((await mutate(remove, { name })).deleteUser.user.username).toBe(name);
      expect((await query(check, { name })).usernameAvailable.available).toBe(true);
    }
    expect(await getCompiledRequestCount()).toBe(7);
  },
);

test.each(["application/graphql-response+json", "application/json"])(
  "a persisted query gets status 400 in %s, and Apollo Client then sends the document",
  async (accept) => {
    const { endpoint } = await startTestServer();
    for (const useGETForHashedQueries of [false, true]) {
      const statuses = [];
      const httpLink = new HttpLink({
        uri: endpoint,
        headers: { accept, "apollo-require-preflight": "true" },
        async fetch(url, init) {
          const response = await fetch(url, init);
          statuses.push(response.status);
          return response;
        },
      });
      const sha256 = (text) => hash("sha256", text);
      const link = new PersistedQueryLink({ sha256, useGETForHashedQueries }).concat(httpLink);
      const client = new ApolloClient({ link, cache: new InMemoryCache() });
      const { data } = await client.query({ query: gql(check), variables: { name: "Ada" } });
      expect(data.usernameAvailable.available).toBe(true);
      expect(statuses).toEqual([400, 200]);
    }
  },
);

test("every MUST of the GraphQL over HTTP audit passes on each executor", async () => {
  const { endpoint, getCompiledRequestCount } = await startTestServer();
  let sentCount = 0;
  /** Some audits introspect, which never compiles. They only need some field with that variable. */
  function createRewritingFetch(rewrite) {
    return (url, init) => {
      const body = JSON.parse(init.body);
      return fetch(url, { ...init, body: JSON.stringify({ ...body, query: rewrite(body.query) }) });
    };
  }
  const fetchUncached = createRewritingFetch((query) => `${query} # ${sentCount++}`);
  const fetchCompilable = createRewritingFetch((query) =>
    query.replace(
      /__type\(name: (.+)\) \{ name \}/,
      "usernameAvailable(username: $1) { available }",
    ),
  );
  async function runAudit(fetchFn) {
    const requiredAudits = serverAudits({ url: endpoint, fetchFn }).filter(({ name }) =>
      name.startsWith("MUST"),
    );
    const results = await Promise.all(requiredAudits.map(({ fn }) => fn()));
    expect(results.filter(({ status }) => status !== "ok")).toEqual([]);
    return results.length;
  }

  const auditCount = await runAudit(fetchUncached);
  expect(auditCount).toBeGreaterThan(10);
  expect(await getCompiledRequestCount()).toBe(0);
  await runAudit(fetch);
  await runAudit(fetchCompilable);
  const countBefore = await getCompiledRequestCount();
  await runAudit(fetchCompilable);
  expect((await getCompiledRequestCount()) - countBefore).toBe(auditCount);
});
