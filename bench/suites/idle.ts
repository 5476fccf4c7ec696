import { setTimeout as sleep } from "node:timers/promises";
import { type Context, openContext } from "../context.ts";
import { createDibsDatabase } from "../databases.ts";
import { countLoggedStatements, executeSql } from "../postgres.ts";
import type { Table } from "../report.ts";
import { filterOffEnv, startDibs } from "../servers.ts";

async function measureStatementRate(parent: Context, env: object): Promise<number> {
  await using context = openContext(parent);
  const database = await createDibsDatabase(context, "PostgreSQL", 1000);
  const name = new URL(database.url).pathname.slice(1);
  await executeSql(database.url, `ALTER DATABASE ${name} SET log_statement = 'all'`);
  await startDibs(context, database, env);
  await sleep(1000 * context.seconds);
  const initialCount = await countLoggedStatements();
  if (initialCount === 0) throw new Error("PostgreSQL logged none of Dibs's startup statements.");
  const seconds = context.seconds * context.runs;
  await sleep(1000 * seconds);
  return ((await countLoggedStatements()) - initialCount) / seconds;
}

/** Counts the statements that PostgreSQL receives from an instance with no requests. */
export async function* runIdleSuite(context: Context): AsyncGenerator<Table> {
  const row = {
    workload: "Statements",
    unit: "statements/s",
    dibs: await measureStatementRate(context, {}),
    filterOff: await measureStatementRate(context, filterOffEnv),
    target: { atMost: 1 },
  };
  yield { title: "An idle instance on PostgreSQL", rows: [row] };
}
