import pg from "pg";
import { DibsError, getErrorMessage, SetupError } from "../../errors.ts";
import type { Log } from "../../log.ts";
import { createUnavailableError } from "../errors.ts";
import { type Statement, TimeoutClient, type TimeoutClientConfig } from "./client.ts";
import {
  getPlaintextFallbackUrl,
  getTlsRemedy,
  isTlsUnsupportedError,
  parseConnectionUrl,
} from "./connectionUrl.ts";
import type { WithClient } from "./pipeline.ts";

/** Timeouts are enforced by the client, since a session behind PgBouncer keeps no settings. */
export const queryTimeoutMs = 2_000;
/** For statements that process many rows. */
export const bulkQueryTimeoutMs = 10_000;

export function withTimeout<Config extends Statement>(
  timeoutMs: number,
  statement: Config,
): Config {
  return { ...statement, timeoutMs };
}

/** For rows whose only types are text and BIGINT. Dibs's ids and times are safe integers. */
export const bigintAsNumberTypes = {
  getTypeParser: (oid) => (oid === pg.types.builtins.INT8 ? Number : String),
} as pg.CustomTypesConfig;

function createClientConfig(url: string, defaultTimeoutMs: number): TimeoutClientConfig {
  return {
    ...parseConnectionUrl(url),
    fallback_application_name: "dibs",
    defaultTimeoutMs,
    // Detects a dead server during a statement that has no timeout.
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    pipeline: true,
  };
}

/** `url` is that of a session, in which the use of TLS is already decided. */
export function openPool(url: string, maxConnections: number, log: Log): pg.Pool {
  return new pg.Pool({
    ...createClientConfig(url, queryTimeoutMs),
    Client: TimeoutClient,
    max: maxConnections,
    allowExitOnIdle: true,
  }).on("error", (error) => log.warn({ reason: error.message }, "lost a database connection"));
}

/** A connection for one job. `url` is the URL that connected, after any fallback to plaintext. */
export type Session = pg.Client &
  Disposable &
  Pick<TimeoutClient, "getLocalTimeoutSql"> & { url: string };

/** A `timeoutMs` of 0 disables the query timeout. */
export async function openSession(url: string, timeoutMs: number): Promise<Session> {
  const client = new TimeoutClient(createClientConfig(url, timeoutMs));
  try {
    await client.connect();
    return Object.assign(client, { url });
  } catch (error) {
    client[Symbol.dispose]();
    const fallbackUrl = isTlsUnsupportedError(error) && getPlaintextFallbackUrl(url, client.host);
    if (!fallbackUrl) throw error;
    return openSession(fallbackUrl, timeoutMs);
  }
}

/**
 * Runs a statement under READ COMMITTED, whatever the server's default, and returns its rows once it
 * has committed. The transaction is pipelined, so it holds no lock across a round trip.
 */
export async function runInTransaction<Row extends pg.QueryResultRow>(
  pool: pg.Pool,
  timeoutMs: number,
  statement: Statement,
): Promise<Row[]> {
  const client = await pool.connect();
  try {
    return await sendTransaction<Row>(client, timeoutMs, statement);
  } finally {
    client.release();
  }
}

async function sendTransaction<Row extends pg.QueryResultRow>(
  client: pg.PoolClient,
  timeoutMs: number,
  statement: Statement,
): Promise<Row[]> {
  const timeoutSql = (client as unknown as TimeoutClient).getLocalTimeoutSql(timeoutMs);
  client.connection.stream.cork();
  const results = [
    // A warning is the only sign of a cancelled commit wait, so it must reach the client.
    client.query(
      `BEGIN ISOLATION LEVEL READ COMMITTED; ${timeoutSql}; SET LOCAL client_min_messages = warning`,
    ),
    client.query<Row>(withTimeout(timeoutMs, statement)),
    client.query(withTimeout(timeoutMs, { text: "COMMIT" })),
  ] as const;
  client.connection.stream.uncork();
  await Promise.allSettled(results);
  return (await Promise.all(results))[1].rows;
}

export type ReadExecutor = <Row extends pg.QueryResultRow>(statement: Statement) => Promise<Row[]>;

/**
 * Reads under READ COMMITTED, with a transaction only where the default is stricter. There a lookup
 * could find a restored table empty, and any read could fail the application's own transactions.
 */
export function createReadExecutor(withClient: WithClient, defaultIsolation: string): ReadExecutor {
  let isStricter = defaultIsolation !== "read committed";
  return function read<Row extends pg.QueryResultRow>(statement: Statement): Promise<Row[]> {
    if (isStricter) {
      return withClient((client) => sendTransaction<Row>(client, queryTimeoutMs, statement)).catch(
        failAsUnavailable,
      );
    }
    return withClient((client) => client.query<Row>(statement)).then(
      ({ rows }) => rows,
      (error: { code?: string }) => {
        if (error.code !== "DB002") failAsUnavailable(error);
        // The default has changed since start-up.
        isStricter = true;
        return read<Row>(statement);
      },
    );
  };
}

export function failAsUnavailable(error: unknown): never {
  throw error instanceof DibsError ? error : createUnavailableError(error);
}

/** Returns a one-line error, `summary` plus the cause, that never contains the URL's password. */
export function toSetupError(summary: string, error: unknown): SetupError {
  if (error instanceof SetupError) return error;
  // A host with several addresses fails with one error for each, and no message of its own.
  const [firstError = error] = (error as Partial<AggregateError>).errors ?? [];
  return new SetupError(`${summary}: ${getErrorMessage(firstError)}${getTlsRemedy(firstError)}`);
}
