import { expect, test } from "@jest/globals";
import { startTestServer, apiKeyHeaders } from "../http/serve.ts";

// Apollo Client require()s graphql, which jest rejects until the static imports have run.
const { ApolloClient, gql, HttpLink, InMemoryCache } = await import("@apollo/client");
const { relayStylePagination } = await import("@apollo/client/utilities");

const usersQuery = `query ($after: String) {
  users(first: 2, after: $after) {
    edges { cursor node { id username } }
    pageInfo { hasNextPage hasPreviousPage startCursor endCursor }
  }
}`;
const usernames = ["Ada", "Grace", "Linus", "Edsger", "Barbara"];

async function startServerWithUsers() {
  const server = await startTestServer();
  for (const username of usernames) await server.dibs.registerUser({ username });
  return server;
}

test("relayStylePagination merges every page in order", async () => {
  const { endpoint } = await startServerWithUsers();
  const client = new ApolloClient({
    link: new HttpLink({ uri: endpoint, headers: apiKeyHeaders }),
    cache: new InMemoryCache({
      typePolicies: { Query: { fields: { users: relayStylePagination() } } },
    }),
    devtools: { enabled: false },
  });
  const query = gql(usersQuery);
  let { users } = (await client.query({ query })).data;
  while (users.pageInfo.hasNextPage) {
    const variables = { after: users.pageInfo.endCursor };
    await client.query({ query, variables, fetchPolicy: "network-only" });
    ({ users } = client.readQuery({ query }));
  }
  expect(users.edges.map(({ node }) => node.username)).toEqual(usernames);
  expect(users.pageInfo).toMatchObject({ hasPreviousPage: false, startCursor: "1" });
});

test("the cursor of an edge continues after that edge", async () => {
  const { post } = await startServerWithUsers();
  const [firstEdge] = (await post(usersQuery, {}, apiKeyHeaders)).data.users.edges;
  const { edges } = (await post(usersQuery, { after: firstEdge.cursor }, apiKeyHeaders)).data.users;
  expect(edges.map(({ node }) => node.username)).toEqual(["Grace", "Linus"]);
});

test("an empty page has null cursors", async () => {
  const { post } = await startTestServer();
  expect((await post(usersQuery, {}, apiKeyHeaders)).data.users).toEqual({
    edges: [],
    pageInfo: { hasNextPage: false, hasPreviousPage: false, startCursor: null, endCursor: null },
  });
});
