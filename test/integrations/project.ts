import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll } from "@jest/globals";
import { waitUntil } from "../harness/waitUntil.ts";
import { repositoryRoot, userEnv } from "../package/checkout.ts";

export const apiKey = "a-key-for-the-integration-tests";
export const packageNames = ["dibs-graphql", "dibs-client"];

const projectEnv = {
  ...Object.fromEntries(Object.entries(userEnv).filter(([name]) => !name.startsWith("APOLLO_"))),
  NEXT_TELEMETRY_DISABLED: "1",
  APOLLO_TELEMETRY_DISABLED: "true",
  DO_NOT_TRACK: "1",
};

/** Returns a stack that is disposed after the enclosing `describe`. */
export function createSuiteCleanup() {
  const stack = new AsyncDisposableStack();
  afterAll(() => stack.disposeAsync());
  return stack;
}

/** Creates an empty directory outside the checkout for the tests of the enclosing `describe`. */
export function createProject() {
  let directory;
  beforeAll(() => void (directory = mkdtempSync(join(tmpdir(), "dibs-integrations-"))));
  afterAll(() => rmSync(directory, { recursive: true, force: true }));

  /** Returns standard output, or throws with both streams. */
  async function runCommand(program, ...args) {
    const child = spawn(program, args, { cwd: directory, env: projectEnv });
    const [stdout, stderr, [status]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    if (status !== 0) throw new Error(`${program} exited with ${status}:\n${stdout}${stderr}`);
    return stdout;
  }

  /** Runs Node with `args` until the result is disposed. Its `url` is the first that it prints. */
  async function startServer(args, env = {}) {
    const child = spawn(process.execPath, args, { cwd: directory, env: { ...projectEnv, ...env } });
    const exited = once(child, "close");
    async function stopServer() {
      child.kill("SIGKILL");
      await exited;
    }
    let output = "";
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (data) => (output += data));
    try {
      const [url] = await waitUntil(() => {
        if (child.exitCode !== null) throw new Error(output);
        return output.match(/http:\/\/127\.0\.0\.1:\d+/);
      }, 120_000);
      return { url, getOutput: () => output, [Symbol.asyncDispose]: stopServer };
    } catch (error) {
      await stopServer();
      throw error;
    }
  }

  /** The installed `dibs serve`, on an empty SQLite database. */
  function startDibs(env = {}) {
    return startServer(["node_modules/.bin/dibs", "serve"], {
      DIBS_PORT: "0",
      DIBS_API_KEY: apiKey,
      DIBS_DATA_DIR: mkdtempSync(join(directory, "dibs-")),
      ...env,
    });
  }

  const resolvePath = (...segments) => join(directory, ...segments);

  const installPackages = (...specifiers) =>
    runCommand("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", ...specifiers);

  /** Writes the tarballs of both packages from the current build, and returns their paths. */
  async function packPackages() {
    const flags = ["--silent", "--ignore-scripts", "--pack-destination", directory];
    const server = await runCommand("npm", "pack", ...flags, repositoryRoot);
    const packClient = join(repositoryRoot, "scripts/packClient.ts");
    const client = await runCommand(process.execPath, packClient, ...flags);
    return { server: resolvePath(server.trim()), client: resolvePath(client.trim()) };
  }

  /** Throws unless `file` passes the type checker, which also writes it as JavaScript. */
  function compileTypeScript(file, ...flags) {
    const tsc = join(repositoryRoot, "node_modules/.bin/tsc");
    return runCommand(tsc, "--strict", "--module", "nodenext", ...flags, file);
  }

  const tools = { installPackages, packPackages, compileTypeScript };
  return { resolvePath, runCommand, startServer, startDibs, ...tools };
}

/** The number of requests that the server at `url` has executed as compiled code. */
export async function getCompiledRequestCount(url) {
  const response = await fetch(`${url}/metrics`, {
    headers: { authorization: `Bearer ${apiKey}` },
  });
  return Number(/^dibs_requests_total\{lane="compiled"\} (\d+)$/m.exec(await response.text())[1]);
}

export async function postJson(url, body, headers = {}) {
  const response = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  return JSON.parse(await response.text());
}
