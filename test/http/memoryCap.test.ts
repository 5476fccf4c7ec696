import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "@jest/globals";
import { excessiveDocuments } from "../graphql/excessiveDocuments.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { serveDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { checkQuery, formatGetRequest, formatPostRequest, createArray } from "./serve.ts";

const memoryLimitBytes = 512 * 1024 * 1024;
// The heap that Node allows itself in a container of that size.
const containerHeapOptions = "--max-old-space-size=256 --max-semi-space-size=4";

const echoes = createArray(10, (n) => `a${n}: username`).join(" ");

const largeFile = formatGetRequest("/assets/playground.js");

function countDescriptors(pid) {
  return readdirSync(`/proc/${pid}/fd`).length;
}

function getPeakMemoryBytes(pid) {
  return 1024 * Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
}

/** Node accepts one connection per event-loop iteration, long after "connect". Only a response shows that it has. */
async function openAcceptedConnection(url) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  registerCleanup(() => socket.destroy());
  socket.write("HEAD /healthz HTTP/1.1\r\nhost: dibs\r\n\r\n");
  await once(socket, "readable");
  expect(String(socket.read())).toMatch(/^HTTP\/1.1 200 .*\r\n\r\n$/s);
  return socket;
}

/** Pauses the server, so that it reads every connection's requests in one event-loop iteration. */
async function sendBurst(dibs, connections, requests) {
  const sockets = await Promise.all(
    createArray(connections, () => openAcceptedConnection(dibs.url)),
  );
  const bytes = Buffer.from(requests);
  dibs.child.kill("SIGSTOP");
  for (const socket of sockets) socket.on("error", () => {}).write(bytes);
  dibs.child.kill("SIGCONT");
  return sockets;
}

