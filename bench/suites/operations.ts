import { join } from "node:path";
import { username } from "better-auth/plugins";
import Sqlite from "better-sqlite3";
import { connectDibs } from "../../src/remote/index.ts";
import { createAuth } from "../../test/integrations/betterAuth/createAuth.ts";
import { type Context, openContext, createTempDirectory } from "../context.ts";
import { createDibsDatabase, type DatabaseKind, databaseKinds } from "../databases.ts";
import { computeMedian, measureSeconds } from "../measure.ts";
import { getNameAt, createNewName, allocateNameIndexes, writeNames } from "../names.ts";
import { measureCommandSeconds } from "../processes.ts";
import { formatCompact, formatNumber, type Grid } from "../report.ts";
import {
  apiKey,
  executeOperation,
  filterOffEnv,
  requestPath,
  type Server,
  startDibs,
} from "../servers.ts";
import { workloads } from "../workloads.ts";

type Milliseconds = Record<string, number>;

/** Returns the median of sequential calls, which stop after 200 calls or one second. */
async function measureMedianMs(operation: (index: number) => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  for (
    let elapsedSeconds = 0;
    times.length < 200 && elapsedSeconds < 1;
    elapsedSeconds += times.at(-1)!
  ) {
    times.push(await measureSeconds(() => operation(times.length)));
  }
  return 1000 * computeMedian(times);
}

async function measureApi(server: Server, hasFilter: boolean): Promise<Milliseconds> {
  const execute = (query: string, name?: string) => executeOperation(server, query, { name });
  const executeField = (kind: string, text: string, name: string) =>
    execute(`${kind} ($name: String!) { ${text} }`, name);
  const refusal = "{ refusal { code } }";
  const { pageInfo } = await execute("{ users(first: 500) { pageInfo { endCursor } } }");
  const createHold = async () => (await execute(workloads.hold.query, createNewName())).hold.token;
  const tokens = await Promise.all(Array.from({ length: 200 }, createHold));
  const getStoredName = (index: number) => getNameAt(200 + index);

  const dibs = connectDibs({ url: `${server.url}/graphql`, apiKey });
  // Better Auth's own tables are in memory and its password hash is disabled.
  const withPlugin = await createAuth(dibs, new Sqlite(":memory:"));
  const withoutPlugin = await createAuth(dibs, new Sqlite(":memory:"), { plugins: [username()] });
  async function signUp(application: typeof withPlugin): Promise<void> {
    const { status, body } = await application.signUp(createNewName());
    if (status !== 200) throw new Error(`A sign-up returned ${status} ${JSON.stringify(body)}`);
  }

  const accountDatabase = new Sqlite(":memory:");
  await createAuth(dibs, accountDatabase);
  accountDatabase.exec(`
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10000)
    INSERT INTO user (id, name, email, emailVerified, createdAt, updatedAt, username)
    SELECT hex(randomblob(16)), '', n || '@example.com', 0, date(), date(), 'member' || n FROM numbers`);
  async function syncAccounts(index: number): Promise<void> {
    const { auth } = await createAuth(dibs.namespace(`accounts${index}`), accountDatabase);
    const { registered } = await auth.api.syncUsernames();
    if (registered !== 10_000)
      throw new Error(`syncUsernames registered ${registered} of 10,000 accounts.`);
  }

  const operations: Record<string, (index: number) => Promise<unknown>> = {
    "usernameAvailable, free": () => execute(workloads.check.query, createNewName()),
    "usernameAvailable, taken": (index) => execute(workloads.check.query, getStoredName(index)),
    suggestions: (index) => execute(workloads.suggest.query, getStoredName(index)),
    "usernamesAvailable, 100 free": () =>
      executeOperation(server, workloads.batch.query, {
        names: Array.from({ length: 100 }, createNewName),
      }),
    user: (index) => executeField("query", "user(username: $name) { id }", getStoredName(index)),
    "users, a page of 50": () =>
      executeField(
        "query",
        "users(after: $name) { nodes { id username createdAt } }",
        pageInfo.endCursor,
      ),
    checkCounts: () => execute("{ checkCounts { total } }"),
    registerUser: () => execute(workloads.register.query, createNewName()),
    holdUsername: createHold,
    releaseHold: (index) => executeField("mutation", "releaseHold(token: $name)", tokens[index]),
    deleteUser: (index) =>
      executeField("mutation", `deleteUser(username: $name) ${refusal}`, getNameAt(index)),
    renameUser: async () =>
      executeOperation(server, workloads.rename.query, { id: user.id, name: createNewName() }),
    "connectDibs: usernameAvailable": () => dibs.usernameAvailable(createNewName()),
    "connectDibs: registerUser": () => dibs.registerUser({ username: createNewName() }),
    "connectDibs: setUsername": () =>
      dibs.setUsername({ externalId: "benchmark", username: createNewName() }),
    "Better Auth: sign-up without the plugin": () => signUp(withoutPlugin),
    "Better Auth: sign-up": () => signUp(withPlugin),
    "Better Auth: /is-username-available": () =>
      withPlugin.post("/is-username-available", { username: createNewName() }),
    "GET /readyz": () => requestPath(server, "/readyz"),
    "GET /metrics": () => requestPath(server, "/metrics"),
    ...(hasFilter && {
      filter: () => execute("{ filter { keys fill saturatedCounters expectedFalsePositiveRate } }"),
      explain: (index: number) =>
        executeField("query", "explain(username: $name) { block exists }", getStoredName(index)),
      reconcile: () => execute("mutation { reconcile { keys } }"),
      reconfigureFilter: (index: number) =>
        execute(
          `mutation { reconfigureFilter(falsePositiveRate: ${index % 2 ? 0.01 : 0.005}) { keys } }`,
        ),
    }),
    // Last, because it adds names.
    "Better Auth: syncUsernames, 10,000 accounts": syncAccounts,
  };
  const { user } = await execute(workloads.register.query, createNewName());

  const times: Milliseconds = {};
  for (const [name, operation] of Object.entries(operations))
    times[name] = await measureMedianMs(operation);
  await dibs.close();
  return times;
}

