import pg from "pg";
import { type Context, openContext } from "../context.ts";
import { createDibsDatabase } from "../databases.ts";
import { measureThroughput } from "../load.ts";
import { measureSeconds, measureInterleaved } from "../measure.ts";
import { nameSql, createNewName } from "../names.ts";
import { executeSql } from "../postgres.ts";
import { measureCommandSeconds } from "../processes.ts";
import { type Row, formatCompact, type Table } from "../report.ts";
import { startDibs } from "../servers.ts";
import { workloads } from "../workloads.ts";

const attachArguments = ["attach", "--table", "users", "--column", "username"];

/** An application's database. Its `users` table has no index that Dibs can use. */
async function createApplicationDatabase(context: Context, nameCount: number): Promise<string> {
  const { url } = await createDibsDatabase(context, "PostgreSQL", 0);
  await executeSql(
    url,
    `CREATE TABLE users AS SELECT ${nameSql} AS username FROM generate_series(0::bigint, ${nameCount - 1}) i`,
    "CREATE UNIQUE INDEX ON users (username)",
    "VACUUM FREEZE ANALYZE users",
  );
  return url;
}

/** Microseconds a row, for one client that commits each statement. */
async function measureInsertMicroseconds(
  url: string,
  rowsPerStatement: number,
  seconds: number,
): Promise<number> {
  const client = new pg.Client(url);
  await client.connect();
  const insert = { name: "insert", text: "INSERT INTO users SELECT unnest($1::text[])" };
  let [elapsedSeconds, rows] = [0, 0];
  for (; elapsedSeconds < seconds; rows += rowsPerStatement) {
    const values = [Array.from({ length: rowsPerStatement }, createNewName)];
    elapsedSeconds += await measureSeconds(() => client.query({ ...insert, values }));
  }
  await client.end();
  return (1e6 * elapsedSeconds) / rows;
}

async function measureCommands(
  parent: Context,
  nameCount: number,
): Promise<Record<string, number>> {
  await using context = openContext(parent);
  const url = await createApplicationDatabase(context, nameCount);
  return {
    "dibs attach --print": await measureCommandSeconds(url, [...attachArguments, "--print"]),
    "dibs attach": await measureCommandSeconds(url, attachArguments),
    "dibs detach": await measureCommandSeconds(url, ["detach"]),
  };
}

/** Serves the same names from `sourceCount` tables. */
async function startWithSources(context: Context, sourceCount: number) {
  const { url } = await createDibsDatabase(context, "PostgreSQL", 0);
  for (let index = 0; index < sourceCount; index++) {
    const table = `names_${index}`;
    await executeSql(
      url,
      `CREATE TABLE ${table} AS SELECT ${nameSql} AS username
       FROM generate_series(${index}::bigint, ${context.names - 1}, ${sourceCount}) i`,
      `CREATE UNIQUE INDEX ON ${table} (username)`,
    );
    await measureCommandSeconds(url, ["attach", "--table", table, "--column", "username"]);
  }
  await executeSql(url, "VACUUM FREEZE ANALYZE");
  return startDibs(context, { url, nameCount: context.names });
}

async function measureSources(parent: Context): Promise<Row[]> {
  await using context = openContext(parent);
  const oneSource = await startWithSources(context, 1);
  const threeSources = await startWithSources(context, 3);
  const rows: Row[] = [];
  for (const workload of [workloads.check, workloads.batch]) {
    const rate = await measureThroughput(context, {
      oneSource: [oneSource, workload],
      threeSources: [threeSources, workload],
    });
    rows.push({
      workload: workload.title,
      unit: "requests/s",
      dibs: rate.threeSources!,
      comparison: { name: "one source", value: rate.oneSource! },
      target: { atLeast: 0.8 },
    });
  }
  return rows;
}

/** Measures checks over three sources, the overhead on an application's inserts, and the commands. */
export async function* runAttachSuite(context: Context): AsyncGenerator<Table> {
  yield {
    title: `Checks against ${formatCompact(context.names)} names in three attached sources`,
    rows: await measureSources(context),
  };

  const urls = {
    plain: await createApplicationDatabase(context, context.names),
    indexOnly: await createApplicationDatabase(context, context.names),
    attached: await createApplicationDatabase(context, context.names),
  };
  await measureCommandSeconds(urls.attached, attachArguments);
  await measureCommandSeconds(urls.indexOnly, attachArguments);
  await executeSql(urls.indexOnly, "ALTER TABLE users DISABLE TRIGGER USER");

  const rows: Row[] = [];
  for (const [workload, rowsPerStatement] of [
    ["One row a statement", 1],
    ["1,000 rows a statement", 1000],
  ] as const) {
    const cost = await measureInterleaved(context.runs, urls, (url) =>
      measureInsertMicroseconds(url, rowsPerStatement, context.seconds / 3),
    );
    const row = { workload, unit: "µs a row", dibs: cost.attached };
    rows.push(
      { ...row, comparison: { name: "not attached", value: cost.plain } },
      { ...row, comparison: { name: "the index without the triggers", value: cost.indexOnly } },
    );
  }
  yield {
    title: `An application's inserts into an attached table of ${formatCompact(context.names)} names`,
    rows,
  };

  const small = await measureCommands(context, 1000);
  const large = await measureCommands(context, context.largeNames);
  yield {
    title: `Attaching a table of ${formatCompact(context.largeNames)} names`,
    rows: Object.entries(large).map(([workload, dibs]) => ({
      workload,
      unit: "s",
      dibs,
      comparison: { name: "1K names", value: small[workload]! },
    })),
  };
}
