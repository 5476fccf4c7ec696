// Starts a Dibs server with a temporary database, and the application as its client.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempDisposableSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { createApplication } from "./application.ts";

const apiKey = process.env.DIBS_API_KEY ?? crypto.randomUUID();
const dataDirectory = mkdtempDisposableSync(join(tmpdir(), "dibs-example-"));
const cliUrl = new URL("dist/cli/main.js", import.meta.resolve("dibs-graphql/package.json"));
const dibsProcess = spawn(process.execPath, [fileURLToPath(cliUrl), "serve"], {
  cwd: dataDirectory.path,
  env: { DIBS_PORT: "0", DIBS_API_KEY: apiKey },
  stdio: ["ignore", "ignore", "pipe"],
});
dibsProcess.on("close", (exitCode) => {
  dataDirectory.remove();
  process.exit(process.exitCode ?? exitCode ?? 1);
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => dibsProcess.kill());

const dibsOrigin = await new Promise<string>((resolve) => {
  createInterface(dibsProcess.stderr).on("line", (line) => {
    if (line.includes('"msg":"listening"')) resolve(JSON.parse(line).url);
    // Level 30 is info. Warnings and errors are forwarded.
    else if (!line.includes('"level":30')) console.error(line);
  });
});

try {
  const server = createApplication(`${dibsOrigin}/graphql`, apiKey);
  await once(server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1"), "listening");
  console.log(`Open http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
} catch (error) {
  console.error(`${String(error)}. Set PORT to use another port.`);
  process.exitCode = 1;
  dibsProcess.kill();
}
