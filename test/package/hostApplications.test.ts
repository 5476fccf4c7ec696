// Installs the packed packages in applications that already have their own dependencies.
import { copyFileSync, globSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, jest, test } from "@jest/globals";
import { apiKey, createProject, getCompiledRequestCount } from "../integrations/project.ts";
import { postJson } from "../integrations/project.ts";
import { examples } from "../web/exampleProject.ts";

jest.setTimeout(600_000);

const packingProject = createProject();
let tarballs;
beforeAll(async () => void (tarballs = await packingProject.packPackages()));

/** Installs `dependencies` first, as npm then keeps them at the top level, and then `packages`. */
function createApplication(dependencies, packages) {
  const project = createProject();
  beforeAll(async () => {
    writeFileSync(project.resolvePath("package.json"), '{ "type": "module" }');
    await project.installPackages(...dependencies);
    await project.installPackages(...packages.map((name) => tarballs[name]));
  });
  return project;
}

function copyTestFile(project, path) {
  copyFileSync(join(import.meta.dirname, path), project.resolvePath(path.split("/").at(-1)));
}

const checkQuery = `{ usernameAvailable(username: "ADA") { refusal { code } suggestions(first: 1) } }`;
const takenResult = {
  data: { usernameAvailable: { refusal: { code: "TAKEN" }, suggestions: [expect.any(String)] } },
};

function declareServeTest(project) {
  test("dibs serve executes requests on both executors", async () => {
    await using dibs = await project.startDibs();
    const url = `${dibs.url}/graphql`;
    const query = 'mutation { registerUser(username: "Ada") { created } }';
    await postJson(url, { query }, { authorization: `Bearer ${apiKey}` });
    for (let attempt = 0; attempt < 3; attempt++) {
      expect(await postJson(url, { query: checkQuery })).toEqual(takenResult);
    }
    expect(await getCompiledRequestCount(dibs.url)).toBe(2);
  });
}

describe("beside graphql 16", () => {
  declareServeTest(createApplication(["graphql@16"], ["server"]));
});

describe("beside graphql 16 and Apollo Server 5", () => {
  const project = createApplication(["graphql@16", "@apollo/server@5"], ["server"]);
  declareServeTest(project);

  test("the documented Apollo server serves typeDefs and resolvers", async () => {
    const source = examples["server.ts"].replace("port: 4001", "port: 0");
    writeFileSync(project.resolvePath("server.ts"), source);
    writeFileSync(
      project.resolvePath("yourApp.ts"),
      'export const enforceRateLimit = () => {}, requireAccountId = () => "1";',
    );
    await using server = await project.startServer(["server.ts"]);
    const sendQuery = (query) => postJson(server.url, { query });
    await sendQuery('mutation { claimUsername(username: "Ada") { code } }');
    expect(await sendQuery(checkQuery)).toEqual(takenResult);
    const { errors } = await sendQuery(checkQuery.replace('"ADA"', '"ADA", namespace: "tenant"'));
    expect(errors[0].extensions.code).toBe("UNAUTHENTICATED");
  });
});

describe("beside React 18 and Better Auth 1.6", () => {
  const dependencies = ["react@18", "react-dom@18", "better-auth@1.6"];
  const project = createApplication(dependencies, ["server", "client"]);
  declareServeTest(project);

  test("the hook renders", async () => {
    copyTestFile(project, "../integrations/application/renderHook.js");
    const output = await project.runCommand(process.execPath, "renderHook.js", "dibs-client");
    expect(output).toBe("<p>idle</p>\n");
  });
});

describe("dibs-client with no server package", () => {
  const serverProject = createApplication([], ["server"]);
  const project = createApplication([], ["client"]);

  test("installs one dependency, and less than 1 MB", () => {
    const cwd = project.resolvePath("node_modules");
    expect(globSync("*", { cwd }).toSorted()).toEqual(["dataloader", "dibs-client"]);
    const sizes = globSync("**", { cwd }).map((path) => statSync(join(cwd, path)).size);
    expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(1_000_000);
  });

  test("its React module is a client component", () => {
    const path = project.resolvePath("node_modules/dibs-client/dist/react/index.js");
    expect(readFileSync(path, "utf8")).toMatch(/^"use client";/);
  });

  test("a program passes the type checker and calls a server", async () => {
    await project.installPackages("@types/node@26");
    copyTestFile(project, "clientConsumer.mts");
    await project.compileTypeScript("clientConsumer.mts", "--types", "node");
    await using dibs = await serverProject.startDibs();
    const args = ["clientConsumer.mjs", `${dibs.url}/graphql`, apiKey];
    expect(JSON.parse(await project.runCommand(process.execPath, ...args))).toEqual({
      username: "Grace",
      errorCode: "BAD_USER_INPUT",
      status: "refused",
    });
  });

  test("every module and declaration imports only what the manifest declares", () => {
    const cwd = project.resolvePath("node_modules/dibs-client");
    const importedPackages = globSync("dist/**/*.{js,ts}", { cwd }).flatMap((path) =>
      Array.from(
        readFileSync(join(cwd, path), "utf8").matchAll(
          /\b(?:from |import[ (])"(?!\.|node:)((?:@[^/]+\/)?[^/"]+)/g,
        ),
        ([, name]) => name,
      ),
    );
    const manifest = JSON.parse(readFileSync(join(cwd, "package.json"), "utf8"));
    expect(new Set(importedPackages)).toEqual(
      new Set(Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies })),
    );
  });
});
