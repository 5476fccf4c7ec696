import { once } from "node:events";
import { connect } from "node:net";
import { serverOptions } from "../../src/config/options.ts";
import { parseOptions } from "../../src/config/parseOptions.ts";
import { startServer } from "../../src/http/server.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { createSqliteDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";

export const apiKey = "a-key-for-the-http-tests";
export const apiKeyHeaders = { authorization: `Bearer ${apiKey}` };
export const checkQuery =
  "query($name: String!) { usernameAvailable(username: $name) { available } }";

/** A real server over a real database, in this process, so that tests can access both. */
export async function startTestServer(serverOverrides = {}, dibsOptions = {}) {
  const database = await createSqliteDatabase();
  const dibs = await openDibs(database, dibsOptions);
  const logEntries = [];
  const recordEntry = (fields, msg) => logEntries.push({ ...fields, msg });
  const options = {
    ...parseOptions(serverOptions, {}),
    port: 0,
    apiKey,
    apiKeyHint: "The key is in the test.",
    rateLimit: 1_000_000,
    log: { info: recordEntry, warn: recordEntry, error: recordEntry },
    ...serverOverrides,
  };
  const server = await startServer(dibs, options);
  registerCleanup(() => server.close());
  const endpoint = `${server.url}/graphql`;

  async function send(init, search = "") {
    const response = await fetch(endpoint + search, init);
    const text = await response.text();
    const { date: _, ...headers } = Object.fromEntries(response.headers);
    return { status: response.status, headers, text, ...(text && JSON.parse(text)) };
  }

  function post(query, variables?, headers = {}) {
    return send({
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body: JSON.stringify({ query, variables }),
    });
  }

  async function getMetric(name) {
    const text = await (await fetch(`${server.url}/metrics`, { headers: apiKeyHeaders })).text();
    const line = text.split("\n").find((candidate) => candidate.startsWith(`${name} `));
    return line === undefined ? undefined : Number(line.slice(name.length));
  }

  /** A raw TCP connection, for requests that `fetch` cannot send. */
  async function openSocket() {
    const socket = connect(Number(new URL(server.url).port), options.host);
    registerCleanup(() => socket.destroy());
    await once(socket, "connect");
    socket.on("error", () => {});
    const closed = new Promise((resolve) => socket.on("close", resolve));
    const readToEnd = async () => {
      let text = "";
      socket.on("data", (chunk) => (text += chunk));
      await closed;
      return text;
    };
    return { socket, readToEnd };
  }

  const getCompiledRequestCount = () => getMetric('dibs_requests_total{lane="compiled"}');
  const helpers = { send, post, getMetric, getCompiledRequestCount, openSocket };
  return { ...server, ...helpers, endpoint, options, database, dibs, logEntries };
}

export function formatGetRequest(path, headerLines = "") {
  return `GET ${path} HTTP/1.1\r\nhost: dibs\r\n${headerLines}\r\n`;
}

export function formatPostRequest(query, variables = {}, headers = {}) {
  const body = JSON.stringify({ query, variables });
  const allHeaders = {
    host: "dibs",
    "content-type": "application/json",
    "content-length": Buffer.byteLength(body),
    ...headers,
  };
  const lines = Object.entries(allHeaders).map((header) => `${header.join(": ")}\r\n`);
  return `POST /graphql HTTP/1.1\r\n${lines.join("")}\r\n${body}`;
}

export function getErrorCode(response) {
  return response.errors?.[0].extensions.code;
}

export function createArray(count, createItem) {
  return Array.from({ length: count }, (_, index) => createItem(index));
}
