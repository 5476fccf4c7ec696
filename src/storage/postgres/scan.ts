import type { Cursor, ChangeFeedResult, Scan } from "../keySource.ts";
import { getFilterMode, toFilterKeys } from "./attach/filterMode.ts";
import type { Statement } from "./client.ts";
import { failAsUnavailable, queryTimeoutMs, type Session, withTimeout } from "./connections.ts";
import { readFeedState, readKeyTables } from "./feedState.ts";
import { claimsTable, type KeyTable } from "./keyTable.ts";

/** A fetch may have to skip any number of dead rows. */
const fetchTimeoutMs = 60_000;
/** Pipelined fetches hide the round trip, and their number bounds the keys in memory. */
const fetchWindowSize = 16;

export function createFeedReadStatement(cursor: Cursor, maxRows: number): Statement {
  return { text: "SELECT dibs.read_feed($1, $2) AS read", values: [cursor, maxRows] };
}

export type FeedRow = { read: ChangeFeedResult | null };

export function toChangeFeedResult(rows: FeedRow[], cursor: Cursor): ChangeFeedResult {
  const read = rows[0]?.read;
  if (!read) return { cursor, added: [], removed: [] };
  if ("resyncReason" in read) return read;
  // The cursor from dibs.read_feed has no filter mode.
  const mode = getFilterMode(cursor);
  return {
    cursor: `${read.cursor} ${mode}`,
    added: toFilterKeys(read.added, mode),
    removed: toFilterKeys(read.removed, mode),
  };
}

/** Compares the snapshot's catalog with the current one, which the two functions read. */
const staleTablesSql = `
  SELECT FROM dibs.list_tracked_columns(), dibs.list_partition_tree(path),
    LATERAL (SELECT * FROM pg_class WHERE oid = relid OFFSET 0) AS tracked
  WHERE relkind = 'r' AND pg_relation_filenode(oid) IS DISTINCT FROM relfilenode
    OR to_regclass(format('%s.%I', relnamespace::REGNAMESPACE, relname)) IS DISTINCT FROM oid`;

const buildSelectKeysSql = (tables: KeyTable[]) =>
  tables.map((table) => table.selectKeysSql).join(" UNION ALL ");

/** The scan owns `session`, and closes it when disposed. */
export async function openScan(
  session: Session,
  since: Cursor | undefined,
  maxRows: number,
): Promise<Scan> {
  const tables = await readKeyTables(session);
  // To a snapshot that precedes the lock, a rewritten table appears empty. LOCK TABLE needs a privilege
  // on the whole table, so an attached one is locked by the cursor and verified afterwards.
  const lockSql = tables[0] === claimsTable ? "LOCK TABLE dibs.claims IN ACCESS SHARE MODE;" : "";
  await session.query(`
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL lock_timeout = ${queryTimeoutMs * 0.75};
    ${session.getLocalTimeoutSql(fetchTimeoutMs)};
    SET LOCAL idle_in_transaction_session_timeout = ${fetchTimeoutMs};
    SET LOCAL row_security = off;
    SET LOCAL cursor_tuple_fraction = 1;
    SET LOCAL jit = off;
    ${lockSql}
    DECLARE keys NO SCROLL CURSOR FOR ${buildSelectKeysSql(tables)}`);

  if (buildSelectKeysSql(await readKeyTables(session)) !== buildSelectKeysSql(tables)) {
    throw new Error("A table was attached or detached while the scan was starting.");
  }
  if (!lockSql && (await session.query(staleTablesSql)).rowCount !== 0) {
    throw new Error("An attached table was rewritten or replaced while the scan was starting.");
  }
  const { isEpochValid, areTriggersValid } = await readFeedState(session);
  if (!isEpochValid || !areTriggersValid) {
    const names = tables.map((table) => table.tableSql).join(", ");
    throw new Error(`The change-feed triggers or epoch of ${names} are invalid.`);
  }
  const { rows } = await session.query<{ cursor: Cursor }>(`
    SELECT concat_ws(' ', id, dibs.compute_fingerprint(), pg_current_snapshot(), dibs.get_filter_mode()) AS cursor
    FROM dibs.current_epoch()`);
  const filterMode = getFilterMode(rows[0]!.cursor);

  const fetchBatch = (): Promise<string[]> =>
    session
      .query<[string]>(withTimeout(fetchTimeoutMs, { text: "FETCH 1000 keys", rowMode: "array" }))
      .then((result) => result.rows.map((row) => row[0]), failAsUnavailable);

  return {
    cursor: rows[0]!.cursor,
    changes:
      since === undefined
        ? undefined
        : toChangeFeedResult(
            (await session.query(createFeedReadStatement(since, maxRows))).rows,
            since,
          ),
    estimateKeys: () => estimateKeys(session, tables).catch(failAsUnavailable),
    async *batches() {
      const fetches: Promise<string[]>[] = [];
      for (;;) {
        // The first error is reported when its fetch is awaited.
        while (fetches.length < fetchWindowSize) {
          fetches.push(fetchBatch());
          fetches.at(-1)!.catch(() => {});
        }
        const keys = await fetches.shift()!;
        if (keys.length === 0) break;
        yield toFilterKeys(keys, filterMode);
      }
      // Otherwise closing the session would send a cancel request.
      await Promise.all(fetches);
    },
    [Symbol.asyncDispose]: async () => session[Symbol.dispose](),
  };
}

/** Counts a sample of the tables' pages, since the planner's statistics lag behind a bulk import. */
async function estimateKeys(session: Session, tables: KeyTable[]): Promise<number> {
  const { rows: sizes } = await session.query<{ bytes: number }>(
    `SELECT sum(pg_relation_size(relid))::FLOAT8 AS bytes
     FROM dibs.list_tracked_columns(), dibs.list_partition_tree(path)`,
  );
  const sampleFraction = Math.min(1, 16_000_000 / sizes[0]!.bytes);
  const countsSql = tables.map(
    ({ countKeysSql, tableSql }) =>
      `(SELECT ${countKeysSql} FROM ${tableSql} TABLESAMPLE SYSTEM (${sampleFraction * 100}) REPEATABLE (0))`,
  );
  const { rows } = await session.query<{ count: string }>(
    withTimeout(fetchTimeoutMs, { text: `SELECT ${countsSql.join(" + ")} AS count` }),
  );
  return Math.round(Number(rows[0]!.count) / sampleFraction);
}