describeIfAvailable(process.platform === "linux", "Linux, to read peak memory")(
  "within 512 MB",
  () => {
    test("oversized and distinct requests are handled while checks continue", async () => {
      const dibs = await serveDibs({
        NODE_OPTIONS: containerHeapOptions,
        DIBS_RATE_LIMIT: "1000000000",
      });
      const statuses = new Set();
      async function post(request) {
        const response = await fetch(`${dibs.url}/graphql`, {
          method: "POST",
          headers: { "content-type": "application/json" },
          body: typeof request === "string" ? request : JSON.stringify(request),
        });
        expect(await response.text()).not.toMatch(/stacktrace|node_modules|\.ts:|INTERNAL/);
        statuses.add(response.status);
      }
      async function flood(count, createRequest) {
        let sentCount = 0;
        async function runWorker() {
          while (sentCount < count) await post(createRequest(sentCount++));
        }
        await Promise.all(createArray(32, runWorker));
      }

      const background = { running: true, results: [] };
      const checking = (async () => {
        while (background.running) {
          background.results.push(await dibs.graphql(checkQuery, { name: "ada" }, { key: null }));
        }
      })();

      const oversized = " ".repeat(2_000_000);
      const nested = `{"query":"{__typename}","variables":{"a":${"[".repeat(60_000)}${"]".repeat(60_000)}}}`;
      const aliases = createArray(99, (n) => `a${n}:usernameAvailable(username:"a"){...F}`).join(
        "",
      );
      const fragment =
        "fragment F on Availability{username available refusal{code message}suggestions(first:0)}";
      const longName = "x".repeat(120_000);
      const echo = `query($name: String!) { usernameAvailable(username: $name) { ${echoes} } }`;

      const manyEchoes = [
        `query($name: String!) { usernamesAvailable(usernames: [${"$name ".repeat(600)}]) { ${echoes} } }`,
        `query($name: String!) { usernameAvailable(username: $name) { ${createArray(16, (n) => `a${n}: username`).join(" ")} } }`,
      ];

      await flood(100, () => oversized);
      await flood(64, (n) => ({ query: manyEchoes[n % 2], variables: { name: longName } }));
      await flood(100, () => nested);
      await flood(240, (n) => ({ query: excessiveDocuments[n % excessiveDocuments.length][0] }));
      // Each of these is sent three times, so that it is compiled too.
      await flood(3000, (n) => ({ query: `{ a${n % 1000}: __typename }` }));
      await flood(150, (n) => ({ query: `query Q${n % 50}{${aliases}}${fragment}` }));
      const unread = formatPostRequest(echo, { name: longName }).repeat(8);
      await Promise.all(
        createArray(80, () => {
          const socket = connect(Number(new URL(dibs.url).port), "127.0.0.1").on("error", () => {});
          registerCleanup(() => socket.destroy());
          return new Promise((resolve) => socket.write(unread, resolve));
        }),
      );
      await flood(100, (n) => ({ query: `{ b${n}: __typename }` }));
      background.running = false;
      await checking;

      expect(statuses.difference(new Set([200, 400, 413, 503]))).toEqual(new Set());
      expect(background.results.length).toBeGreaterThan(100);
      expect(background.results.filter(({ data }) => !data?.usernameAvailable.available)).toEqual(
        [],
      );
      expect(getPeakMemoryBytes(dibs.child.pid)).toBeLessThan(memoryLimitBytes);
    }, 120_000);

    test.each([
      ["a long name", 120_000, "$name"],
      ["a short body", 3000, "$name ".repeat(40)],
    ])("a burst of huge responses to %s, never read, is shed", async (_, length, list) => {
      const dibs = await serveDibs({
        NODE_OPTIONS: containerHeapOptions,
        DIBS_RATE_LIMIT: "1000000000",
      });
      const echo = `query($name: String!) { usernamesAvailable(usernames: [${list}]) { ${echoes} } }`;
      const variables = { name: "x".repeat(length) };
      const isServed = async () => (await dibs.graphql(echo, variables)).errors === undefined;
      // The repeat is compiled, so the burst does not queue for validation.
      expect(await isServed()).toBe(true);
      expect(await isServed()).toBe(true);

      const requests = formatPostRequest(echo, variables, { accept: "*/*" }).repeat(8);
      const sockets = await sendBurst(dibs, 400, requests);
      await waitUntil(() =>
        sockets.every((socket) => socket.readableLength > 0 || socket.destroyed),
      );
      const { data } = await dibs.graphql(checkQuery, { name: "ada" });
      expect(data.usernameAvailable.available).toBe(true);

      for (const socket of sockets) socket.destroy();
      await waitUntil(isServed);
      expect(getPeakMemoryBytes(dibs.child.pid)).toBeLessThan(memoryLimitBytes);
    });

    test.each([
      ["a missing page", formatGetRequest("/x")],
      ["readiness", formatGetRequest("/readyz")],
      ["a large file", largeFile],
      ["a small query", formatPostRequest("{__typename}")],
      ["no host", "GET / HTTP/1.1\r\n\r\n"],
      ["an unknown expectation", formatGetRequest("/", "expect: x\r\n")],
    ])("a burst of pipelined requests with %s is shed", async (_, request) => {
      const dibs = await serveDibs({ NODE_OPTIONS: containerHeapOptions });
      const idleDescriptorCount = countDescriptors(dibs.child.pid);
      // Behind a file, even small responses wait in memory rather than in the system's buffers.
      const requests = largeFile + request.repeat(Math.floor(60_000 / request.length));
      const sockets = await sendBurst(dibs, 400, requests);
      await waitUntil(() =>
        sockets.every(
          (socket) => socket.readableLength > 0 || socket.readableEnded || socket.closed,
        ),
      );
      const { data } = await dibs.graphql(checkQuery, { name: "ada" });
      expect(data.usernameAvailable.available).toBe(true);
      expect(getPeakMemoryBytes(dibs.child.pid)).toBeLessThan(memoryLimitBytes);

      for (const socket of sockets) socket.destroy();
      await waitUntil(() => countDescriptors(dibs.child.pid) < idleDescriptorCount + 10);
      const pipeliningSocket = await openAcceptedConnection(dibs.url);
      pipeliningSocket.write(
        formatGetRequest("/healthz").repeat(4000) + formatGetRequest("/", "connection: close\r\n"),
      );
      expect((await text(pipeliningSocket)).match(/HTTP\/1.1 200/g)).toHaveLength(4001);
    });

    test("downloads past the limit are shed, and cancelled ones close their files", async () => {
      const dibs = await serveDibs({ NODE_OPTIONS: containerHeapOptions });
      const idleDescriptorCount = countDescriptors(dibs.child.pid);
      const sockets = await sendBurst(dibs, 600, largeFile);
      await waitUntil(() => sockets.every((socket) => socket.readableLength > 0));
      const statuses = sockets.map((socket) => String(socket.read(12)).slice(-3));
      expect(new Set(statuses)).toEqual(new Set(["200", "503"]));

      for (const socket of sockets) socket.destroy();
      await waitUntil(() => countDescriptors(dibs.child.pid) < idleDescriptorCount + 10);
      expect((await fetch(dibs.url)).status).toBe(200);
      expect(getPeakMemoryBytes(dibs.child.pid)).toBeLessThan(memoryLimitBytes);
    });

    test("a burst of full batches is served or shed, and releases every permit", async () => {
      const dibs = await serveDibs({
        NODE_OPTIONS: containerHeapOptions,
        DIBS_RATE_LIMIT: "1000000000",
      });
      const batch = `query($names: [String!]!) { usernamesAvailable(usernames: $names) { suggestions } }`;
      const names = createArray(1000, (n) => (n % 2 ? `free${n}` : "x"));
      async function expectFullResponse() {
        const { data } = await dibs.graphql(batch, { names });
        expect(data.usernamesAvailable.flatMap((result) => result.suggestions)).toHaveLength(1500);
      }
      await expectFullResponse();
      await expectFullResponse();

      const request = formatPostRequest(batch, { names }, { accept: "*/*", connection: "close" });
      const sockets = await sendBurst(dibs, 900, request);
      const responses = await Promise.all(sockets.map((socket) => text(socket)));

      expect(new Set(responses.map((response) => response.split(" ", 2)[1]))).toEqual(
        new Set(["200", "503"]),
      );
      await expectFullResponse();
      expect(getPeakMemoryBytes(dibs.child.pid)).toBeLessThan(memoryLimitBytes);
    }, 120_000);
  },
);
