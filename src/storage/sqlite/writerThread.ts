import { parentPort, workerData } from "node:worker_threads";
import { Mutex } from "async-mutex";
import { createBirpc } from "birpc";
import { getErrorMessage } from "../../errors.ts";
import { WriteConflictError } from "../errors.ts";
import { createFileMovedError, type DatabaseFile, hasMoved } from "./file.ts";
import { openWriter, type Writer } from "./writer.ts";

export type WriterThread = { execute: typeof execute };

/** A retry cannot resolve the violation of an index that the operator added. */
const builtInUniqueIndexPattern =
  /: claims\.(id|token_hash|(key|skeleton|external_id), claims\.namespace(, claims\.(key|skeleton)_tiebreaker)?)$/;

const queueTimeoutMs = 5_000;
const checkpointDelayMs = 250;
const file = workerData as DatabaseFile;

if (hasMoved(file)) throw createFileMovedError(file);
const { writer, connection } = await openWriter(file.path);
// A concurrent call would join the open transaction and be rolled back with it.
const mutex = new Mutex();
let checkpointTimer: NodeJS.Timeout | undefined;

/** Rejects with the error's kind as `cause`, because structured cloning drops its class and code. */
function execute(method: keyof Writer, args: unknown[], queuedAtMs: number): Promise<unknown> {
  return mutex.runExclusive(async () => {
    try {
      // SQLite itself checkpoints on close only if no other connection is open.
      if (method === "close") checkpointWal();
      if (Date.now() - queuedAtMs > queueTimeoutMs)
        throw new Error(`${method} was queued for more than ${queueTimeoutMs} ms.`);
      if (hasMoved(file)) throw createFileMovedError(file);
      const result: unknown = await Reflect.apply(writer[method], writer, args);
      // A write to a file that moved meanwhile must not be acknowledged.
      if (hasMoved(file)) throw createFileMovedError(file);
      return result;
    } catch (error) {
      if (connection.inTransaction) connection.exec("ROLLBACK");
      throw new Error(getErrorMessage(error).trim(), { cause: classifyError(error) });
    } finally {
      // A copy of the file omits its WAL, so checkpoint when writes pause. Periodic maintenance
      // calls also start the timer, which covers other processes' writes.
      checkpointTimer ??= setTimeout(
        () => void mutex.runExclusive(checkpointWal),
        checkpointDelayMs,
      );
      if (["commit", "insertUsers", "addExternalIds"].includes(method)) checkpointTimer.refresh();
    }
  });
}

function classifyError(error: unknown): "conflict" | "invalidRow" | undefined {
  if (error instanceof WriteConflictError) return "conflict";
  const { code = "" } = error as { code?: string };
  const isDuplicate = /^SQLITE_CONSTRAINT_(UNIQUE|PRIMARYKEY)$/.test(code);
  if (isDuplicate && builtInUniqueIndexPattern.test(getErrorMessage(error))) return "conflict";
  return /^SQLITE_(CONSTRAINT|TOOBIG|MISMATCH)/.test(code) ? "invalidRow" : undefined;
}

function checkpointWal(): void {
  checkpointTimer = undefined;
  try {
    if (!hasMoved(file)) connection.pragma("wal_checkpoint(PASSIVE)");
  } catch {
    // The commits remain durable in the WAL.
  }
}

createBirpc<object, WriterThread>(
  { execute },
  {
    post: (message) => parentPort!.postMessage(message),
    on: (listener) => parentPort!.on("message", listener),
  },
);
