import { pipeline } from "node:stream/promises";
import { assertDatabaseExists, type DatabaseOptions } from "../storage/open.ts";
import { exportDump } from "../transfer/exportDump.ts";
import { exportUsers } from "../transfer/exportUsers.ts";
import type { OutputFormat } from "../transfer/formats/writeRecords.ts";
import { UsageError } from "./exitStatus.ts";
import { openWritableStore } from "./writableStore.ts";

export interface ExportFlags {
  format: OutputFormat;
  all?: boolean;
  namespace?: string;
}

export async function runExport(
  settings: DatabaseOptions,
  { format, all, namespace }: ExportFlags,
) {
  if (all && format !== "jsonl")
    throw new UsageError(`--all requires --format jsonl, not ${format}.`);
  if (all && namespace !== undefined)
    throw new UsageError("--all cannot be combined with --namespace.");
  // An empty export of a mistyped data directory could be mistaken for a backup.
  await assertDatabaseExists(settings);
  await using store = await openWritableStore(settings);
  try {
    await pipeline(all ? exportDump(store) : exportUsers(store, format, namespace), process.stdout);
  } catch (error) {
    // EPIPE means that a consumer such as `head` closed the pipe.
    if ((error as NodeJS.ErrnoException).code !== "EPIPE") throw error;
  }
}
