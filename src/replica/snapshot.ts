import { randomUUID } from "node:crypto";
import { mkdir, open, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { crc32 } from "node:zlib";
import { CountingBloomFilter } from "../filter/index.ts";
import type { Cursor } from "../storage/keySource.ts";
import type { SizingPlan } from "./sizing.ts";

/** A filter and the cursor up to which it reflects the change feed. */
export interface Snapshot {
  filter: CountingBloomFilter;
  plan: SizingPlan;
  cursor: Cursor;
  /** When the table scan that built the filter ended. */
  builtAtMs: number;
}

// The file: a line `dibs-snapshot VERSION CRC32 JSON`, then the saved filter, which has its own
// version, hash seed and checksum.
const magic = "dibs-snapshot 2";
const maxHeaderBytes = 256 * 1024;
const abandonedAfterMs = 10 * 60_000;

/** `filter` must not change during the call. No fsync is needed: a torn file fails its checksum. */
export async function saveSnapshot(path: string, { filter, ...rest }: Snapshot): Promise<void> {
  const tempPathPrefix = `${path}.draft-`;
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await deleteAbandonedFiles(tempPathPrefix);
  function* generateChunks(): Generator<string | Uint8Array> {
    yield `${formatHeaderLine(JSON.stringify(rest))}\n`;
    yield* filter.save();
  }
  const tempPath = tempPathPrefix + randomUUID();
  try {
    await writeFile(tempPath, generateChunks(), { mode: 0o600 });
    await rename(tempPath, path);
  } finally {
    await rm(tempPath, { force: true });
  }
}

/** Deletes the temporary files of killed processes, but not one that a process is still writing. */
async function deleteAbandonedFiles(pathPrefix: string): Promise<void> {
  const directory = dirname(pathPrefix);
  for (const name of await readdir(directory)) {
    if (!name.startsWith(basename(pathPrefix))) continue;
    const path = join(directory, name);
    const stats = await stat(path, { throwIfNoEntry: false });
    if (stats && Date.now() - stats.mtimeMs > abandonedAfterMs) await rm(path, { force: true });
  }
}

/** Returns undefined if `path` does not exist. Throws if the file is corrupt. */
export async function loadSnapshot(path: string): Promise<Snapshot | undefined> {
  await using file = await open(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "ENOENT") throw error;
    return undefined;
  });
  if (!file) return undefined;
  const { buffer } = await file.read(Buffer.alloc(maxHeaderBytes), 0, maxHeaderBytes, 0);
  const headerBytes = buffer.indexOf("\n");
  const line = buffer.toString("utf8", 0, headerBytes);
  const json = line.slice(line.indexOf("{"));
  if (line !== formatHeaderLine(json)) {
    throw new Error(`Snapshot header of ${path} has a CRC mismatch or another format version.`);
  }
  const body = file.createReadStream({ start: headerBytes + 1, highWaterMark: 2 ** 20 });
  return { ...JSON.parse(json), filter: await CountingBloomFilter.load(body) };
}

function formatHeaderLine(json: string): string {
  return `${magic} ${crc32(json)} ${json}`;
}
