import { once } from "node:events";
import { join } from "node:path";
import pg from "pg";
import { findFreePort } from "../test/harness/postgresServer.ts";
import type { Context } from "./context.ts";
import type { Database } from "./databases.ts";
import { measureInterleaved, measureSeconds } from "./measure.ts";
import { getPostgresServer } from "./postgres.ts";
import { loadCorePrefix, startProcess } from "./processes.ts";

export const remoteDelayMs = 2;

/** Changes the URL of a PostgreSQL database so that connections pass through the delay proxy. */
export type RouteDatabase = (database: Database) => Database;

export async function startDelayProxy(context: Context): Promise<RouteDatabase> {
  const port = String(await findFreePort());
  const upstreamPort = new URL((await getPostgresServer()).url).port;
  const script = join(import.meta.dirname, "delayProxy.ts");
  const args = [script, port, upstreamPort, String(remoteDelayMs)];
  const proxy = context.use(startProcess([...loadCorePrefix, process.execPath, ...args]));
  await Promise.race([once(proxy.child.stdout!, "data"), proxy.finished]);
  return (database) => ({ ...database, url: Object.assign(new URL(database.url), { port }).href });
}

/** Returns the median difference between a round trip through the proxy and a direct one. */
export async function measureAddedDelayMs(routeDatabase: RouteDatabase): Promise<number> {
  const { url } = await getPostgresServer();
  const clients = {
    direct: new pg.Client(url),
    proxied: new pg.Client(routeDatabase({ url, nameCount: 0 }).url),
  };
  await using stack = new AsyncDisposableStack();
  for (const client of Object.values(clients)) {
    await client.connect();
    stack.defer(() => client.end());
  }
  const seconds = await measureInterleaved(101, clients, (client) =>
    measureSeconds(() => client.query("SELECT 1")),
  );
  return 1000 * (seconds.proxied - seconds.direct);
}
