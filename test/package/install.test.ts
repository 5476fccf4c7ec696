import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, globSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, jest, test } from "@jest/globals";
import { registerCleanup, createTempDirectory } from "../harness/cleanup.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { commitCheckoutTo, repositoryRoot, runCommand, userEnv } from "./checkout.ts";

jest.setTimeout(600_000);

async function startService(cwd, program, ...args) {
  const child = spawn(program, args, { cwd, env: { ...userEnv, DIBS_PORT: "0" } });
  const exited = once(child, "exit");
  registerCleanup(() => (child.kill(), exited));
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  const [, url] = await waitUntil(() => {
    if (child.exitCode !== null) throw new Error(log);
    return log.match(/"url":"(.*?)".*"listening"/);
  }, 500_000);
  return { url, getLog: () => log, stop: () => (child.kill("SIGTERM"), exited) };
}

/** Asserts that the page and every asset that it references are served. */
async function expectPage(url, script) {
  const html = await (await fetch(url, { headers: { accept: "text/html" } })).text();
  const assets = html.match(/assets\/[^"]+/g);
  expect(assets).toContain(script);
  for (const asset of assets) {
    const response = await fetch(new URL(asset, url));
    expect({ asset, status: response.status }).toEqual({ asset, status: 200 });
    expect((await response.bytes()).length).toBeGreaterThan(0);
  }
}

async function installAndVerifyPackage(source) {
  const project = createTempDirectory();
  writeFileSync(join(project, "package.json"), "{}");
  await runCommand(project, "npm", "install", source, "@types/node@26");
  expect(globSync("**/node_modules/better-sqlite3", { cwd: project })).toHaveLength(1);
  expect(existsSync(join(project, "node_modules/prisma"))).toBe(false);

  const dibs = join(project, "node_modules/.bin/dibs");
  writeFileSync(join(project, "names.txt"), "Ada\n");
  await runCommand(project, dibs, "import", "names.txt");
  const { url } = await startService(project, dibs, "serve");
  await expectPage(`${url}/`, "assets/page.js");
  await expectPage(`${url}/graphql`, "assets/playground.js");

  copyFileSync(join(import.meta.dirname, "consumer.mts"), join(project, "consumer.mts"));
  const tsc = join(repositoryRoot, "node_modules/.bin/tsc");
  await runCommand(
    project,
    tsc,
    ..."--strict --module nodenext --types node consumer.mts".split(" "),
  );
  const { stdout } = await runCommand(project, process.execPath, "consumer.mjs", `${url}/graphql`);
  expect(JSON.parse(stdout)).toEqual({
    created: true,
    available: false,
    inFilter: true,
    status: "refused",
  });
}

describeIfAvailable(spawnSync("git", ["--version"]).status === 0, "git")(
  "outside this checkout",
  () => {
    let directory, repository, clone;
    beforeAll(async () => {
      directory = mkdtempSync(join(tmpdir(), "dibs-package-"));
      [repository, clone] = [join(directory, "repository"), join(directory, "clone")];
      await commitCheckoutTo(repository);
      await runCommand(directory, "git", "clone", repository, clone);
    });
    afterAll(() => rmSync(directory, { recursive: true, force: true }));

    test("npm start alone serves from a fresh clone, and forwards SIGTERM", async () => {
      const { url, getLog, stop } = await startService(clone, "npm", "start");
      expect((await fetch(`${url}/healthz`)).status).toBe(200);
      const [exitCode, signal] = await stop();
      expect({ exitCode, signal }).toEqual({ exitCode: 0, signal: null });
      expect(getLog()).toContain('"stopping"');
      expect(getLog()).not.toContain("npm warn install-scripts");
      expect((await runCommand(clone, "git", "status", "--porcelain")).stdout).toBe("");
    });

    const runCli = (...args) => runCommand(clone, "npm", "run", "-s", "dibs", "--", ...args);

    test("a command builds only what is stale, and writes build messages to stderr", async () => {
      writeFileSync(join(directory, "names.txt"), "Ada\n");
      await runCli("import", join(directory, "names.txt"));
      expect((await runCli("export")).stderr).not.toContain("Building");

      writeFileSync(join(clone, "src/added.ts"), "export {};\n");
      const { stdout, stderr } = await runCli("export");
      expect(stderr.match(/Building.*/g)).toEqual(["Building the service…"]);
      expect(JSON.parse(stdout)).toMatchObject({ username: "Ada" });
    });

    test("a build deletes stale output and recreates missing output", async () => {
      writeFileSync(join(clone, "src/added.ts"), "export {};\n");
      await runCli("--version");
      expect(existsSync(join(clone, "dist/added.js"))).toBe(true);
      rmSync(join(clone, "src/added.ts"));
      rmSync(join(clone, "dist/web/index.html"));
      await runCli("--version");
      expect(globSync("dist/{added.js,web/index.html}", { cwd: clone })).toEqual([
        "dist/web/index.html",
      ]);
    });

    test("the package works when installed from npm pack", async () => {
      const { stdout } = await runCommand(
        clone,
        "npm",
        "pack",
        "--silent",
        "--pack-destination",
        directory,
      );
      await installAndVerifyPackage(join(directory, stdout.trim()));
    });

    test("the package works when installed from a git URL", async () => {
      await installAndVerifyPackage(`git+file://${repository}`);
    });
  },
);
