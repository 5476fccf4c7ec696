import { expect, test } from "@jest/globals";
import { apiKey, getCompiledRequestCount } from "../project.ts";

export function declareClientTests(project) {
  const runClient = async (script, { url }) =>
    JSON.parse(await project.runCommand(process.execPath, script, `${url}/graphql`, apiKey));

  test("graphql-request checks, registers and deletes, on both executors", async () => {
    await using dibs = await project.startDibs();
    expect(await runClient("graphqlRequest.js", dibs)).toEqual(
      ["Ada", "Grace"].flatMap((username) => [
        { available: true },
        { created: true },
        { available: false },
        { user: { username } },
        { available: true },
      ]),
    );
    expect(await getCompiledRequestCount(dibs.url)).toBe(7);
  });

  test("urql sends the document after its persisted query gets status 400", async () => {
    await using dibs = await project.startDibs();
    expect(await runClient("urqlPersisted.js", dibs)).toEqual({
      data: { usernameAvailable: { available: true } },
      statuses: [400, 200],
    });
  });
}
