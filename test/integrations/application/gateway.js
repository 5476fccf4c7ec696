// Apollo Gateway in front of Dibs and of a subgraph that has its own User type.
import { ApolloGateway, IntrospectAndCompose, RemoteGraphQLDataSource } from "@apollo/gateway";
import { ApolloServer } from "@apollo/server";
import { startStandaloneServer } from "@apollo/server/standalone";
import { buildSubgraphSchema } from "@apollo/subgraph";
import { parse } from "graphql";

const { DIBS_URL, DIBS_API_KEY } = process.env;
const listen = { host: "127.0.0.1", port: 0 };

const typeDefs = parse(`
  extend schema @link(url: "https://specs.apollo.dev/federation/v2.0", import: ["@key"])
  type User @key(fields: "id") { id: Int!, username: String, email: String! }
  type PageInfo { page: Int! }
  type Query { user: User!, pageInfo: PageInfo }
`);
const resolvers = { Query: { user: () => ({ id: 7, email: "ada@example.com" }) } };
const schema = buildSubgraphSchema([{ typeDefs, resolvers }]);
const accounts = await startStandaloneServer(new ApolloServer({ schema }), { listen });

const gateway = new ApolloGateway({
  supergraphSdl: new IntrospectAndCompose({
    subgraphs: [
      { name: "accounts", url: accounts.url },
      { name: "dibs", url: DIBS_URL },
    ],
  }),
  buildService: ({ url }) =>
    new RemoteGraphQLDataSource({
      url,
      willSendRequest({ request, context }) {
        const { headers } = request.http;
        if (context.forwardedFor) headers.set("x-forwarded-for", context.forwardedFor);
        if (DIBS_API_KEY) headers.set("authorization", `Bearer ${DIBS_API_KEY}`);
      },
    }),
});
const { url } = await startStandaloneServer(new ApolloServer({ gateway }), {
  listen,
  context: async ({ req }) => ({
    forwardedFor: [req.headers["x-forwarded-for"], req.socket.remoteAddress]
      .filter(Boolean)
      .join(", "),
  }),
});
console.log(`Listening on ${url}`);
