// Tests the systemd unit and the Kubernetes manifest of docs/production.md, without their supervisors.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "@jest/globals";
import { Deployment } from "kubernetes-models/apps/v1/Deployment";
import { Service } from "kubernetes-models/v1/Service";
import { parseAllDocuments } from "yaml";
import { createTempDirectory, registerCleanup } from "../harness/cleanup.ts";
import { createPostgresDatabase, describePostgres } from "../harness/databases.ts";
import { findFreePort } from "../harness/postgresServer.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { apiKey } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";

const page = readFileSync("docs/production.md", "utf8");
const unit = /```ini\n(.+?)```/s.exec(page)[1];
const [deployment, service] = parseAllDocuments(/```yaml\n(.+?)```/s.exec(page)[1]).map(
  (document) => document.toJS(),
);
const [container] = deployment.spec.template.spec.containers;

const getDirective = (name) => new RegExp(`^${name}=(.*)$`, "m").exec(unit)[1];

/** Runs `command` on a free port, with only `env` and a PATH that has this Node. */
async function startCommand([program, ...args], env) {
  const port = await findFreePort();
  const child = spawn(program, args, {
    cwd: createTempDirectory(),
    env: { PATH: dirname(process.execPath), ...env, DIBS_PORT: String(port) },
    stdio: "ignore",
  });
  const exitStatus = once(child, "exit").then(([status]) => status);
  const stop = (signal = "SIGTERM") => (child.kill(signal), exitStatus);
  registerCleanup(() => stop("SIGKILL"));
  const fetchPath = (path, init?) => fetch(`http://127.0.0.1:${port}${path}`, init);

  async function waitUntilOk(path) {
    await waitUntil(async () => (await fetchPath(path).catch(() => {}))?.ok);
  }

  async function registerUser(key) {
    const response = await fetchPath("/graphql", {
      method: "POST",
      headers: { "content-type": "application/json", authorization: `Bearer ${key}` },
      body: JSON.stringify({ query: 'mutation { registerUser(username: "ada") { created } }' }),
    });
    return (await response.json()).data.registerUser;
  }
  return { exitStatus, stop, waitUntilOk, registerUser };
}

const hasSystemdAnalyze = spawnSync("systemd-analyze", ["--version"]).status === 0;

describeIfAvailable(hasSystemdAnalyze, "systemd-analyze")("systemd-analyze verify", () => {
  function verifyUnit(text) {
    const path = join(createTempDirectory(), "dibs.service");
    writeFileSync(path, text);
    const { status, stderr } = spawnSync("systemd-analyze", ["verify", path], { encoding: "utf8" });
    return { status, warnings: stderr.split("\n").filter((line) => line.includes("dibs.service")) };
  }

  test("accepts the unit with no warning", () => {
    expect(verifyUnit(unit)).toEqual({ status: 0, warnings: [] });
  });

  test("reports a misspelled directive", () => {
    expect(verifyUnit(unit.replace("RestartSec", "RestartSecs")).warnings).toHaveLength(1);
  });
});

describe("the systemd unit's ExecStart", () => {
  async function startUnit(extraEnv = {}) {
    // systemd expands %S to the parent of StateDirectory.
    const stateRoot = createTempDirectory();
    const [name, value] = getDirective("Environment").replace("%S", stateRoot).split("=");
    const command = getDirective("ExecStart")
      .split(" ")
      .map((word) => word.replace("/opt/dibs", process.cwd()));
    const server = await startCommand(command, { [name]: value, ...extraEnv });
    return { ...server, stateDirectory: join(stateRoot, getDirective("StateDirectory")) };
  }

  test("serves with the key that it generates in StateDirectory", async () => {
    const { waitUntilOk, registerUser, stateDirectory } = await startUnit();
    await waitUntilOk("/readyz");
    const key = readFileSync(join(stateDirectory, "api-key"), "utf8").trim();
    expect(await registerUser(key)).toEqual({ created: true });
  });

  test("saves its snapshot and exits 0 on SIGTERM", async () => {
    const { waitUntilOk, stop, stateDirectory } = await startUnit();
    await waitUntilOk("/readyz");
    expect(await stop()).toBe(0);
    expect(existsSync(join(stateDirectory, "filter.snapshot"))).toBe(true);
  });

  test("exits with RestartPreventExitStatus on an invalid setting", async () => {
    const { exitStatus } = await startUnit({ DIBS_ALPHABET: "invalid" });
    expect(await exitStatus).toBe(Number(getDirective("RestartPreventExitStatus")));
  });
});

describe("the Kubernetes manifest", () => {
  const env = Object.fromEntries(container.env.map(({ name, value }) => [name, value]));

  test("satisfies the API schemas", () => {
    expect(() => new Deployment(deployment).validate()).not.toThrow();
    expect(() => new Service(service).validate()).not.toThrow();
  });

  test("fails validation with a value of the wrong type", () => {
    const spec = { ...deployment.spec, replicas: "two" };
    expect(() => new Deployment({ ...deployment, spec }).validate()).toThrow(/replicas/);
  });

  test("routes the Service and each probe to DIBS_PORT", () => {
    const [{ name, containerPort }] = container.ports;
    expect(String(containerPort)).toBe(env.DIBS_PORT);
    expect(service.spec.selector).toEqual(deployment.spec.template.metadata.labels);
    expect(service.spec.ports[0].targetPort).toBe(name);
    for (const probe of ["startupProbe", "livenessProbe", "readinessProbe"]) {
      expect(container[probe].httpGet.port).toBe(name);
    }
  });

  test("mounts a volume at DIBS_DATA_DIR", () => {
    expect(container.volumeMounts.map(({ mountPath }) => mountPath)).toContain(env.DIBS_DATA_DIR);
  });

  describePostgres("with its environment and the image's entry point", () => {
    async function startPod(databaseUrl) {
      const entryPoint = /^ENTRYPOINT (.*)$/m.exec(readFileSync("Dockerfile", "utf8"))[1];
      const command = JSON.parse(entryPoint).map((word) => word.replace("/app", process.cwd()));
      const secret = { DIBS_DATABASE_URL: databaseUrl, DIBS_API_KEY: apiKey };
      const podEnv = { ...secret, ...env, DIBS_DATA_DIR: createTempDirectory() };
      const pod = await startCommand([...command, ...container.args], podEnv);
      for (const probe of ["startupProbe", "livenessProbe", "readinessProbe"]) {
        await pod.waitUntilOk(container[probe].httpGet.path);
      }
      return pod;
    }

    test("two replicas pass every probe and share one database", async () => {
      const { url } = await createPostgresDatabase();
      const [first, second] = await Promise.all([startPod(url), startPod(url)]);
      expect(await first.registerUser(apiKey)).toEqual({ created: true });
      expect(await second.registerUser(apiKey)).toEqual({ created: false });
    });
  });
});
