-- PostgreSQL resolves the calls in a function body at run time, so the later migrations, which run
-- in the same transaction, replace the remaining callers.
ALTER FUNCTION dibs.vouch_for_lookup RENAME TO assert_lookup_preconditions;
ALTER FUNCTION dibs.keep_ids_above RENAME TO advance_id_sequence;
ALTER FUNCTION dibs.sees_all RENAME TO snapshot_includes;
DROP FUNCTION dibs.give_up_lookup, dibs.tables_of, dibs.source, dibs.fingerprint;

-- A table and its partitions. Unlike pg_partition_tree, this takes no lock and uses the snapshot.
CREATE FUNCTION dibs.list_partition_tree(source TEXT[]) RETURNS TABLE (relid OID, is_detach_pending BOOLEAN)
LANGUAGE sql STABLE AS $$
  WITH RECURSIVE tree (relid, is_detach_pending) AS (
    SELECT oid, false FROM pg_class
    WHERE relname = source[2]::NAME
      AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = source[1]::NAME)
    UNION ALL
    SELECT child.* FROM tree, LATERAL (
      SELECT inhrelid, inhdetachpending FROM pg_inherits WHERE inhparent = relid OFFSET 0
    ) AS child
  )
  SELECT * FROM tree
$$;

-- A cursor is "epoch fingerprint snapshot". The position is a full snapshot because transactions
-- commit out of order. Returns a ChangeFeedResult, or NULL if no transaction has ended since the
-- cursor. It is STABLE so that all of its queries use one snapshot.
CREATE OR REPLACE FUNCTION dibs.read_feed(since TEXT, max_keys INT) RETURNS JSON LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = '1500ms' AS $$
DECLARE
  current_snapshot PG_SNAPSHOT := pg_current_snapshot();
  cursor_snapshot PG_SNAPSHOT;
  epoch dibs.epoch;
  added TEXT[];
  removed TEXT[];
BEGIN
  SELECT * INTO epoch FROM dibs.current_epoch();
  IF split_part(since, ' ', 1) IS DISTINCT FROM epoch.id::TEXT THEN
    RETURN json_build_object('resyncReason', 'the database has restarted, or is another one');
  ELSIF split_part(since, ' ', 3) = current_snapshot::TEXT THEN
    RETURN NULL;
  END IF;

  cursor_snapshot := split_part(since, ' ', 3);
  IF split_part(since, ' ', 2) <> dibs.compute_fingerprint() THEN
    RETURN json_build_object('resyncReason', 'the table or its triggers have changed');
  ELSIF NOT dibs.snapshot_includes(current_snapshot, cursor_snapshot) THEN
    RETURN json_build_object('resyncReason', 'the cursor snapshot is ahead of the current snapshot');
  ELSIF NOT dibs.snapshot_includes(cursor_snapshot, epoch.floor) THEN
    RETURN json_build_object('resyncReason', 'the changes since the cursor have been pruned');
  END IF;

  -- Probe only the transactions that have ended, never the rows of one that is still running.
  WITH range_boundaries AS (
    SELECT xid::TEXT::BIGINT AS xid FROM pg_snapshot_xip(current_snapshot) AS xid
    WHERE xid >= pg_snapshot_xmax(cursor_snapshot)
    UNION ALL SELECT pg_snapshot_xmax(current_snapshot)::TEXT::BIGINT
  ), ended_ranges (first_xid, last_xid) AS (
    SELECT xid, xid FROM pg_snapshot_xip(cursor_snapshot) AS xid
    WHERE pg_visible_in_snapshot(xid, current_snapshot)
    UNION ALL
    SELECT
      coalesce((lag(xid) OVER (ORDER BY xid) + 1)::TEXT::XID8, pg_snapshot_xmax(cursor_snapshot)),
      (xid - 1)::TEXT::XID8
    FROM range_boundaries
  )
  SELECT
    coalesce(array_agg(key) FILTER (WHERE delta > 0), '{}'),
    coalesce(array_agg(key) FILTER (WHERE delta < 0), '{}')
  INTO added, removed
  FROM (
    SELECT change.* FROM ended_ranges, LATERAL (
      SELECT delta, unnest(keys) AS key FROM dibs.changes
      WHERE xid BETWEEN first_xid AND last_xid OFFSET 0
    ) AS change
    LIMIT max_keys
  ) AS limited;

  IF cardinality(added) + cardinality(removed) >= max_keys THEN
    RETURN json_build_object('resyncReason', 'there are too many changes to apply at once');
  END IF;
  RETURN json_build_object(
    'cursor', concat_ws(' ', epoch.id, split_part(since, ' ', 2), current_snapshot),
    'added', added,
    'removed', removed);
END $$;
