import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join, resolve } from "node:path";
import { Argument, InvalidArgumentError, Option, program } from "commander";
import { renderChart } from "./chart.ts";
import { type Context, openContext, type BenchmarkOptions } from "./context.ts";
import { type Grid, renderMarkdown, type Table } from "./report.ts";
import { serverDefinitions } from "./serverPool.ts";
import { runAttachSuite } from "./suites/attach.ts";
import { runCacheSuite } from "./suites/cache.ts";
import { runDeploymentsSuite } from "./suites/deployments.ts";
import { runFeaturesSuite } from "./suites/features.ts";
import { runFilterSuite } from "./suites/filter.ts";
import { runIdleSuite } from "./suites/idle.ts";
import { runImportSuite } from "./suites/imports.ts";
import { runMixedSuite } from "./suites/mixed.ts";
import { runNamespacesSuite } from "./suites/namespaces.ts";
import { runOperationsSuite } from "./suites/operations.ts";
import { remoteWorkloadNames, runRemoteSuite } from "./suites/remote.ts";
import { runScaleSuite } from "./suites/scale.ts";
import { runSoakSuite } from "./suites/soak.ts";
import { runThroughputSuite, throughputWorkloadNames } from "./suites/throughput.ts";
import { runUpgradeSuite } from "./suites/upgrade.ts";

const suites: Record<string, (context: Context) => AsyncIterable<Table | Grid>> = {
  sqlite: (context) => runThroughputSuite(context, "SQLite"),
  postgres: (context) => runThroughputSuite(context, "PostgreSQL"),
  remote: runRemoteSuite,
  deployments: runDeploymentsSuite,
  mixed: runMixedSuite,
  idle: runIdleSuite,
  filter: runFilterSuite,
  scale: runScaleSuite,
  cache: runCacheSuite,
  attach: runAttachSuite,
  features: runFeaturesSuite,
  namespaces: runNamespacesSuite,
  import: runImportSuite,
  upgrade: runUpgradeSuite,
  operations: runOperationsSuite,
  "soak-sqlite": (context) => runSoakSuite(context, "SQLite"),
  "soak-postgres": (context) => runSoakSuite(context, "PostgreSQL"),
};

const workloadNamesBySuite: Record<string, string[]> = {
  sqlite: throughputWorkloadNames,
  postgres: throughputWorkloadNames,
  remote: remoteWorkloadNames,
};

function parsePositiveInteger(text: string): number {
  const value = Number(text);
  if (Number.isInteger(value) && value > 0) return value;
  throw new InvalidArgumentError("Expected a positive integer, such as 3 or 1e6.");
}

program
  .name("npm run bench --")
  .description(
    "Measures Dibs against comparison servers. Needs Linux, two cores, wrk and PostgreSQL.",
  )
  .addArgument(
    new Argument("[suites...]", "default: all except the soak tests").choices(Object.keys(suites)),
  )
  .option("--seconds <count>", "duration of one run", parsePositiveInteger, 3)
  .option("--runs <count>", "runs to take the median of", parsePositiveInteger, 3)
  .option("--names <count>", "stored names", parsePositiveInteger, 1e6)
  .option("--large-names <count>", "stored names in the large cases", parsePositiveInteger, 1e7)
  .option(
    "--duration <seconds>",
    "duration of mixed (default: 60) or a soak test (default: 1800)",
    parsePositiveInteger,
  )
  .addOption(
    new Option(
      "--workloads <names...>",
      "run only these workloads of sqlite, postgres and remote",
    ).choices([...new Set(Object.values(workloadNamesBySuite).flat())]),
  )
  .addOption(
    new Option(
      "--servers <names...>",
      "run only dibs and these in sqlite, postgres, remote and deployments",
    ).choices(Object.keys(serverDefinitions)),
  )
  .option("--profile <directory>", "write a CPU profile of each Dibs process", (path) =>
    resolve(path),
  )
  .option("--out <directory>", "output directory for the results and the chart", "bench/results")
  .parse();

const { out, ...options } = program.opts<BenchmarkOptions & { out: string }>();
const hasSelectedWorkload = (suite: string) =>
  options.workloads?.some((name) => workloadNamesBySuite[suite]?.includes(name)) ?? true;
const suiteNames =
  program.args.length > 0
    ? program.args
    : Object.keys(suites).filter((name) => !name.startsWith("soak") && hasSelectedWorkload(name));
for (const name of suiteNames) {
  if (!hasSelectedWorkload(name)) {
    program.error(
      `error: the ${name} suite has none of --workloads ${options.workloads!.join(" ")}`,
    );
  }
}

const getResultPath = (suite: string) => join(out, `${suite}.json`);
mkdirSync(out, { recursive: true });

// The default signal action skips the exit handlers that stop the servers and PostgreSQL.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const machine = `Node ${process.version}, ${process.arch}, ${availableParallelism()} cores`;
console.log(`${machine}; the median of ${options.runs} runs of ${options.seconds} s.\n`);

for (const name of suiteNames) {
  console.error(`Running the ${name} suite…`);
  try {
    await using context = openContext(options);
    const tables: (Table | Grid)[] = [];
    for await (const table of suites[name]!(context)) {
      console.log(renderMarkdown(table, { includeTargets: true }));
      tables.push(table);
    }
    const result = { finishedAt: new Date(), machine, options, tables };
    // A partial run must not overwrite the results of a complete one.
    const resultName = options.workloads || options.servers ? `${name}-partial` : name;
    writeFileSync(getResultPath(resultName), JSON.stringify(result, null, 2));
    const sections = tables.map((table) => renderMarkdown(table, { includeTargets: false }));
    writeFileSync(join(out, `${resultName}.md`), sections.join("\n"));
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  }
}

const chartedPaths = ["sqlite", "postgres"].map(getResultPath).filter((path) => existsSync(path));
if (chartedPaths.length > 0) {
  const tables = chartedPaths.flatMap((path) => JSON.parse(readFileSync(path, "utf8")).tables);
  writeFileSync(join(out, "performance.svg"), renderChart(tables));
}
