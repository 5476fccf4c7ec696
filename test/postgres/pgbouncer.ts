import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { registerCleanup, createTempDirectory } from "../harness/cleanup.ts";
import { findFreePort, unprivileged } from "../harness/postgresServer.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { connect } from "./connect.ts";

export const pgBouncerPath = [...process.env.PATH.split(delimiter), "/usr/sbin"]
  .map((directory) => join(directory, "pgbouncer"))
  .find((path) => existsSync(path));

/** Few server connections, used round-robin, so that leaked session state is detected quickly. */
export async function startPgBouncer(database) {
  const server = new URL(database.url);
  const port = await findFreePort();
  const directory = createTempDirectory();
  const password = server.password && `password=${decodeURIComponent(server.password)}`;
  chmodSync(directory, 0o755);
  writeFileSync(
    join(directory, "pgbouncer.ini"),
    `[databases]
* = host=${server.hostname} port=${server.port || 5432} user=${server.username} ${password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
`,
    { mode: 0o644 },
  );
  const child = spawn(pgBouncerPath, ["pgbouncer.ini"], {
    ...unprivileged,
    cwd: directory,
    stdio: "ignore",
  });
  const closed = once(child, "close");
  registerCleanup(() => (child.kill("SIGKILL"), closed));
  const pooled = { url: Object.assign(server, { host: `127.0.0.1:${port}` }).href };
  await waitUntil(() => connect(pooled).catch(() => false));
  return pooled;
}
