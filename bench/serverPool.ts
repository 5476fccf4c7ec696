import assert from "node:assert/strict";
import type { Context } from "./context.ts";
import { createComparisonDatabase, createDibsDatabase, type DatabaseKind } from "./databases.ts";
import { getNameAt, numbering } from "./names.ts";
import type { RouteDatabase } from "./remoteDatabase.ts";
import {
  executeOperation,
  filterOffEnv,
  type Server,
  startComparisonServer,
  startDibs,
} from "./servers.ts";
import { workloads } from "./workloads.ts";

type ServerDefinition = { title: string } & (
  | { dibsEnv: object }
  | { script: string; args?: string[] }
);

/** The keys are the values of `--servers`. */
export const serverDefinitions = {
  dibs: { title: "Dibs", dibsEnv: {} },
  "filter-off": { title: "Filter off", dibsEnv: filterOffEnv },
  stale: { title: "100 ms staleness", dibsEnv: { DIBS_MAX_STALENESS_MS: 100 } },
  mercurius: { title: "Mercurius", script: "mercurius" },
  "mercurius-public": { title: "Mercurius, public", script: "mercurius", args: ["--public"] },
  apollo: { title: "Apollo", script: "apollo" },
  baseline: { title: "HTTP baseline", script: "httpBaseline" },
} satisfies Record<string, ServerDefinition>;

export type ServerName = keyof typeof serverDefinitions;

export interface ServerPool {
  /** Returns those of `names` that `--servers` selects. `dibs` is always selected. */
  getServers(names: ServerName[]): Promise<Record<string, Server>>;
}

async function assertCorrectResults(server: Server): Promise<void> {
  const names = [getNameAt(0), getNameAt(numbering.firstFree)];
  const results = await executeOperation(server, workloads.batch.query, { names });
  assert.deepEqual(results, [{ available: false }, { available: true }]);
}

/** Starts each server on first use, on a separate database of `context.names` names. */
export function createServerPool(
  context: Context,
  kind: DatabaseKind,
  routeDatabase: RouteDatabase = (database) => database,
): ServerPool {
  const servers = new Map<ServerName, Server>();

  async function startServer(name: ServerName): Promise<Server> {
    const definition: ServerDefinition = serverDefinitions[name];
    const createDatabase = "dibsEnv" in definition ? createDibsDatabase : createComparisonDatabase;
    const database = routeDatabase(await createDatabase(context, kind, context.names));
    const server =
      "dibsEnv" in definition
        ? await startDibs(context, database, definition.dibsEnv)
        : await startComparisonServer(context, definition.script, database, definition.args);
    if (name !== "baseline") await assertCorrectResults(server);
    return server;
  }

  return {
    async getServers(names) {
      const selectedServers: Record<string, Server> = {};
      for (const name of names) {
        if (name !== "dibs" && context.servers?.includes(name) === false) continue;
        if (!servers.has(name)) servers.set(name, await startServer(name));
        selectedServers[name] = servers.get(name)!;
      }
      return selectedServers;
    },
  };
}
