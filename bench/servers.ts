import { once } from "node:events";
import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { findFreePort } from "../test/harness/postgresServer.ts";
import { type Context, createTempDirectory } from "./context.ts";
import { createDibsDatabase, type Database, type DatabaseKind } from "./databases.ts";
import {
  dibsCommand,
  serverCorePrefix,
  getComparisonCommand,
  type RunningProcess,
  startProcess,
} from "./processes.ts";

export const apiKey = "a-key-that-only-the-benchmark-uses";

export interface Server extends RunningProcess {
  url: string;
  database: Database;
}

// Not fetch, which costs more than the operations being timed.
const agent = new Agent({ keepAlive: true });

async function sendRequest(
  url: string,
  body?: string,
): Promise<{ status: number; responseBody: string }> {
  const headers = { "content-type": "application/json", authorization: `Bearer ${apiKey}` };
  const clientRequest = request(url, { agent, headers, method: body ? "POST" : "GET" }).end(body);
  const [response] = await once(clientRequest, "response");
  return { status: response.statusCode, responseBody: await text(response) };
}

export async function requestPath(server: Server, path: string): Promise<void> {
  const { status, responseBody } = await sendRequest(server.url + path);
  if (status !== 200) throw new Error(`${path} returned ${status} ${responseBody}`);
}

/** Returns the value of the operation's root field. Throws on an error or a refusal. */
export async function executeOperation(
  server: Server,
  query: string,
  variables: object = {},
): Promise<any> {
  const { responseBody } = await sendRequest(
    `${server.url}/graphql`,
    JSON.stringify({ query, variables }),
  );
  const { data, errors } = JSON.parse(responseBody);
  const [result] = Object.values<any>(data ?? {});
  if (errors || !result || result.refusal) throw new Error(`${query} returned ${responseBody}`);
  return result;
}

async function startServer(
  context: Context,
  command: string[],
  database: Database,
  env: object,
  isReady: (url: string) => Promise<boolean>,
): Promise<Server> {
  const port = await findFreePort();
  const url = `http://127.0.0.1:${port}`;
  const settings = { DIBS_PORT: port, DIBS_DATABASE_URL: database.url, ...env };
  const running = context.use(startProcess([...serverCorePrefix, ...command], settings));
  const pollReadiness = () => isReady(url).catch(() => false);
  while (!(await pollReadiness())) await Promise.race([sleep(5), running.finished]);
  return { ...running, url, database };
}

/** `dibs serve` with default settings, except for a higher rate limit and a trusted loopback proxy. */
export function startDibs(context: Context, database: Database, env: object = {}): Promise<Server> {
  const settings = {
    DIBS_API_KEY: apiKey,
    DIBS_DATA_DIR: createTempDirectory(context),
    DIBS_RATE_LIMIT: 1e12,
    DIBS_TRUST_PROXY: "127.0.0.1",
    ...env,
  };
  const isReady = async (url: string) => (await sendRequest(`${url}/readyz`)).status === 200;
  const nodeFlags = context.profile ? ["--cpu-prof", `--cpu-prof-dir=${context.profile}`] : [];
  const command = [...dibsCommand.toSpliced(1, 0, ...nodeFlags), "serve"];
  return startServer(context, command, database, settings, isReady);
}

export const filterOffEnv = { DIBS_FILTER: "off" };

/** Dibs with the filter on and with it off, each on a separate database. */
export async function startFilterOnAndOff(
  context: Context,
  kind: DatabaseKind,
  nameCount: number,
): Promise<{ on: Server; off: Server }> {
  return {
    on: await startDibs(context, await createDibsDatabase(context, kind, nameCount)),
    off: await startDibs(context, await createDibsDatabase(context, kind, nameCount), filterOffEnv),
  };
}

export function startComparisonServer(
  context: Context,
  name: string,
  database: Database,
  args: string[] = [],
): Promise<Server> {
  const isReady = async (url: string) => Boolean(await sendRequest(url, "{}"));
  return startServer(
    context,
    [...getComparisonCommand(name), ...args],
    database,
    { NODE_ENV: "production" },
    isReady,
  );
}
