import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { Database } from "better-sqlite3";
import { getSqliteFilterKeySql } from "../keyCodec.ts";
import type { Cursor, Scan } from "../keySource.ts";
import { createFeedReader } from "./feedReader.ts";
import { isFeedValid } from "./triggers.ts";

const rowsPerBatch = 1_000;
const rowsPerCountStep = 10_000;

/** Holds one read transaction on `connection` until the scan is disposed. */
export function openScan(connection: Database, since: Cursor | undefined, maxRows: number): Scan {
  using cleanup = new DisposableStack();
  connection.exec("BEGIN");
  cleanup.defer(() => {
    if (connection.inTransaction) connection.exec("ROLLBACK");
  });
  if (!isFeedValid(connection)) throw new Error("The change feed's triggers are invalid.");
  const reader = createFeedReader(connection);
  const cursor = reader.readLatestCursor();
  const changes = since === undefined ? undefined : reader.readChanges(since, maxRows);
  const transaction = cleanup.move();
  return {
    cursor,
    changes,
    estimateKeys: () => estimateKeys(connection),
    batches: () => readBatches(connection),
    [Symbol.asyncDispose]: async () => transaction.dispose(),
  };
}

/** `count(*)` would block the event loop, and so every check. */
async function estimateKeys(connection: Database): Promise<number> {
  const prepareScalar = (sql: string) => connection.prepare<number[], number>(sql).pluck();
  const selectStepEnd = prepareScalar(
    `SELECT id FROM claims WHERE id > ? ORDER BY id LIMIT 1 OFFSET ${rowsPerCountStep - 1}`,
  );
  let [rowCount, afterId] = [0, 0];
  for (let id = selectStepEnd.get(0); id !== undefined; id = selectStepEnd.get(id)) {
    [rowCount, afterId] = [rowCount + rowsPerCountStep, id];
    await yieldToEventLoop();
  }
  rowCount += prepareScalar("SELECT count(*) FROM claims WHERE id > ?").get(afterId)!;
  return prepareScalar("SELECT 1 FROM claims WHERE skeleton IS NOT NULL").get()
    ? 2 * rowCount
    : rowCount;
}

async function* readBatches(connection: Database): AsyncGenerator<string[]> {
  const selectPage = connection
    .prepare<[number], [number | null, string, string]>(
      `SELECT max(id), json_group_array(${getSqliteFilterKeySql("key")}),
         json_group_array(${getSqliteFilterKeySql("skeleton")}) FILTER (WHERE skeleton IS NOT NULL)
       FROM (SELECT id, key, skeleton, namespace FROM claims WHERE id > ? ORDER BY id LIMIT ${rowsPerBatch})`,
    )
    .raw();
  for (let afterId = 0; ;) {
    // An error can end the transaction, and later pages would then come from another snapshot.
    if (!connection.inTransaction) throw new Error("The scan's read transaction was rolled back.");
    const [lastId, keys, skeletons] = selectPage.get(afterId)!;
    if (lastId === null) return;
    yield (JSON.parse(keys) as string[]).concat(JSON.parse(skeletons));
    afterId = lastId;
  }
}
