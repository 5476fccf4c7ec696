import { expect, test } from "@jest/globals";
import { runDibs, serveDibs, spawnDibs, apiKey } from "../harness/service.ts";
import { findFreePort } from "../harness/postgresServer.ts";
import { waitUntil } from "../harness/waitUntil.ts";

const register = "mutation($name: String!) { registerUser(username: $name) { created } }";

test("an acknowledged mutation is in the log after SIGKILL", async () => {
  const service = await serveDibs();
  await service.graphql(register, { name: "ada" });
  await service.stop("SIGKILL");
  expect(service.logs()).toContainEqual(
    expect.objectContaining({ level: 30, msg: "audit", username: "ada" }),
  );
});

test.each(["DIBS_API_KEY", "DIBS_PREVIOUS_API_KEY", "DIBS_ADMIN_KEY"])(
  "%s is redacted when it is sent as a username",
  async (variable) => {
    const key = "a-key-in-the-wrong-field";
    const service = await serveDibs({ [variable]: key });
    await service.graphql(register, { name: key }, { key });
    expect((await service.stop()).stderr).not.toContain(key);
    expect(service.logs()).toContainEqual(expect.objectContaining({ username: "[hidden]" }));
  },
);

test("control characters in a username are escaped in the log, reversibly", async () => {
  const name = "a\n\u001b[2J\u009b2J\u0085\u2028\u202e";
  const service = await serveDibs();
  await service.graphql(register, { name });
  expect((await service.stop()).stderr).toMatch(/^[\n -~]*$/);
  expect(service.logs()).toContainEqual(expect.objectContaining({ username: name }));
});

test("DIBS_LOG_LEVEL=warn logs a failed authentication and no audit line", async () => {
  const port = await findFreePort();
  const env = { DIBS_PORT: port, DIBS_API_KEY: apiKey, DIBS_LOG_LEVEL: "warn" };
  const { stop } = spawnDibs(["serve"], env);
  const postWithKey = (key) =>
    fetch(`http://127.0.0.1:${port}/graphql`, {
      method: "POST",
      headers: { "content-type": "application/json", authorization: `Bearer ${key}` },
      body: JSON.stringify({ query: register, variables: { name: "ada" } }),
    });
  await waitUntil(async () => (await postWithKey(apiKey).catch(() => {}))?.ok);
  await postWithKey("invalid");
  expect(JSON.parse((await stop()).stderr)).toMatchObject({ msg: "authentication failed" });
});

test("an unknown DIBS_LOG_LEVEL is a usage error", async () => {
  const { status, stderr } = await runDibs(["serve"], { DIBS_LOG_LEVEL: "loud" });
  expect(stderr).toMatch(/DIBS_LOG_LEVEL.*info/);
  expect(status).toBe(2);
});

test("a blocked log delays no mutation, and reports how many lines it dropped", async () => {
  const service = await serveDibs();
  const fields = Array.from(
    { length: 100 },
    (_, index) => `a${index}: registerUser(username: $name, externalId: $name) { created }`,
  );
  const sendBatch = () =>
    service.graphql(`mutation($name: String!) { ${fields.join(" ")} }`, { name: "x".repeat(255) });

  // 3,000 lines of 700 bytes exceed the pipe's buffer and the destination's.
  service.child.stderr.pause();
  for (let batch = 0; batch < 30; batch++) expect((await sendBatch()).errors).toBeUndefined();
  service.child.stderr.resume();

  let mutationCount = 3_000;
  await waitUntil(async () => {
    await service.graphql(register, { name: "ada" });
    mutationCount++;
    return service.output.stderr.includes("log lines were dropped");
  });
  await service.stop();
  const entries = service.logs();
  const { droppedLineCount } = entries.find((entry) => entry.droppedLineCount);
  expect(entries.filter(({ msg }) => msg === "audit")).toHaveLength(
    mutationCount - droppedLineCount,
  );
});
