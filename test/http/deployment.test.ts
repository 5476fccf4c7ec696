import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync, readdirSync, writeSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, jest, test } from "@jest/globals";
import { startServer } from "../../src/http/server.ts";
import { registerCleanup, createTempDirectory } from "../harness/cleanup.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { serveDibs, spawnDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import {
  checkQuery,
  formatGetRequest,
  startTestServer,
  createArray,
  apiKeyHeaders,
} from "./serve.ts";

async function findFreePort() {
  await using server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return String(server.address().port);
}

test.each([
  ["unset", undefined],
  ["a Kubernetes service link", "tcp://127.0.0.1:4000"],
])("PORT applies when DIBS_PORT is %s", async (_, DIBS_PORT) => {
  const PORT = await findFreePort();
  const { url } = await serveDibs({ DIBS_PORT, PORT });
  expect(new URL(url).port).toBe(PORT);
});

test("DIBS_PORT takes precedence over PORT", async () => {
  const DIBS_PORT = await findFreePort();
  const { url } = await serveDibs({ DIBS_PORT, PORT: "0" });
  expect(new URL(url).port).toBe(DIBS_PORT);
});

test("SIGHUP saves the snapshot and exits 0", async () => {
  const dataDirectory = createTempDirectory();
  const service = await serveDibs({ DIBS_DATA_DIR: dataDirectory });
  expect((await service.stop("SIGHUP")).status).toBe(0);
  expect(readdirSync(dataDirectory)).toContain("filter.snapshot");
});

function createFullPipe() {
  const path = join(createTempDirectory(), "log");
  execFileSync("mkfifo", [path]);
  const descriptor = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  registerCleanup(() => closeSync(descriptor));
  expect(() => {
    for (;;) writeSync(descriptor, Buffer.alloc(4096));
  }).toThrow("EAGAIN");
  return path;
}

describeIfAvailable(process.platform === "linux", "Linux, for /dev/full")(
  "an unwritable log",
  () => {
    test.each([
      ["a full disk", () => "/dev/full"],
      ["a blocked pipe", createFullPipe],
    ])("on %s blocks neither requests nor SIGTERM", async (_, createLogPath) => {
      const DIBS_PORT = await findFreePort();
      const wrapper = ["sh", "-c", 'exec "$@" 2>"$0"', createLogPath()];
      const { stop } = spawnDibs(["serve"], { DIBS_PORT }, { wrapper });
      await waitUntil(
        async () => (await fetch(`http://127.0.0.1:${DIBS_PORT}/readyz`).catch(() => {}))?.ok,
      );
      expect((await stop("SIGTERM")).status).toBe(0);
    });
  },
);

test("an idle connection is closed after keepAliveSeconds", async () => {
  const { openSocket } = await startTestServer({ keepAliveSeconds: 1 });
  const { socket, readToEnd } = await openSocket();
  socket.write(formatGetRequest("/healthz"));
  expect(await readToEnd()).toMatch(/^HTTP\/1.1 200 .*ok\n$/s);
});

test("a hop count in trustProxy selects the client that many addresses from the right", async () => {
  const { post } = await startTestServer({ rateLimit: 1, trustProxy: ["1"] });
  const getStatus = async (chain) =>
    (await post(checkQuery, { name: "ada" }, { "x-forwarded-for": chain })).status;
  expect(await getStatus("192.0.2.1")).toBe(200);
  expect(await getStatus("192.0.2.2")).toBe(200);
  expect(await getStatus("192.0.2.3, 192.0.2.1")).toBe(429);
});

test("a hop count in a list of proxy addresses is a setup error", async () => {
  const { dibs, options } = await startTestServer();
  await expect(startServer(dibs, { ...options, trustProxy: ["1", "loopback"] })).rejects.toThrow(
    "DIBS_TRUST_PROXY",
  );
});

test("/graphql/ serves the API", async () => {
  const { send } = await startTestServer();
  const headers = { "content-type": "application/json" };
  const response = await send({ method: "POST", headers, body: '{"query":"{__typename}"}' }, "/");
  expect(response.data).toEqual({ __typename: "Query" });
});

test("/graphql/ redirects a browser to the playground", async () => {
  const { endpoint } = await startTestServer();
  const response = await fetch(`${endpoint}/?a=1`, { headers: { accept: "text/html" } });
  expect(response.url).toBe(`${endpoint}?a=1`);
});

test("a response with non-null data has status 200, even if every field failed", async () => {
  const { post, dibs } = await startTestServer();
  await dibs.close();
  for (let attempt = 0; attempt < 2; attempt++) {
    expect(await post("{ user(id: 1) { id } }", {}, apiKeyHeaders)).toMatchObject({
      status: 200,
      data: { user: null },
      errors: [{ extensions: { code: "UNAVAILABLE" } }],
    });
  }
});

test("concurrent /readyz and /metrics requests share one database probe", async () => {
  const { openSocket, dibs } = await startTestServer();
  const isReady = jest.spyOn(dibs, "isReady");
  const { socket, readToEnd } = await openSocket();
  const pair =
    formatGetRequest("/readyz") +
    formatGetRequest("/metrics", `authorization: ${apiKeyHeaders.authorization}\r\n`);
  socket.write(
    createArray(20, () => pair).join("") + formatGetRequest("/readyz", "connection: close\r\n"),
  );
  expect((await readToEnd()).match(/HTTP\/1.1 200/g)).toHaveLength(41);
  // A scrape may start just after the first probe has finished.
  expect(isReady.mock.calls.length).toBeLessThanOrEqual(2);
});
