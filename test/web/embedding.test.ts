// Runs the examples of docs/embedding.md as a project that has installed the package would.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "@jest/globals";
import { createChecker } from "../../src/client/index.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { createProject, examples, root } from "./exampleProject.ts";

const runProgram = promisify(execFile);

const applicationSource = `
  import type { IncomingMessage } from "node:http";
  export function enforceRateLimit(request: IncomingMessage): void {
    if (request.headers["x-account"] === "rate-limited") throw new Error("Slow down.");
  }
  export function requireAccountId(request: IncomingMessage): string {
    if (!request.headers["x-account"]) throw new Error("Sign in first.");
    return String(request.headers["x-account"]);
  }`;

test("the page has no example but those run here and in forms.test.ts", () => {
  expect(Object.keys(examples).join(" ")).toBe(
    "signUp.html SignUp.tsx names.ts server.ts filter.ts",
  );
});

test("the examples pass the type checker", async () => {
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: "nodenext",
    target: "esnext",
    jsx: "react-jsx",
    types: ["node"],
    skipLibCheck: true,
    allowImportingTsExtensions: true,
  };
  const tsconfig = JSON.stringify({ compilerOptions });
  const cwd = createProject({
    ...examples,
    "yourApp.ts": applicationSource,
    "tsconfig.json": tsconfig,
  });
  const result = await runProgram(join(root, "node_modules/.bin/tsc"), { cwd }).catch(
    (error) => error,
  );
  expect(result.stdout).toBe("");
});

test.each(["names.ts", "filter.ts"])(
  "%s prints the output in its comments, and exits",
  async (name) => {
    const expectedLines = examples[name]
      .matchAll(/^console\.log.*; \/\/ (.*\n)/gm)
      .map(([, line]) => line);
    const { stdout } = await runProgram(process.execPath, [name], {
      cwd: createProject(examples),
      timeout: 30_000,
    });
    expect(stdout).toBe(expectedLines.toArray().join(""));
  },
);

async function startExampleServer() {
  const cwd = createProject({
    "server.ts": examples["server.ts"].replace("port: 4001", "port: 0"),
    "yourApp.ts": applicationSource,
  });
  const host = spawn(process.execPath, ["server.ts"], {
    cwd,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(host, "exit");
  registerCleanup(() => (host.kill("SIGKILL"), exited));
  const url = String(await once(host.stdout, "data")).trim();

  async function sendAs(account, query) {
    const headers = { "content-type": "application/json", "x-account": account };
    const response = await fetch(url, { method: "POST", headers, body: JSON.stringify({ query }) });
    const { data, errors } = await response.json();
    return errors ? errors[0].message : Object.values(data)[0];
  }
  const checkStatus = (username) =>
    new Promise((resolve) => {
      const onChange = (state) => state.status !== "checking" && resolve(state.status);
      createChecker({ url, delayMs: 0, onChange }).check(username);
    });

  return { sendAs, checkStatus };
}

const claimMutation = `mutation { claimUsername(username: "ada") { code } }`;

test.each([
  ["an anonymous caller", "", /^Sign in first\.$/],
  ["a rate-limited caller", "rate-limited", /Slow down\./],
])("server.ts rejects a write from %s", async (_, account, expectedMessage) => {
  const { sendAs, checkStatus } = await startExampleServer();
  expect(await sendAs(account, claimMutation)).toMatch(expectedMessage);
  expect(await checkStatus("ada")).toBe("available");
});

test("server.ts registers a name for one account only", async () => {
  const { sendAs } = await startExampleServer();
  expect(await sendAs("one", claimMutation)).toBeNull();
  expect(await sendAs("two", claimMutation)).toEqual({ code: "TAKEN" });
});

test("server.ts renames the caller's user", async () => {
  const { sendAs, checkStatus } = await startExampleServer();
  await sendAs("one", claimMutation);
  expect(await sendAs("one", `mutation { changeUsername(username: "grace") { code } }`)).toBeNull();
  expect(await sendAs("one", "{ myUsername }")).toBe("grace");
  expect(await checkStatus("ada")).toBe("available");
  expect(await checkStatus("grace")).toBe("refused");
});

test("server.ts deletes the caller's user", async () => {
  const { sendAs, checkStatus } = await startExampleServer();
  await sendAs("one", claimMutation);
  expect(await sendAs("one", "mutation { giveUpUsername { code } }")).toBeNull();
  expect(await checkStatus("ada")).toBe("available");
});
