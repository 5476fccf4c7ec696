import { expect, test } from "@jest/globals";
import { apiKey, packageNames } from "../project.ts";

export function declareBetterAuthTests(project) {
  test.each(packageNames)(
    "a sign-up through %s registers its name on the installed server",
    async (name) => {
      await using dibs = await project.startDibs();
      const args = ["signUp.js", name, `${dibs.url}/graphql`, apiKey];
      const output = await project.runCommand(process.execPath, ...args);
      expect(JSON.parse(output)).toMatchObject({ username: "grace" });
    },
  );
}
