import { expect, test } from "@jest/globals";
import { apiKey } from "../project.ts";

export function declareBetterAuthTests(project) {
  test("a sign-up registers its name on the installed server", async () => {
    await using dibs = await project.startDibs();
    const args = ["signUp.js", `${dibs.url}/graphql`, apiKey];
    const output = await project.runCommand(process.execPath, ...args);
    expect(JSON.parse(output)).toMatchObject({ username: "grace" });
  });
}
