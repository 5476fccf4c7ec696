import { getOutdatedVersions } from "../registry/computedColumns.ts";
import type { Reconciliation } from "../replica/types.ts";
import { assertDatabaseExists, type DatabaseOptions, readDatabaseStatus } from "../storage/open.ts";
import type { DatabaseStatus, RowCount } from "../storage/status.ts";
import { exitStatus } from "./exitStatus.ts";
import { escapeControlCharacters } from "./terminal.ts";

type StatusSettings = DatabaseOptions & { requireAttached: boolean };
type StoredReconciliation = Omit<Reconciliation, "finishedAt"> & { finishedAt: string };
type StatusReport = ReturnType<typeof createReport>;

export async function runStatus(settings: StatusSettings, { json }: { json?: boolean }) {
  await assertDatabaseExists(settings);
  const status = await readDatabaseStatus(settings);
  const report = createReport(status, settings.requireAttached);
  console.log(json ? JSON.stringify(report) : formatReport(report));
  if (!report.isHealthy) process.exitCode = exitStatus.failure;
}

function createReport(status: DatabaseStatus, requireAttached: boolean) {
  const { database, schema, contents } = status;
  const problems = [...findProblems(status, requireAttached)];
  const lastReport = contents?.settings.reconciliation?.lastReport ?? null;
  return {
    isHealthy: problems.length === 0,
    problems,
    database,
    schema,
    isAttached: contents && contents.settings.attached !== undefined,
    sources: contents?.sources ?? null,
    rowCounts: contents?.rowCounts ?? null,
    feed: contents?.feed ?? null,
    lastReconciliation: lastReport as StoredReconciliation | null,
  };
}

function* findProblems(status: DatabaseStatus, requireAttached: boolean): Generator<string> {
  if (!status.contents) {
    const names = status.schema.pendingMigrations.join(", ");
    yield `The migrations ${names} are pending. Back up the database and run dibs serve.`;
    return;
  }
  const { settings, sources, feed } = status.contents;
  if (sources.length === 0 && requireAttached) {
    yield "DIBS_REQUIRE_ATTACHED is set, but no table is attached. Run dibs attach.";
  } else if (sources.length === 0 && settings.attached !== undefined) {
    yield "There is no source, so checks are UNAVAILABLE. Run dibs attach or dibs detach --use-claims.";
  } else if (!feed.areTriggersValid && sources.every(({ problem }) => problem === null)) {
    yield "The change feed's triggers are missing or modified. Run dibs serve to repair them.";
  }
  for (const { table, column, problem, remedy } of sources) {
    if (problem !== null) yield `${table}.${column}: ${problem} ${remedy}`;
  }
  const isBackfilling = settings.skeletonVersion?.includes("@");
  if (sources.length === 0 && (isBackfilling || getOutdatedVersions(settings, null).length > 0)) {
    yield "The stored keys or skeletons are not yet recomputed. Run dibs serve until it is ready.";
  }
}

const formatCount = ({ value, isEstimate }: RowCount) =>
  `${isEstimate ? "about " : ""}${value.toLocaleString("en")}`;

const formatBytes = (byteCount: number) => `${(byteCount / 1e6).toFixed(1)} MB`;

function formatSource(source: NonNullable<StatusReport["sources"]>[number]): string {
  const { table, column, predicate, namespace, namespaceColumn, rowCount } = source;
  const details = [
    source.problem === null ? "healthy" : "unhealthy",
    rowCount && `rows in the table: ${formatCount(rowCount)}`,
    namespace && `namespace ${JSON.stringify(namespace)}`,
    namespaceColumn && `namespace column ${namespaceColumn}`,
    source.filterMode === "bypass" && "bypasses the filter",
  ];
  const name = `${table}.${column}${predicate ? ` where ${predicate}` : ""}`;
  return `${name} (${details.filter(Boolean).join(", ")})`;
}

function formatReconciliation(report: StoredReconciliation | null): string {
  if (!report) return "none yet";
  const { finishedAt, keys, countersTooLow, countersTooHigh } = report;
  return `${finishedAt}, keys: ${keys}, counters too low: ${countersTooLow}, too high: ${countersTooHigh}`;
}

function formatReport(report: StatusReport): string {
  const { database, schema, sources, rowCounts, feed } = report;
  const product = database.kind === "sqlite" ? "SQLite" : "PostgreSQL";
  const lines = [
    ["Database", `${product} ${database.version}, ${database.location}`],
    ["Schema", `${schema.version}, ${formatBytes(database.sizeBytes)}`],
  ];
  if (sources && rowCounts && feed) {
    if (sources.length === 0) lines.push(["Source", report.isAttached ? "none" : "claims"]);
    const counts = Object.entries(rowCounts).map(
      ([name, count]) => `${name}: ${formatCount(count)}`,
    );
    const feedSize = feed.sizeBytes === null ? "" : `, ${formatBytes(feed.sizeBytes)}`;
    lines.push(
      ...sources.map((source) => ["Source", formatSource(source)]),
      ["Rows", counts.join(", ")],
      ["Change feed", `rows: ${formatCount(feed.rowCount)}${feedSize}`],
      ["Reconciliation", formatReconciliation(report.lastReconciliation)],
    );
  }
  lines.push(
    ["Health", report.isHealthy ? "healthy" : "unhealthy"],
    ...report.problems.map((problem) => ["Problem", problem]),
  );
  return lines
    .map(([label, text]) => label!.padEnd(16) + escapeControlCharacters(text!))
    .join("\n");
}
