import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, globSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";

/** Returns the first directory that contains `program`, or undefined. */
export function findPostgres(program = "initdb") {
  const directories = [
    process.env.DIBS_TEST_POSTGRES_BIN,
    ...process.env.PATH.split(delimiter),
    "/usr/lib/postgresql/*/bin",
  ].filter(Boolean);
  // On Debian, the client programs on PATH are wrappers, so initdb identifies an installation.
  return directories
    .flatMap((directory) => globSync(join(directory, "initdb")))
    .map((initdbPath) => dirname(realpathSync(initdbPath)))
    .find((directory) => existsSync(join(directory, program)));
}

export async function findFreePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await server[Symbol.asyncDispose]();
  return port;
}

/** PostgreSQL and PgBouncer refuse to run as root. */
export const unprivileged = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : {};

/** Starts an ephemeral server. `settings` are PostgreSQL parameters, such as `{ shared_buffers: "1GB" }`. */
export async function startPostgres(settings = {}, binDirectory = findPostgres()) {
  const directory = mkdtempSync(join(tmpdir(), "dibs-postgres-"));
  if (unprivileged.uid) chownSync(directory, unprivileged.uid, unprivileged.gid);
  const runProgram = (program, ...args) =>
    execFileSync(join(binDirectory, program), ["-D", join(directory, "data"), ...args], {
      ...unprivileged,
      cwd: directory,
      stdio: "pipe",
    });
  runProgram("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync");
  const port = await findFreePort();
  const options = Object.entries({
    port,
    listen_addresses: "127.0.0.1",
    unix_socket_directories: directory,
    ...settings,
  }).map(([name, value]) => `-c ${name}=${value}`);
  const start = () =>
    runProgram("pg_ctl", "start", "-l", join(directory, "log"), "-o", options.join(" "));
  const stop = (mode = "fast") => runProgram("pg_ctl", "stop", "-m", mode);

  start();
  return {
    url: `postgresql://postgres@127.0.0.1:${port}/postgres`,
    directory,
    start,
    stop,
    remove: () => {
      try {
        stop("immediate");
      } finally {
        rmSync(directory, { recursive: true, force: true });
      }
    },
  };
}
