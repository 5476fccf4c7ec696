import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { beforeAll, expect, test } from "@jest/globals";
import { repositoryRoot } from "../../package/checkout.ts";
import { apiKey, packageNames } from "../project.ts";

export function declareExportTests(project) {
  let output;
  beforeAll(async () => {
    await project.compileTypeScript("remote.mts", "--types", "node");
    await using dibs = await project.startDibs();
    const args = ["remote.mjs", `${dibs.url}/graphql`, apiKey];
    output = JSON.parse(await project.runCommand(process.execPath, ...args));
  });

  test("connectDibs type-checks and calls the installed server", () => {
    expect(output).toMatchObject({ username: "Grace", available: false });
  });

  test("connectDibs loads no database driver", () => {
    expect(output.loadedPackages).toEqual(["dibs-graphql", "dataloader"]);
  });

  test.each(packageNames)("the hook of %s renders with the application's React", async (name) => {
    expect(await project.runCommand(process.execPath, "renderHook.js", name)).toBe("<p>idle</p>\n");
  });

  test("dibs-graphql/schema.graphql resolves to the schema", () => {
    const { resolve } = createRequire(project.resolvePath("package.json"));
    expect(readFileSync(resolve("dibs-graphql/schema.graphql"), "utf8")).toBe(
      readFileSync(join(repositoryRoot, "src/graphql/schema.graphql"), "utf8"),
    );
  });
}
