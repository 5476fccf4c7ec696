import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { createTempDirectory } from "../harness/cleanup.ts";
import { describePostgres, createPostgresDatabase } from "../harness/databases.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { apiKey, runDibs, serveDibs, spawnDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";

const countsQuery = "{ checkCounts { total } }";

function expectOneLineError({ status, stderr }, message) {
  expect(stderr).toMatch(/^dibs: .*\n$/);
  expect(stderr).toMatch(message);
  expect(status).toBe(1);
}

test("concurrently started processes share one private key, and never print it", async () => {
  const dataDir = join(createTempDirectory(), "data");
  const env = { DIBS_DATA_DIR: dataDir, DIBS_API_KEY: "" };
  const services = await Promise.all([serveDibs(env), serveDibs(env), serveDibs(env)]);
  const key = readFileSync(join(dataDir, "api-key"), "utf8").trim();
  expect(key).toMatch(/^[\w-]{43}$/);
  expect(statSync(join(dataDir, "api-key")).mode & 0o777).toBe(0o600);
  expect(readdirSync(dataDir).filter((name) => name.startsWith("api-key"))).toEqual(["api-key"]);
  for (const service of services) {
    expect((await service.graphql(countsQuery, {}, { key })).errors).toBeUndefined();
    const refused = await service.graphql(countsQuery, {}, { key: null });
    expect(refused.errors[0].message).toContain("api-key");
    const { stdout, stderr } = await service.stop();
    expect(stdout).toBe("");
    expect(stderr).not.toContain(key);
  }
});

test.each(["SIGTERM", "SIGINT"])(
  "%s stops the server cleanly, even if sent twice",
  async (signal) => {
    const dataDir = createTempDirectory();
    const service = await serveDibs({ DIBS_DATA_DIR: dataDir });
    service.child.kill(signal);
    const { status, stderr } = await service.stop(signal);
    expect(status).toBe(0);
    expect(service.logs()).toHaveLength(stderr.trim().split("\n").length);
    expect(service.logs()).toContainEqual(expect.objectContaining({ msg: "stopping", signal }));
    expect(readdirSync(dataDir).sort()).toEqual(["dibs.db", "filter.snapshot"]);
  },
);

test("a port in use exits 1 with a one-line error", async () => {
  const { port } = new URL((await serveDibs()).url);
  expectOneLineError(
    await runDibs(["serve", "--port", port]),
    /Port \d+ on 127.0.0.1 is already in use/,
  );
});

test.each([
  [
    "dibs.db",
    "this is not a database, but it is long enough",
    /Cannot open the database .*dibs.db/,
  ],
  ["api-key", "\n", /api-key contains no valid key/],
])("a corrupt %s exits 1 with a one-line error", async (name, content, message) => {
  const dataDir = createTempDirectory();
  writeFileSync(join(dataDir, name), content);
  expectOneLineError(await runDibs(["serve", "--port", "0", "--data-dir", dataDir]), message);
});

test("the demo has a filter at capacity, ignores the configured database and leaves no files", async () => {
  const [cwd, tempDirectory] = [createTempDirectory(), createTempDirectory()];
  const env = { TMPDIR: tempDirectory, DIBS_DATABASE_URL: "file:real.db", DIBS_FILTER: "off" };
  const demo = await serveDibs(env, { cwd, args: ["--demo"] });
  const { data } = await demo.graphql(`{
    filter { keys capacity expectedFalsePositiveRate }
    usernameAvailable(username: "alice") { available }
  }`);
  expect(data.usernameAvailable.available).toBe(false);
  expect(data.filter.keys).toBe(100_000);
  expect(data.filter.keys / data.filter.capacity).toBeCloseTo(1, 2);
  expect(data.filter.expectedFalsePositiveRate).toBeGreaterThan(0.009);
  expect((await demo.stop()).status).toBe(0);
  expect(readdirSync(cwd)).toEqual([]);
  expect(readdirSync(tempDirectory)).toEqual([]);
});

test("the demo uses the key in data/api-key, as the README's commands expect", async () => {
  const cwd = createTempDirectory();
  const demo = await serveDibs({ DIBS_API_KEY: undefined }, { cwd, args: ["--demo"] });
  const authorization = `Bearer ${readFileSync(join(cwd, "data/api-key"), "utf8").trim()}`;
  expect((await fetch(`${demo.url}/metrics`, { headers: { authorization } })).status).toBe(200);
  expect(readdirSync(join(cwd, "data"))).toEqual(["api-key"]);
});

const hasScript = spawnSync("script", ["--version"]).status === 0;

describeIfAvailable(hasScript, "util-linux's script")("on a terminal", () => {
  test("serve prints links that contain the key, and Ctrl-C stops it", async () => {
    const wrapper = ["sh", "-c", `exec script -qec "exec '$0' '$1' $2" /dev/null`];
    const env = { DIBS_PORT: "0", DIBS_API_KEY: apiKey };
    const { child, output, exited } = spawnDibs(["serve"], env, { wrapper });
    await waitUntil(() => output.stdout.includes(`/graphql#key=${apiKey}`));
    const [link] = /http:\S+\/#key=\S+/.exec(output.stdout);
    expect(new URL(link).hash).toBe(`#key=${apiKey}`);
    expect((await fetch(new URL("/healthz", link))).ok).toBe(true);
    child.stdin.write("\u0003");
    expect((await exited).status).toBe(0);
  });
});

describePostgres("serving from PostgreSQL", () => {
  test("needs a key", async () => {
    const env = { DIBS_DATABASE_URL: (await createPostgresDatabase()).url };
    expectOneLineError(await runDibs(["serve", "--port", "0"], env), /Set DIBS_API_KEY/);
  });

  test("a refused connection exits 1 with a one-line error, without the password", async () => {
    const url = new URL(process.env.DIBS_TEST_POSTGRES_URL);
    Object.assign(url, { pathname: "no_such_database", password: "sesame" });
    const env = { DIBS_DATABASE_URL: url.href, DIBS_API_KEY: apiKey };
    const result = await runDibs(["serve", "--port", "0"], env);
    expectOneLineError(result, /PostgreSQL/);
    expect(result.stderr).not.toContain("sesame");
  });
});