async function measureCommands(context: Context, url: string): Promise<Milliseconds> {
  const file = await writeNames(
    join(createTempDirectory(context), "names.txt"),
    allocateNameIndexes(1000),
    1000,
  );
  const measureCommandMs = async (...args: string[]) =>
    1000 * (await measureCommandSeconds(url, args));
  return {
    "dibs status": await measureCommandMs("status"),
    "dibs check": await measureCommandMs("check", createNewName()),
    "dibs export": await measureCommandMs("export"),
    "dibs import --dry-run, 1,000 names": await measureCommandMs("import", "--dry-run", file),
    "dibs import, 1,000 names": await measureCommandMs("import", file),
  };
}

async function measureAll(
  parent: Context,
  kind: DatabaseKind,
  nameCount: number,
  hasFilter: boolean,
): Promise<Milliseconds> {
  await using context = openContext(parent);
  const database = await createDibsDatabase(context, kind, nameCount);
  const commands = hasFilter ? await measureCommands(context, database.url) : {};
  const startedAt = performance.now();
  const server = await startDibs(context, database, hasFilter ? {} : filterOffEnv);
  const startMs = performance.now() - startedAt;
  return {
    ...(await measureApi(server, hasFilter)),
    "dibs serve, until ready": startMs,
    "dibs serve, to stop": 1000 * (await measureSeconds(async () => server[Symbol.asyncDispose]())),
    ...commands,
  };
}

/** Every operation and command, on a large database against one of 1,000 names. */
export async function* runOperationsSuite(context: Context): AsyncGenerator<Grid> {
  const columns: Record<string, Milliseconds> = {};
  for (const kind of databaseKinds) {
    const largeTitle = `${kind}, ${formatCompact(context.largeNames)}`;
    columns[`${kind}, 1K`] = await measureAll(context, kind, 1000, true);
    columns[largeTitle] = await measureAll(context, kind, context.largeNames, true);
    columns[`${largeTitle}, filter off`] = await measureAll(
      context,
      kind,
      context.largeNames,
      false,
    );
  }
  const durations = Object.values(columns);
  yield {
    title: "Milliseconds for each operation, by the number of stored names",
    header: ["Operation", ...Object.keys(columns)],
    cells: Object.keys(durations[0]!).map((name) => [
      name,
      ...durations.map((column) => (name in column ? formatNumber(column[name]!, 2) : "")),
    ]),
  };
}
