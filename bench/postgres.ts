import { existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { startPostgres } from "../test/harness/postgresServer.ts";
import { getChildPids, getCpuSeconds, getMainThreadCpuSeconds } from "./procfs.ts";
import { getSeedCachePath } from "./seedCache.ts";

export const sharedBuffers = "1GB";

type PostgresServer = Awaited<ReturnType<typeof startPostgres>>;

let serverPromise: Promise<PostgresServer> | undefined;

/** Returns the server that all suites share, and starts it on first use. */
export function getPostgresServer(): Promise<PostgresServer> {
  return (serverPromise ??= startCachedServer());
}

/**
 * Moves the data directory, with its seed databases, out of the cache, and back on exit. A concurrent
 * run finds no cached directory and seeds a new one.
 */
async function startCachedServer(): Promise<PostgresServer> {
  const server = await startPostgres({ max_wal_size: "8GB", max_connections: 200 });
  const dataDirectory = join(server.directory, "data");
  const majorVersion = readFileSync(join(dataDirectory, "PG_VERSION"), "utf8").trim();
  const cachePath = getSeedCachePath("postgres", majorVersion);
  process.on("exit", () => {
    server.stop();
    if (!existsSync(cachePath)) renameSync(dataDirectory, cachePath);
    rmSync(server.directory, { recursive: true });
  });
  if (existsSync(cachePath)) {
    server.stop();
    rmSync(dataDirectory, { recursive: true });
    renameSync(cachePath, dataDirectory);
    server.start();
  }
  await setSharedBuffers(server, sharedBuffers);
  // An interrupted run does not drop its temporary databases.
  for (const name of await listDatabases(server)) {
    if (name.startsWith("temporary_")) await executeSql(server.url, `DROP DATABASE ${name}`);
  }
  return server;
}

export async function listDatabases({ url }: PostgresServer): Promise<string[]> {
  return (await executeSql(url, "SELECT json_agg(datname) AS names FROM pg_database")).names;
}

export async function setSharedBuffers(server: PostgresServer, size: string): Promise<void> {
  await executeSql(server.url, `ALTER SYSTEM SET shared_buffers = '${size}'`);
  server.stop();
  server.start();
}

/** Executes the statements sequentially, and returns the first row of the last result. */
export async function executeSql(url: string, ...statements: string[]): Promise<any> {
  const client = new pg.Client(url);
  await client.connect();
  try {
    let row;
    // A script of several statements returns an array of results.
    for (const statement of statements) [row] = [await client.query(statement)].flat().at(-1)!.rows;
    return row;
  } finally {
    await client.end();
  }
}

/** The CPU time of the server's processes so far, including those that have exited. */
export async function getPostgresCpuSeconds(): Promise<number> {
  const pidFile = join((await getPostgresServer()).directory, "data/postmaster.pid");
  const postmaster = Number.parseInt(readFileSync(pidFile, "utf8"));
  const childSeconds = getChildPids(postmaster).map(getMainThreadCpuSeconds);
  return childSeconds.reduce((sum, seconds) => sum + seconds, getCpuSeconds(postmaster));
}

/** Counts the statements logged so far. Only databases with `log_statement` set log them. */
export async function countLoggedStatements(): Promise<number> {
  const log = readFileSync(join((await getPostgresServer()).directory, "log"), "utf8");
  return log.match(/LOG: {2}(statement:|execute )/g)?.length ?? 0;
}
