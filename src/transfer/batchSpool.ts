import { mkdtempDisposable, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

export interface BatchSpool<Item> {
  writeBatch(items: Item[]): Promise<void>;
  readBatches(): AsyncGenerator<Item[]>;
}

/** Buffers batches as JSON in a temporary directory, which is deleted with `resources`. */
export function createBatchSpool<Item>(resources: AsyncDisposableStack): BatchSpool<Item> {
  const paths: string[] = [];
  let tempDirectory: string | undefined;
  return {
    async writeBatch(items) {
      tempDirectory ??= resources.use(await mkdtempDisposable(join(tmpdir(), "dibs-import-"))).path;
      const path = join(tempDirectory, `${paths.length}.json`);
      await writeFile(path, JSON.stringify(items));
      paths.push(path);
    },
    async *readBatches() {
      for (const path of paths) yield JSON.parse(await readFile(path, "utf8"));
    },
  };
}
