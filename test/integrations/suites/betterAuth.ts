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

  test("the plugins of dibs-client extend Better Auth's types, and accept createDibs", async () => {
    // Better Auth's own declarations import the types of other runtimes.
    const flags = ["--noEmit", "--skipLibCheck", "--types", "node"];
    expect(await project.compileTypeScript("authTypes.mts", ...flags)).toBe("");
  });
}
