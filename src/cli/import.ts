import { createReadStream, fstatSync, type Stats, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { resolve } from "node:path";
import { addAbortSignal, type Readable } from "node:stream";
import { getErrorMessage, SetupError } from "../errors.ts";
import { createPolicy, type PolicyOptions } from "../policy/policy.ts";
import {
  type BatchOutcome,
  createEmptyOutcome,
  type ImportCounts,
  importRows,
} from "../registry/importer.ts";
import { type DatabaseOptions, locateDatabase } from "../storage/open.ts";
import type { ColumnOptions } from "../transfer/columns.ts";
import { groupByKey } from "../transfer/groupByKey.ts";
import { deferRowsWithoutId } from "../transfer/deferRowsWithoutId.ts";
import { refuseInvalidNames } from "../transfer/refuseInvalidNames.ts";
import { assignNamespace, readRows } from "../transfer/readRows.ts";
import { createDumpRestorer } from "../transfer/restoreDump.ts";
import { openDryRun } from "./dryRun.ts";
import { exitStatus, UsageError } from "./exitStatus.ts";
import { loadPolicies, prepareSkeletons } from "./importPolicy.ts";
import { openWritableStore } from "./writableStore.ts";
import { createProgressLine } from "./progress.ts";
import { openRejectsFile, writeRejectsToStderr } from "./rejects.ts";
import { escapeControlCharacters } from "./terminal.ts";
import { getInvocationDirectory } from "./settings.ts";
import { waitForShutdownSignal } from "./shutdownSignal.ts";

export interface ImportFlags extends ColumnOptions {
  encoding: string;
  namespace?: string;
  null?: string[];
  allowOffPolicy?: boolean;
  dryRun?: boolean;
  rejects?: string;
  json?: boolean;
}

interface Input {
  stream: Readable;
  stats: Stats;
  /** Only a regular file can be read twice. */
  reopen?: () => Readable;
}

const maxDateWarnings = 10;

async function openInput(file: string): Promise<Input> {
  if (file === "-") return { stream: process.stdin, stats: fstatSync(0) };
  const path = resolve(getInvocationDirectory(), file);
  const handle = await open(path).catch((error: NodeJS.ErrnoException) => {
    const cause = error.code === "ENOENT" ? "there is no such file." : getErrorMessage(error);
    throw new SetupError(`Cannot read ${path}: ${cause}`);
  });
  const stats = await handle.stat();
  if (stats.isFile() && !path.startsWith("/dev/")) {
    return { stream: handle.createReadStream(), stats, reopen: () => createReadStream(path) };
  }
  if (!stats.isDirectory()) return { stream: handle.createReadStream(), stats };
  await handle.close();
  throw new SetupError(`Cannot read ${path}: it is a directory.`);
}

function validateRejectsPath(rejectsPath: string, input: Stats, database: DatabaseOptions): void {
  const getStats = (path: string) => statSync(path, { throwIfNoEntry: false });
  const location = locateDatabase(database);
  const protectedFiles = [input, location.kind === "sqlite" ? getStats(location.path) : undefined];
  const rejects = getStats(rejectsPath);
  if (
    rejects?.isFile() &&
    protectedFiles.some((file) => file?.ino === rejects.ino && file.dev === rejects.dev)
  ) {
    throw new UsageError(
      "--rejects would overwrite the input or the database. Specify another file.",
    );
  }
}

const formatCount = (count: number) => count.toLocaleString("en");

function formatSummary(counts: ImportCounts): string {
  const { imported, offPolicy, existing, externalIdsAdded, rejected } = counts;
  const addedText =
    externalIdsAdded > 0 ? ` (${formatCount(externalIdsAdded)} given an externalId)` : "";
  return (
    `${formatCount(imported)} imported (${formatCount(offPolicy)} off policy), ` +
    `${formatCount(existing)} existing${addedText}, ${formatCount(rejected)} rejected`
  );
}

export async function runImport(
  file: string,
  settings: DatabaseOptions & PolicyOptions,
  { namespace, allowOffPolicy, dryRun = false, rejects, json, ...formatOptions }: ImportFlags,
): Promise<void> {
  await using resources = new AsyncDisposableStack();
  const configuredPolicy = createPolicy(settings);
  const input = await openInput(file);
  resources.defer(() => void input.stream.destroy());
  const rejectsPath = rejects && resolve(getInvocationDirectory(), rejects);
  if (rejectsPath) validateRejectsPath(rejectsPath, input.stats, settings);

  const abortController = new AbortController();
  void waitForShutdownSignal().then(() =>
    abortController.abort(new SetupError("The import was interrupted.")),
  );
  const store = dryRun ? undefined : resources.use(await openWritableStore(settings));
  const target = store ?? (await openDryRun(settings, resources));
  const reportRejects = rejectsPath
    ? await openRejectsFile(rejectsPath, resources)
    : writeRejectsToStderr;

  const counts: ImportCounts = { ...createEmptyOutcome(), rejected: 0 };
  const progress = createProgressLine();
  function notify(message: string): void {
    progress.clear();
    console.error(escapeControlCharacters(message));
  }
  const policies = await loadPolicies(configuredPolicy, target, notify);
  const getPolicy = (namespace: string) => policies.getPolicy(namespace);
  const { skeletonRule } = policies.sharedPolicy;
  if (store && skeletonRule)
    await prepareSkeletons(store, skeletonRule, resources, abortController);
  const restorer = createDumpRestorer(target, policies, resources);
  let invalidDateCount = 0;
  const fileRows = readRows(addAbortSignal(abortController.signal, input.stream), {
    ...formatOptions,
    nullTexts: formatOptions.null,
    allowOffPolicy,
    isAllowedName: (username, rowNamespace) =>
      !getPolicy(rowNamespace || namespace || "").validateUsername(username, true).refusal,
    notify,
    onDateError(line, problem) {
      if (++invalidDateCount > maxDateWarnings) return;
      notify(`line ${line}: warning: the createdAt is ignored, since it ${problem}`);
    },
    onDumpRecords(records) {
      // Its policies and id sequence belong to the whole database.
      if (namespace)
        throw new UsageError("--namespace cannot be used with a file from export --all.");
      return restorer.consumeRecords(records);
    },
    reopenInput: input.reopen,
  });
  const rows = namespace ? assignNamespace(fileRows, namespace) : fileRows;
  const acceptedRows = allowOffPolicy ? rows : refuseInvalidNames(rows, getPolicy);
  async function onBatch({ rejected, ...outcome }: BatchOutcome): Promise<void> {
    counts.imported += outcome.imported;
    counts.offPolicy += outcome.offPolicy;
    counts.existing += outcome.existing;
    counts.externalIdsAdded += outcome.externalIdsAdded;
    counts.rejected += rejected.length;
    if (rejected.length > 0) {
      if (!rejectsPath) progress.clear();
      await reportRejects(rejected);
    }
    progress.show(formatSummary(counts));
    // Rows can still be buffered after the input has ended.
    abortController.signal.throwIfAborted();
  }
  try {
    const batches = groupByKey(deferRowsWithoutId(acceptedRows));
    await importRows(batches, { target, getPolicy, alwaysCheckConflictsFirst: dryRun, onBatch });
    for await (const rejected of restorer.restoreClaims()) {
      await onBatch({ ...createEmptyOutcome(), rejected });
    }
    progress.clear();
  } catch (error) {
    progress.clear();
    if (counts.imported + counts.externalIdsAdded > 0 && !dryRun) {
      console.error(`${formatSummary(counts)} so far. Import the file again to resume.`);
    }
    throw abortController.signal.aborted ? abortController.signal.reason : error;
  }

  if (invalidDateCount > 0) {
    notify(
      `Rows with an invalid createdAt, which get the current time: ${formatCount(invalidDateCount)}.`,
    );
  }
  const { restoredCount: restored } = restorer;
  const restoredText =
    restored === undefined ? "" : `, ${formatCount(restored)} holds and cooldowns restored`;
  const dryRunText = dryRun ? " This was a dry run: nothing was stored." : "";
  console.log(
    json
      ? JSON.stringify({ ...counts, restored })
      : `${formatSummary(counts)}${restoredText}.${dryRunText}`,
  );
  restorer.assertComplete();
  if (counts.rejected > 0) process.exitCode = exitStatus.rejectedRows;
}
