import { join } from "node:path";
import { type Context, openContext, createTempDirectory } from "../context.ts";
import { createDibsDatabase, type DatabaseKind, databaseKinds } from "../databases.ts";
import { measureThroughput } from "../load.ts";
import { writeNames } from "../names.ts";
import { executeSql } from "../postgres.ts";
import { dibsCommand, startProcess } from "../processes.ts";
import { type Row, formatCompact, type Table } from "../report.ts";
import {
  filterOffEnv,
  executeOperation,
  type Server,
  startDibs,
  startFilterOnAndOff,
} from "../servers.ts";
import { type Workload, workloads } from "../workloads.ts";

type ServerPair = { on: Server; off: Server };

/** Every name is Cyrillic, so none takes the ASCII fast path, and each has a skeleton. */
async function startUnicodeServers(context: Context, kind: DatabaseKind): Promise<ServerPair> {
  const { url } = await createDibsDatabase(context, kind, 0);
  const database = { url, nameCount: context.names, prefix: "юзер" };
  const settings = { DIBS_ALPHABET: "unicode", DIBS_DATABASE_URL: url };
  const file = await writeNames(
    join(createTempDirectory(context), "names.txt"),
    0,
    context.names,
    database.prefix,
  );
  await startProcess([...dibsCommand, "import", file], settings).finished;
  if (kind === "PostgreSQL") await executeSql(url, "VACUUM FREEZE ANALYZE");
  return {
    on: await startDibs(context, database, settings),
    off: await startDibs(context, database, { ...settings, ...filterOffEnv }),
  };
}

/** Mastodon's rule for usernames. */
const customPattern = "/^[a-z0-9_]+([.-]+[a-z0-9_]+)*$/i";
const reservedNameCount = 100_000;
/** Keeps a request below the body limit. */
const entriesPerUpdate = 5_000;

async function storeReservedNames(server: Server): Promise<void> {
  const query =
    "mutation ($entries: [String!]) { updatePolicy(addReserved: $entries) { minLength } }";
  for (let offset = 0; offset < reservedNameCount; offset += entriesPerUpdate) {
    const entries = Array.from(
      { length: entriesPerUpdate },
      (_, index) => `brand${offset + index}`,
    );
    await executeOperation(server, query, { entries });
  }
}

/** Compares a custom pattern and a long reserved list with the default policy. */
async function measurePolicies(parent: Context, kind: DatabaseKind): Promise<Row[]> {
  await using context = openContext(parent);
  const startServer = async (env = {}) =>
    startDibs(context, await createDibsDatabase(context, kind, context.names), env);
  const baseline = await startServer();
  const pattern = await startServer({ DIBS_PATTERN: customPattern });
  const reserved = await startServer();
  await storeReservedNames(reserved);

  const rows: Row[] = [];
  for (const [workload, patternTarget] of [
    [workloads.check, 0.9],
    [workloads.batch, 0.6],
  ] as const) {
    const rate = await measureThroughput(context, {
      baseline: [baseline, workload],
      pattern: [pattern, workload],
      reserved: [reserved, workload],
    });
    const createRow = (policy: string, dibs: number, atLeast: number): Row => ({
      workload: `${workload.title}, ${policy}`,
      unit: "requests/s",
      dibs,
      comparison: { name: "default policy", value: rate.baseline! },
      target: { atLeast },
    });
    rows.push(
      createRow("custom pattern", rate.pattern!, patternTarget),
      createRow(`${formatCompact(reservedNameCount)} reserved names`, rate.reserved!, 0.9),
    );
  }
  return rows;
}

async function measureFeatures(parent: Context, kind: DatabaseKind): Promise<Row[]> {
  await using context = openContext(parent);
  const ascii = await startFilterOnAndOff(context, kind, context.names);
  const unicode = await startUnicodeServers(context, kind);

  /** Compares the throughput of each feature with that of `baseline` on the ASCII server. */
  async function compareWithBaseline(
    name: string,
    baseline: Workload,
    features: [ServerPair, Workload, number?][],
  ): Promise<Row[]> {
    const targets: Record<string, [Server, Workload]> = { baseline: [ascii.on, baseline] };
    for (const [{ on, off }, workload] of features) {
      targets[workload.title] = [on, workload];
      targets[`${workload.title} off`] = [off, workload];
    }
    const rate = await measureThroughput(context, targets);
    return features.map(([, { title }, atLeast]) => ({
      workload: title,
      unit: "requests/s",
      dibs: rate[title]!,
      filterOff: rate[`${title} off`],
      comparison: { name, value: rate.baseline! },
      target: atLeast ? { atLeast } : undefined,
    }));
  }

  return [
    ...(await compareWithBaseline("minimal check", workloads.check, [
      [ascii, workloads.suggest, 1 / 3],
      [ascii, workloads.suggestTaken],
    ])),
    ...(await compareWithBaseline("ASCII", workloads.batch, [
      [unicode, { ...workloads.batch, title: "100 Cyrillic names a request" }, 0.5],
    ])),
    ...(await compareWithBaseline("register", workloads.register, [
      [ascii, workloads.hold, 0.5],
      [ascii, workloads.rename, 0.5],
    ])),
  ];
}

/** Suggestions, the Unicode alphabet, holds, renames and policies, each compared with its baseline workload. */
export async function* runFeaturesSuite(context: Context): AsyncGenerator<Table> {
  for (const kind of databaseKinds) {
    yield {
      title: `Features on ${kind}, ${formatCompact(context.names)} names`,
      rows: [...(await measureFeatures(context, kind)), ...(await measurePolicies(context, kind))],
    };
  }
}
