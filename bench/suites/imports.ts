import assert from "node:assert/strict";
import { join } from "node:path";
import { type Context, openContext, createTempDirectory } from "../context.ts";
import { createDibsDatabase, databaseKinds } from "../databases.ts";
import { measureSeconds, measureInterleaved } from "../measure.ts";
import { writeNames } from "../names.ts";
import { dibsCommand, getComparisonCommand, startProcess } from "../processes.ts";
import { type Row, formatCompact, type Table } from "../report.ts";

/** `dibs import` against direct driver inserts, including process startup. The large size is run once. */
export async function* runImportSuite(context: Context): AsyncGenerator<Table> {
  const rows: Row[] = [];
  for (const [nameCount, runCount] of [
    [context.names, context.runs],
    [context.largeNames, 1],
  ] as const) {
    const file = await writeNames(join(createTempDirectory(context), "names.txt"), 0, nameCount);
    const loaders = {
      async dibs(env: object) {
        const report = await startProcess([...dibsCommand, "import", "--json", file], env).finished;
        assert.equal(JSON.parse(report).imported, nameCount);
      },
      driver: (env: object) =>
        startProcess([...getComparisonCommand("driverInsert"), file], env).finished,
    };
    for (const kind of databaseKinds) {
      const { dibs, driver } = await measureInterleaved<
        keyof typeof loaders,
        (env: object) => Promise<unknown>
      >(runCount, loaders, async (loader) => {
        await using run = openContext(context);
        const { url } = await createDibsDatabase(run, kind, 0);
        return await measureSeconds(() => loader({ DIBS_DATABASE_URL: url }));
      });
      rows.push({
        workload: `${formatCompact(nameCount)} names into ${kind}`,
        unit: "s",
        dibs,
        comparison: { name: "driver inserts", value: driver },
        target: { atMost: kind === "SQLite" ? 2.5 : 3 },
      });
    }
  }
  yield { title: "Import", rows };
}
