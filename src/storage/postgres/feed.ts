import type pg from "pg";
import type { Cursor, ChangeFeed } from "../keySource.ts";
import type { Statement } from "./client.ts";
import {
  bulkQueryTimeoutMs,
  failAsUnavailable,
  openSession,
  queryTimeoutMs,
  type ReadExecutor,
  type Session,
  runInTransaction,
} from "./connections.ts";
import { toChangeFeedResult, createFeedReadStatement, type FeedRow, openScan } from "./scan.ts";
import { schemaLockSql } from "./schema.ts";
import {
  type FeedState,
  feedStateSql,
  newEpochSql,
  readFeedState,
  repairTriggers,
} from "./feedState.ts";

const pruneBatchSize = 1_000;

/** Disposing of the feed closes the open scan. */
export function createPostgresFeed(
  url: string,
  pool: pg.Pool,
  read: ReadExecutor,
): ChangeFeed & Disposable {
  let scanSession: Session | undefined;
  return {
    read: (cursor, maxRows) =>
      read<FeedRow>(createFeedReadStatement(cursor, maxRows)).then((rows) =>
        toChangeFeedResult(rows, cursor),
      ),

    async scan(since, maxRows) {
      const session = await openSession(url, queryTimeoutMs).catch(failAsUnavailable);
      scanSession = session;
      return openScan(session, since, maxRows).catch((error: unknown) => {
        session[Symbol.dispose]();
        failAsUnavailable(error);
      });
    },

    repair: () => repairFeed(url, read).catch(failAsUnavailable),
    prune: (cursor, signal) => pruneFeed(pool, cursor, signal).catch(failAsUnavailable),
    [Symbol.dispose]: () => scanSession?.[Symbol.dispose](),
  };
}

async function repairFeed(url: string, read: ReadExecutor): Promise<boolean> {
  const [state] = await read<FeedState & { isGuardValid: boolean }>({
    text: `SELECT *, dibs.is_change_guard_valid() AS "isGuardValid" FROM (${feedStateSql}) AS state`,
  });
  if (state!.isEpochValid && state!.areTriggersValid && state!.isGuardValid) return false;

  using session = await openSession(url, bulkQueryTimeoutMs);
  // Every writer queues behind a wait for the table's lock, so that wait is short.
  await session.query(`
    BEGIN ISOLATION LEVEL READ COMMITTED;
    ${session.getLocalTimeoutSql(bulkQueryTimeoutMs)};
    SET LOCAL idle_in_transaction_session_timeout = ${queryTimeoutMs};
    SET LOCAL lock_timeout = ${queryTimeoutMs};
    ${schemaLockSql};
    SET LOCAL lock_timeout = 250`);
  // Another instance may have repaired the feed before the lock was acquired.
  const { isEpochValid, areTriggersValid } = await readFeedState(session);
  if (!isEpochValid) await session.query(newEpochSql);
  if (!areTriggersValid) await repairTriggers(session);
  const { rowCount: guardInstallCount } = await session.query(
    "SELECT dibs.install_change_guard() WHERE NOT dibs.is_change_guard_valid()",
  );
  await session.query("COMMIT");
  return !(isEpochValid && areTriggersValid) || guardInstallCount === 1;
}

/** Advances the floor first, so that a reader that needs a deleted change must resync. */
async function pruneFeed(pool: pg.Pool, cursor: Cursor, signal?: AbortSignal): Promise<void> {
  const [epoch, , snapshot] = cursor.split(" ");
  await runInTransaction(pool, queryTimeoutMs, {
    text: "UPDATE dibs.epoch SET floor = $2 WHERE id::TEXT = $1 AND dibs.snapshot_includes($2, floor)",
    values: [epoch, snapshot],
  });
  let lastXid: string | null = "0";
  while (lastXid !== null && !signal?.aborted) {
    const batch: Statement = { text: deleteBatchSql, values: [lastXid] };
    const [last] = await runInTransaction<{ xid: string | null }>(pool, bulkQueryTimeoutMs, batch);
    lastXid = last!.xid;
  }
}

const deleteBatchSql = `
  WITH epoch AS (SELECT floor FROM dibs.current_epoch()), deleted AS (
    DELETE FROM dibs.changes WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM dibs.changes
      WHERE xid >= $1 AND xid < (SELECT pg_snapshot_xmax(floor) FROM epoch)
        AND pg_visible_in_snapshot(xid, (SELECT floor FROM epoch))
      ORDER BY xid LIMIT ${pruneBatchSize} FOR UPDATE SKIP LOCKED))
    RETURNING xid
  )
  SELECT max(xid::TEXT::BIGINT) AS xid FROM deleted`;
