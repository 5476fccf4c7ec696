import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, chmodSync, chownSync } from "node:fs";
import { connect as connectSocket, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { openSession } from "../../src/storage/postgres/connections.ts";
import {
  getPlaintextFallbackUrl,
  parseConnectionUrl,
} from "../../src/storage/postgres/connectionUrl.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { describePostgres, createPostgresDatabase } from "../harness/databases.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { findPostgres, startPostgres, unprivileged } from "../harness/postgresServer.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { openTestStore } from "../storage/helpers.ts";
import { connect } from "./connect.ts";

/** Returns the database's URL through a proxy that delays each new connection by `delayMs`. */
async function startDelayProxy(database, delayMs) {
  const { hostname, port } = new URL(database.url);
  const server = createServer((client) => {
    client.on("error", () => {});
    setTimeout(
      () => pipeline(client, connectSocket(Number(port || 5432), hostname), client, () => {}),
      delayMs,
    );
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  registerCleanup(() => void server.close());
  return Object.assign(new URL(database.url), { host: `127.0.0.1:${server.address().port}` }).href;
}

test.each([
  ["", 5000],
  ["?connect_timeout=30", 30_000],
  ["?connect_timeout=0", 0],
  ["?connect_timeout=-1", 0],
])("the query string %j sets a connection timeout of %d ms", (query, expectedMs) => {
  expect(parseConnectionUrl(`postgresql://db/app${query}`).connectionTimeoutMillis).toBe(
    expectedMs,
  );
});

test.each(["connect_timeout=soon", "sslmode=required"])("%s is refused", (parameter) => {
  const [name, value] = parameter.split("=");
  expect(() => parseConnectionUrl(`postgresql://db/app?${parameter}`)).toThrow(
    new RegExp(`${name} must be .* got "${value}"`),
  );
});

test.each([
  ["sslmode=prefer", "db.example.com", false],
  ["sslmode=prefer", "127.0.0.1.example.com", false],
  ["sslmode=require", "localhost", false],
  ["sslmode=prefer", "localhost", true],
  ["sslmode=prefer&uselibpqcompat=true", "db.example.com", true],
])("%s on %s may fall back to plaintext: %s", (query, host, expected) => {
  expect(getPlaintextFallbackUrl(`postgresql://${host}/app?${query}`, host) !== undefined).toBe(
    expected,
  );
});

describePostgres("connecting to PostgreSQL", () => {
  test("succeeds when each connection takes 3 s", async () => {
    const url = await startDelayProxy(await createPostgresDatabase(), 3000);
    const store = await openTestStore({ url: `${url}?connect_timeout=30` });
    expect(await store.claims.listUsers(0, 1)).toEqual([]);
  });

  test("fails after connect_timeout", async () => {
    const url = await startDelayProxy(await createPostgresDatabase(), 1500);
    await expect(openTestStore({ url: `${url}?connect_timeout=1` })).rejects.toThrow("timeout");
  });
});

const describeWithServer = describeIfAvailable(findPostgres(), "PostgreSQL's server programs");

describeWithServer("a PostgreSQL server without TLS", () => {
  let server;
  beforeAll(async () => (server = await startPostgres()));
  afterAll(() => server.remove());

  test("is reachable on this host with sslmode=prefer", async () => {
    const store = await openTestStore({ url: `${server.url}?sslmode=prefer` });
    expect(await store.claims.listUsers(0, 1)).toEqual([]);
  });

  test("is refused with sslmode=require, and the error names the remedy", async () => {
    await expect(openTestStore({ url: `${server.url}?sslmode=require` })).rejects.toThrow(
      "set sslmode=disable",
    );
  });
});

describeWithServer("a PostgreSQL server with a self-signed certificate", () => {
  let server;
  let certificatePath;
  beforeAll(async () => {
    server = await startPostgres();
    server.stop();
    certificatePath = join(server.directory, "data/server.crt");
    const keyPath = join(server.directory, "data/server.key");
    const options =
      "req -x509 -newkey rsa:2048 -nodes -subj /CN=db -addext subjectAltName=IP:127.0.0.1";
    execFileSync("openssl", [...options.split(" "), "-keyout", keyPath, "-out", certificatePath], {
      stdio: "pipe",
    });
    chmodSync(keyPath, 0o600);
    for (const path of [keyPath, certificatePath]) {
      if (unprivileged.uid) chownSync(path, unprivileged.uid, unprivileged.gid);
    }
    appendFileSync(join(server.directory, "data/postgresql.conf"), "ssl = on\n");
    server.start();
  });
  afterAll(() => server.remove());

  test.each([
    "sslmode=prefer",
    "sslmode=require",
    "sslmode=verify-ca",
    "sslmode=verify-full",
    "sslrootcert=system",
  ])("is refused with %s, and the error names the remedy", async (query) => {
    await expect(openTestStore({ url: `${server.url}?${query}` })).rejects.toThrow(
      "Set sslrootcert=FILE",
    );
  });

  test.each(["sslmode=require&uselibpqcompat=true", "sslmode=require&sslrootcert=FILE"])(
    "is reachable over TLS with %s",
    async (query) => {
      using session = await openSession(
        `${server.url}?${query.replace("FILE", certificatePath)}`,
        0,
      );
      const { rows } = await session.query(
        "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
      );
      expect(rows).toEqual([{ ssl: true }]);
    },
  );

  test("receives the cancel request for a statement that timed out", async () => {
    using session = await openSession(`${server.url}?sslrootcert=${certificatePath}`, 200);
    await expect(session.query("SELECT pg_sleep(600)")).rejects.toThrow("timeout");
    const sql = await connect(server);
    const sleepingSql = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    await waitUntil(async () => (await sql(sleepingSql)).length === 0, 10_000);
  });
});
