import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { registerCleanup, createTempDirectory } from "./cleanup.ts";
import { waitUntil } from "./waitUntil.ts";

const mainPath = fileURLToPath(new URL("../../src/cli/main.ts", import.meta.url));

export const apiKey = "a-key-that-only-the-tests-use";

/** Starts the `dibs` command in an empty directory, with only the settings in `env`. */
export function spawnDibs(args, env = {}, { cwd = createTempDirectory(), wrapper = [] } = {}) {
  const [program, ...programArgs] = [...wrapper, process.execPath, mainPath, ...args];
  const child = spawn(program, programArgs, { cwd, env: { PATH: process.env.PATH, ...env } });
  const output = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
  const exited = once(child, "close").then(([status]) => ({ status, ...output }));
  const stop = (signal = "SIGTERM") => (child.kill(signal), exited);
  registerCleanup(() => stop("SIGKILL"));
  return { child, output, exited, stop };
}

/** Runs a command until it exits, and returns `{ status, stdout, stderr }`. */
export function runDibs(args, env = {}, { input = "", ...options } = {}) {
  const { child, exited } = spawnDibs(args, env, options);
  child.stdin.on("error", () => {}).end(input);
  return exited;
}

/** Starts `dibs serve` on a free port. */
export async function serveDibs(env = {}, { args = [], waitUntilReady = true, ...options } = {}) {
  const service = spawnDibs(
    ["serve", ...args],
    { DIBS_PORT: "0", DIBS_API_KEY: apiKey, ...env },
    options,
  );
  const logs = () =>
    service.output.stderr
      .split("\n")
      .slice(0, -1)
      .filter((line) => line.startsWith("{"))
      .map((line) => JSON.parse(line));
  const { url } = await waitUntil(() => {
    if (service.child.exitCode !== null) throw new Error(service.output.stderr);
    return logs().find((line) => line.msg === "listening");
  });
  if (waitUntilReady) await waitUntil(async () => (await fetch(`${url}/readyz`)).ok);

  /** Returns the response body. `key: null` sends an unauthenticated request. */
  async function graphql(query, variables = {}, { key = apiKey } = {}) {
    const response = await fetch(`${url}/graphql`, {
      method: "POST",
      headers: {
        "content-type": "application/json",
        ...(key && { authorization: `Bearer ${key}` }),
      },
      body: JSON.stringify({ query, variables }),
    });
    return JSON.parse(await response.text());
  }
  return { ...service, url, logs, graphql };
}

/** Returns the `usernames` that `service` reports as available. */
export async function getAvailableNames(service, usernames) {
  const available = [];
  for (let start = 0; start < usernames.length; start += 100) {
    const { data, errors } = await service.graphql(
      "query ($names: [String!]!) { usernamesAvailable(usernames: $names) { username available } }",
      { names: usernames.slice(start, start + 100) },
    );
    if (errors) throw new Error(errors[0].extensions.code);
    for (const result of data.usernamesAvailable)
      if (result.available) available.push(result.username);
  }
  return available;
}
