import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pino } from "pino";
import { createDibs } from "../dibs.ts";
import { SetupError } from "../errors.ts";
import { startServer } from "../http/server.ts";
import { locateDatabase } from "../storage/open.ts";
import { loadOrCreateApiKey } from "./apiKey.ts";
import { openLogDestination } from "./logDestination.ts";
import { createRedactor } from "./secrets.ts";
import { listVariableWarnings, type Settings } from "./settings.ts";
import { waitForShutdownSignal } from "./shutdownSignal.ts";

function resolveApiKey(settings: Settings): { apiKey: string; apiKeyHint: string } {
  if (settings.apiKey) {
    return { apiKey: settings.apiKey, apiKeyHint: "The key is the server's DIBS_API_KEY setting." };
  }
  if (locateDatabase(settings).kind === "postgres") {
    throw new SetupError(
      "Set DIBS_API_KEY to serve from PostgreSQL: every instance needs the same key.",
    );
  }
  return {
    apiKey: loadOrCreateApiKey(settings.dataDir),
    apiKeyHint: "The key is in the file api-key in the server's data directory (data/ by default).",
  };
}

function printLinks(url: string, apiKey: string): void {
  const fragment = `#key=${encodeURIComponent(apiKey)}`;
  console.log(`
  Dibs is running. These links carry the API key.

  Live page   ${url}/${fragment}
  Playground  ${url}/graphql${fragment}
`);
}

export async function runServe(configuredSettings: Settings, { demo = false }): Promise<void> {
  const shutdownSignal = waitForShutdownSignal();
  let redactSecrets = createRedactor(configuredSettings);
  using logDestination = openLogDestination((text) => redactSecrets(text));
  const log = pino({ level: configuredSettings.logLevel }, logDestination);
  for (const warning of listVariableWarnings()) log.warn(warning);
  await using resources = new AsyncDisposableStack();

  let settings = configuredSettings;
  const demoModule = demo ? await import("./demo.ts") : undefined;
  if (demoModule) {
    const dataDir = resources.use(mkdtempDisposableSync(join(tmpdir(), "dibs-demo-"))).path;
    settings = { ...configuredSettings, dataDir, databaseUrl: undefined, filter: true };
    await demoModule.storeDemoNames(dataDir);
  }

  const key = resolveApiKey({ ...settings, dataDir: configuredSettings.dataDir });
  redactSecrets = createRedactor({ ...configuredSettings, ...key });
  if (demo) log.info({ dataDir: settings.dataDir }, "the demo's data directory is removed at exit");

  const dibs = await createDibs({ ...settings, log });
  resources.defer(() => dibs.close());
  await demoModule?.pinFilterAtCapacity(dibs);

  const server = await startServer(dibs, { ...settings, ...key, log });
  resources.defer(() => server.close());
  const source = dibs.getSource();
  log.info({ url: server.url, source }, "listening");
  if (source === null) log.warn("no table is attached: checks are UNAVAILABLE until dibs attach");
  if (process.stdout.isTTY) printLinks(server.url, key.apiKey);

  log.info({ signal: await shutdownSignal }, "stopping");
}
