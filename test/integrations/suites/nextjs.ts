import { cpSync, globSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { createTempDirectory } from "../../harness/cleanup.ts";
import { describeEachDatabase } from "../../harness/databases.ts";
import { findFreePort } from "../../harness/postgresServer.ts";
import { waitUntil } from "../../harness/waitUntil.ts";
import { postJson } from "../project.ts";

export function declareNextjsTests(project) {
  let deploymentDirectory;

  beforeAll(async () => {
    mkdirSync(project.resolvePath("data"));
    for (const name of ["dibs.db", "filter.snapshot"]) {
      writeFileSync(project.resolvePath("data", name), "development data");
    }
    await project.runCommand(process.execPath, "node_modules/.bin/next", "build");
    // Outside the project, so that no import can fall back to its node_modules.
    deploymentDirectory = mkdtempSync(join(tmpdir(), "dibs-standalone-"));
    const options = { recursive: true, verbatimSymlinks: true };
    cpSync(project.resolvePath(".next/standalone"), deploymentDirectory, options);
  });
  afterAll(() => deploymentDirectory && rmSync(deploymentDirectory, { recursive: true }));

  async function startStandaloneServer(directory, env) {
    const address = { HOSTNAME: "127.0.0.1", PORT: String(await findFreePort()) };
    return project.startServer([join(directory, "server.js")], { ...address, ...env });
  }

  describeEachDatabase("a standalone route handler", (createDatabase) => {
    test("registers a name and then reports it as taken", async () => {
      await using server = await startStandaloneServer(deploymentDirectory, {
        DIBS_DATA_DIR: createTempDirectory(),
        DIBS_DATABASE_URL: (await createDatabase()).url,
      });
      const url = `${server.url}/api/username`;
      const checkName = async (username) => (await fetch(`${url}?username=${username}`)).json();
      expect(await postJson(url, { username: "Ada" })).toMatchObject({ created: true });
      expect(await checkName("ADA")).toMatchObject({ refusal: { code: "TAKEN" } });
      await waitUntil(async () => (await checkName("grace")).answeredBy === "FILTER");
    });
  });

  test("the build copies no development database into its output", () => {
    expect(globSync("**/{dibs.db,filter.snapshot}", { cwd: deploymentDirectory })).toEqual([]);
  });

  test("a SQLite file inside .next, which the next build deletes, is refused", async () => {
    await using server = await startStandaloneServer(project.resolvePath(".next/standalone"));
    expect((await fetch(`${server.url}/api/username?username=ada`)).status).toBe(500);
    await waitUntil(() => server.getOutput().includes("next build deletes"));
  });
}
