import type { ImportRow } from "../registry/importer.ts";
import { createBatchSpool } from "./batchSpool.ts";

const lacksId = (row: ImportRow) => "id" in row && row.id === null;

/**
 * Once a dibsId field is seen, rows without one are buffered on disk and yielded last. Inserted
 * immediately, they could be assigned an id that a later row specifies.
 */
export async function* deferRowsWithoutId(
  batches: AsyncIterable<ImportRow[]>,
): AsyncGenerator<ImportRow[]> {
  await using resources = new AsyncDisposableStack();
  const spool = createBatchSpool<ImportRow>(resources);
  let hasIds = false;
  for await (const rows of batches) {
    hasIds ||= rows.some((row) => row.rawFields.dibsId !== undefined);
    if (hasIds && rows.some(lacksId)) {
      await spool.writeBatch(rows.filter(lacksId));
      yield rows.filter((row) => !lacksId(row));
    } else {
      yield rows;
    }
  }
  yield* spool.readBatches();
}
