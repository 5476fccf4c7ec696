import { expect, test } from "@jest/globals";
import { buildSchema } from "graphql";
import { startTestServer, apiKeyHeaders } from "../http/serve.ts";

async function fetchSubgraphSchema(headers) {
  const { post } = await startTestServer();
  const { sdl } = (await post("{ _service { sdl } }", {}, headers)).data._service;
  return buildSchema(sdl, { assumeValidSDL: true });
}

// A gateway may send the API key, so anything added here must be safe for anonymous clients.
test.each([
  ["without", {}],
  ["with", apiKeyHeaders],
])("the subgraph has only the public fields and arguments, %s the key", async (_, headers) => {
  const schema = await fetchSubgraphSchema(headers);
  const signatures = Object.values(schema.getQueryType().getFields()).map(
    ({ name, args }) => `${name}(${args.map((argument) => argument.name).join(", ")})`,
  );
  expect(signatures).toEqual([
    "usernameAvailable(username, holdToken)",
    "usernamesAvailable(usernames)",
  ]);
  expect(schema.getType("Mutation")).toBeUndefined();
  expect(schema.getType("User")).toBeUndefined();
});
