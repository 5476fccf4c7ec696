-- Times are UTC and have no zone, because Prisma misreads a timestamptz outside a UTC session.
-- The feed's triggers come from src/store/postgres/triggers.ts, which also repairs them.
-- The hot queries are functions, so that the server keeps their plans even behind PgBouncer.

CREATE TABLE dibs.claims (
  id BIGSERIAL PRIMARY KEY,
  username TEXT NOT NULL,
  key TEXT COLLATE "C" NOT NULL,
  skeleton TEXT COLLATE "C",
  external_id TEXT COLLATE "C",
  created_at TIMESTAMP(3) NOT NULL DEFAULT timezone('UTC', statement_timestamp()),
  held_until TIMESTAMP(3),
  token_hash TEXT COLLATE "C",
  cooling_until TIMESTAMP(3),
  owner_id BIGINT,
  owner_external_id TEXT,
  CONSTRAINT id_is_a_safe_integer CHECK (id BETWEEN 1 AND 9007199254740991),
  CONSTRAINT key_is_the_trimmed_lower_case_username CHECK (
    key = lower(btrim(username, E'\t\n\x0b\f\r ') COLLATE "C")
    OR length(username) < octet_length(username)
  ),
  CONSTRAINT years_have_four_digits CHECK (
    least(created_at, held_until, cooling_until) >= '0001-01-01'
    AND greatest(created_at, held_until, cooling_until) < '10000-01-01'
  )
);

CREATE UNIQUE INDEX claims_key_key ON dibs.claims (key);
CREATE UNIQUE INDEX claims_skeleton_key ON dibs.claims (skeleton) WHERE skeleton IS NOT NULL;
CREATE UNIQUE INDEX claims_external_id_key ON dibs.claims (external_id) WHERE external_id IS NOT NULL;
CREATE UNIQUE INDEX claims_token_hash_key ON dibs.claims (token_hash) WHERE token_hash IS NOT NULL;
CREATE INDEX claims_temporary_key_idx ON dibs.claims (key)
WHERE held_until IS NOT NULL OR cooling_until IS NOT NULL;
CREATE INDEX claims_held_until_idx ON dibs.claims (held_until) WHERE held_until IS NOT NULL;
CREATE INDEX claims_cooling_until_idx ON dibs.claims (cooling_until) WHERE cooling_until IS NOT NULL;

CREATE TABLE dibs.settings (
  name TEXT PRIMARY KEY,
  value TEXT NOT NULL
);

-- The feed. Many keys share a row, so a bulk write pays little for it.
CREATE TABLE dibs.changes (
  xid XID8 NOT NULL DEFAULT pg_current_xact_id(),
  delta SMALLINT NOT NULL,
  keys TEXT[] NOT NULL
);
ALTER TABLE dibs.changes REPLICA IDENTITY FULL, ALTER keys SET STORAGE EXTERNAL;
CREATE INDEX changes_xid_idx ON dibs.changes (xid);

-- Transaction ids mean something only within one run of one database: its epoch. A crash empties
-- this table, which matters because recovery can reuse ids under the same start time.
CREATE UNLOGGED TABLE dibs.epoch (
  id UUID PRIMARY KEY DEFAULT gen_random_uuid(),
  server_start TIMESTAMPTZ NOT NULL DEFAULT pg_postmaster_start_time(),
  database OID NOT NULL,
  -- The changes that this snapshot sees may have been pruned.
  floor PG_SNAPSHOT NOT NULL DEFAULT '1:1:'
);

CREATE FUNCTION dibs.in_ms(utc TIMESTAMP) RETURNS BIGINT LANGUAGE sql IMMUTABLE
RETURN (date_part('epoch', utc) * 1000)::BIGINT;

CREATE FUNCTION dibs.from_ms(ms BIGINT) RETURNS TIMESTAMP LANGUAGE sql IMMUTABLE
RETURN timezone('UTC', to_timestamp(ms::FLOAT8 / 1000));

CREATE FUNCTION dibs.current_epoch() RETURNS SETOF dibs.epoch LANGUAGE sql STABLE AS $$
  SELECT * FROM dibs.epoch
  WHERE server_start = pg_postmaster_start_time()
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
$$;


-- Writing ---------------------------------------------------------------------------------------

-- Opens each of Dibs's write transactions. They take turns, so they cannot deadlock. It is called
-- from functions, so that a turn begins only once all of the write's data has arrived.
CREATE FUNCTION dibs.begin_write(row_wait_ms INT) RETURNS VOID LANGUAGE plpgsql AS $$
BEGIN
  -- An instance that stalls in its turn loses its connection, and with it the turn.
  SET LOCAL idle_in_transaction_session_timeout = '1s';
  SET LOCAL lock_timeout = '1800ms';
  SET LOCAL plan_cache_mode = force_generic_plan;
  SET LOCAL enable_seqscan = off;
  SET LOCAL jit = off;
  IF current_setting('synchronous_commit') = 'off' THEN
    SET LOCAL synchronous_commit = on;
  END IF;
  PERFORM pg_advisory_xact_lock(x'64696273'::INT, 1);
  LOCK TABLE dibs.claims, dibs.changes IN ROW EXCLUSIVE MODE;
  IF EXISTS (SELECT FROM dibs.settings WHERE name = 'attached') THEN
    RAISE 'Dibs is attached to another table' USING ERRCODE = 'DB001';
  END IF;
  PERFORM set_config('lock_timeout', row_wait_ms::TEXT, true);
EXCEPTION WHEN lock_not_available THEN
  -- Unlike a wait for a row, this one is no fault of what is being written.
  RAISE 'dibs.claims is locked' USING ERRCODE = 'object_in_use';
END $$;

CREATE FUNCTION dibs.keep_ids_above(id BIGINT) RETURNS VOID LANGUAGE plpgsql STRICT AS $$
DECLARE
  gap BIGINT := id - (SELECT last_value - (NOT is_called)::INT FROM dibs.claims_id_seq);
BEGIN
  -- Over a short gap, setval could undo another writer's nextval.
  IF gap > 10000 THEN
    PERFORM setval('dibs.claims_id_seq', id);
  ELSIF gap > 0 THEN
    PERFORM count(nextval('dibs.claims_id_seq')) FROM generate_series(1, gap);
  END IF;
END $$;

-- Removes, then adds. Each array is one column of the rows; a NULL array is all NULLs.
CREATE FUNCTION dibs.write(
  row_wait_ms INT, removed_ids BIGINT[], removed_usernames TEXT[], removed_external_ids TEXT[],
  removed_created_ms BIGINT[], removed_held_ms BIGINT[], removed_cooling_ms BIGINT[],
  ids BIGINT[], usernames TEXT[], keys TEXT[], skeletons TEXT[], external_ids TEXT[],
  created_ms BIGINT[], held_ms BIGINT[], token_hashes TEXT[], cooling_ms BIGINT[],
  owner_ids BIGINT[], owner_external_ids TEXT[]
) RETURNS TABLE (added_id BIGINT, added_key TEXT, added_ms BIGINT) LANGUAGE plpgsql AS $$
DECLARE
  removed INT;
BEGIN
  PERFORM dibs.begin_write(row_wait_ms);
  IF removed_ids IS NOT NULL THEN
    -- Plain SQL may have edited a row since it was read, and a rename would undo that.
    WITH deleted AS (
      DELETE FROM dibs.claims WHERE id = ANY (removed_ids)
      RETURNING id, username, external_id,
        dibs.in_ms(created_at), dibs.in_ms(held_until), dibs.in_ms(cooling_until)
    )
    SELECT count(*) INTO removed FROM (
      TABLE deleted INTERSECT SELECT * FROM unnest(
        removed_ids, removed_usernames, removed_external_ids,
        removed_created_ms, removed_held_ms, removed_cooling_ms)
    ) AS unchanged;
    IF removed <> cardinality(removed_ids) THEN
      RAISE 'a row to remove has changed' USING ERRCODE = 'serialization_failure';
    END IF;
  END IF;

  -- First, so that a row without an id is not given another row's.
  IF ids IS NOT NULL THEN
    PERFORM dibs.keep_ids_above(max(id)) FROM unnest(ids) AS id;
  END IF;
  RETURN QUERY
  INSERT INTO dibs.claims (
    id, username, key, skeleton, external_id, created_at,
    held_until, token_hash, cooling_until, owner_id, owner_external_id)
  SELECT
    coalesce(id, nextval('dibs.claims_id_seq')), username, key, skeleton, external_id,
    coalesce(dibs.from_ms(created), timezone('UTC', statement_timestamp())),
    dibs.from_ms(held), token_hash, dibs.from_ms(cooling), owner_id, owner_external_id
  FROM unnest(
    ids, usernames, keys, skeletons, external_ids, created_ms,
    held_ms, token_hashes, cooling_ms, owner_ids, owner_external_ids
  ) AS given (
    id, username, key, skeleton, external_id, created,
    held, token_hash, cooling, owner_id, owner_external_id)
  RETURNING id, key, dibs.in_ms(created_at);

  -- A first import outruns autovacuum. With no statistics, each page of users is a whole scan.
  IF cardinality(keys) > 1000
    AND (SELECT reltuples FROM pg_class WHERE oid = 'dibs.claims'::REGCLASS) <= 0
  THEN
    ANALYZE (SKIP_LOCKED) dibs.claims;
  END IF;
END $$;

-- Passes over a row that is renamed or locked, and a skeleton that is taken. The first one wins.
CREATE FUNCTION dibs.set_skeletons(ids BIGINT[], usernames TEXT[], skeletons TEXT[]) RETURNS VOID
LANGUAGE plpgsql SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
  PERFORM dibs.begin_write(500);
  WITH unchanged AS (
    SELECT given.*
    FROM unnest(ids, usernames, skeletons) WITH ORDINALITY AS given (id, username, skeleton, place),
      LATERAL (
        SELECT FROM dibs.claims WHERE id = given.id AND username = given.username AND skeleton IS NULL
        FOR UPDATE SKIP LOCKED
      ) AS locked
    WHERE (SELECT id FROM dibs.claims WHERE skeleton = given.skeleton) IS NULL
  )
  UPDATE dibs.claims SET skeleton = first.skeleton
  FROM (SELECT DISTINCT ON (skeleton) id, skeleton FROM unchanged ORDER BY skeleton, place) AS first
  WHERE claims.id = first.id;
END $$;

CREATE FUNCTION dibs.clear_skeleton() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.username <> OLD.username AND NEW.skeleton = OLD.skeleton THEN
    NEW.skeleton := NULL;
  END IF;
  RETURN NEW;
END $$;

CREATE TRIGGER clear_skeleton BEFORE UPDATE ON dibs.claims
FOR EACH ROW EXECUTE FUNCTION dibs.clear_skeleton();

-- A skeleton goes into the feed behind a space.
CREATE FUNCTION dibs.feed_claims() RETURNS TRIGGER LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  IF TG_OP = 'INSERT' THEN
    INSERT INTO dibs.changes (delta, keys)
    SELECT 1, array_agg(key) || array_agg(' ' || skeleton) FILTER (WHERE skeleton IS NOT NULL)
    FROM (SELECT key, skeleton, row_number() OVER () / 1000 AS part FROM new_rows) AS numbered
    GROUP BY part;
    PERFORM dibs.keep_ids_above(max(id)) FROM new_rows;
  ELSIF TG_OP = 'DELETE' THEN
    INSERT INTO dibs.changes (delta, keys)
    SELECT -1, array_agg(key) || array_agg(' ' || skeleton) FILTER (WHERE skeleton IS NOT NULL)
    FROM (SELECT key, skeleton, row_number() OVER () / 1000 AS part FROM old_rows) AS numbered
    GROUP BY part;
  ELSE
    INSERT INTO dibs.changes (delta, keys)
    SELECT delta, array_agg(key)
    FROM (
      SELECT key, sum(delta) AS delta, row_number() OVER () / 1000 AS part
      FROM (
        SELECT unnest(ARRAY[key, ' ' || skeleton]) AS key, 1 AS delta FROM new_rows
        UNION ALL SELECT unnest(ARRAY[key, ' ' || skeleton]), -1 FROM old_rows
      ) AS both_sides
      WHERE key IS NOT NULL
      GROUP BY key HAVING sum(delta) <> 0
    ) AS changed
    GROUP BY delta, part;
  END IF;
  RETURN NULL;
END $$;


-- The source: dibs.claims, or an application's own table ----------------------------------------

-- `dibs attach` gives these two their bodies. Replacing a function keeps its owner, and unlike a
-- view a function does not stand in the way of the application's own migrations.
CREATE FUNCTION dibs.feed_attached() RETURNS TRIGGER LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE FUNCTION dibs.find_attached(keys TEXT[]) RETURNS SETOF TEXT LANGUAGE plpgsql AS 'BEGIN END';

-- The low cost puts the test that calls this before the others, so that it runs for every row.
CREATE FUNCTION dibs.give_up_lookup() RETURNS BOOLEAN LANGUAGE plpgsql COST 0.1 AS $$
BEGIN
  RAISE 'the lookup took too long. If the table has lost its index, run dibs attach again';
END $$;

-- Schema, table and column.
CREATE FUNCTION dibs.source() RETURNS TEXT[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN coalesce(
    (SELECT parse_ident(value) FROM dibs.settings WHERE name = 'attached'), '{dibs,claims,key}');
END $$;

-- A table and its partitions. Unlike pg_partition_tree, this takes no lock and obeys the snapshot.
CREATE FUNCTION dibs.tables_of(source TEXT[]) RETURNS TABLE (relid OID, leaving BOOLEAN)
LANGUAGE sql STABLE AS $$
  WITH RECURSIVE tree (relid, leaving) AS (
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

-- Moves with everything that can change the keys behind the triggers' back: TRUNCATE, a rewrite, a
-- partition that comes or goes, a renamed column, or a trigger that was touched, even briefly.
CREATE FUNCTION dibs.fingerprint() RETURNS TEXT LANGUAGE plpgsql STABLE AS $$
DECLARE
  source TEXT[] := dibs.source();
BEGIN
  RETURN (
    SELECT encode(sha256(textsend(concat(source, string_agg(concat_ws(' ', relid, leaving,
      (SELECT relfilenode FROM pg_class WHERE oid = relid),
      (SELECT xmin FROM pg_attribute WHERE attrelid = relid AND attname = source[3]::NAME),
      ARRAY(
        SELECT concat_ws(' ', oid, xmin, tgenabled) FROM pg_trigger
        WHERE tgrelid = relid AND starts_with(tgname, 'dibs_feed') ORDER BY tgname)
    ), ',' ORDER BY relid), pg_relation_filenode('dibs.changes')))), 'base64')
    FROM dibs.tables_of(source));
END $$;


-- Reading ---------------------------------------------------------------------------------------

-- Not the table's own row type: merely naming that waits for the table's lock, with no timeout.
CREATE TYPE dibs.found AS (
  id BIGINT, username TEXT, key TEXT, skeleton TEXT, external_id TEXT, created_at BIGINT,
  held_until BIGINT, token_hash TEXT, cooling_until BIGINT, owner_id BIGINT, owner_external_id TEXT
);

-- The two lookups below are VOLATILE so that they take their snapshots after their locks: to an
-- older snapshot, a table that has just been rewritten or restored looks empty. Both call this.
CREATE FUNCTION dibs.vouch_for_lookup() RETURNS VOID LANGUAGE plpgsql VOLATILE AS $$
BEGIN
  IF pg_is_in_recovery() THEN
    RAISE 'the server is a standby, and Dibs needs the primary';
  END IF;
  -- Where a stricter isolation is the default, the snapshot was taken before the lock after all.
  IF current_setting('transaction_isolation') <> 'read committed' THEN
    RAISE 'a lookup needs READ COMMITTED' USING ERRCODE = 'DB002';
  END IF;
END $$;

-- Gives ClaimedKeys.
CREATE FUNCTION dibs.claimed_keys(keys TEXT[]) RETURNS JSON LANGUAGE plpgsql VOLATILE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = '1500ms' AS $$
DECLARE
  claimed TEXT[];
  temporary TEXT[];
BEGIN
  SELECT
    ARRAY(SELECT key FROM dibs.claims WHERE key = ANY (keys)),
    ARRAY(SELECT key FROM dibs.claims WHERE key = ANY (keys)
      AND (held_until IS NOT NULL OR cooling_until IS NOT NULL))
  INTO claimed, temporary;
  IF claimed = '{}' THEN
    claimed := ARRAY(SELECT dibs.find_attached(keys));
  END IF;
  PERFORM dibs.vouch_for_lookup();
  RETURN json_build_object('all', claimed, 'temporary', temporary);
END $$;

-- The claims that have any of these values, then a row with nothing but the time in created_at.
CREATE FUNCTION dibs.find(
  keys TEXT[], skeletons TEXT[], ids BIGINT[], external_ids TEXT[], token_hashes TEXT[]
) RETURNS SETOF dibs.found LANGUAGE plpgsql VOLATILE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = '1500ms' AS $$
DECLARE
  clock dibs.found;
BEGIN
  RETURN QUERY
  SELECT id, username, key, skeleton, external_id, dibs.in_ms(created_at),
    dibs.in_ms(held_until), token_hash, dibs.in_ms(cooling_until), owner_id, owner_external_id
  FROM (
    SELECT * FROM dibs.claims WHERE key = ANY (keys)
    UNION ALL SELECT * FROM dibs.claims WHERE skeleton = ANY (skeletons)
    UNION ALL SELECT * FROM dibs.claims WHERE id = ANY (ids)
    UNION ALL SELECT * FROM dibs.claims WHERE external_id = ANY (external_ids)
    UNION ALL SELECT * FROM dibs.claims WHERE token_hash = ANY (token_hashes)
  ) AS matched;
  PERFORM dibs.vouch_for_lookup();
  clock.created_at := floor(date_part('epoch', clock_timestamp()) * 1000);
  RETURN NEXT clock;
END $$;

-- Whether `later` sees every transaction that `earlier` sees.
CREATE FUNCTION dibs.sees_all(later PG_SNAPSHOT, earlier PG_SNAPSHOT) RETURNS BOOLEAN
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  IF pg_snapshot_xmin(later) >= pg_snapshot_xmax(earlier) THEN
    RETURN true;
  END IF;
  RETURN pg_snapshot_xmax(later) >= pg_snapshot_xmax(earlier) AND NOT EXISTS (
    SELECT FROM pg_snapshot_xip(later) AS running WHERE pg_visible_in_snapshot(running, earlier));
END $$;

-- A cursor is "epoch fingerprint snapshot". The position is the whole snapshot because transactions
-- commit out of order. This gives a FeedRead, or NULL if no transaction has ended since the cursor.
-- It is STABLE so that all of it sees one snapshot.
CREATE FUNCTION dibs.read_feed(since TEXT, max_keys INT) RETURNS JSON LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = '1500ms' AS $$
DECLARE
  here PG_SNAPSHOT := pg_current_snapshot();
  there PG_SNAPSHOT;
  epoch dibs.epoch;
  added TEXT[];
  removed TEXT[];
BEGIN
  SELECT * INTO epoch FROM dibs.current_epoch();
  IF split_part(since, ' ', 1) IS DISTINCT FROM epoch.id::TEXT THEN
    RETURN json_build_object('startAgain', 'the database has restarted, or is another one');
  ELSIF split_part(since, ' ', 3) = here::TEXT THEN
    RETURN NULL;
  END IF;

  there := split_part(since, ' ', 3);
  IF split_part(since, ' ', 2) <> dibs.fingerprint() THEN
    RETURN json_build_object('startAgain', 'the table or its triggers have changed');
  ELSIF NOT dibs.sees_all(here, there) THEN
    RETURN json_build_object('startAgain', 'the database has gone back in time');
  ELSIF NOT dibs.sees_all(there, epoch.floor) THEN
    RETURN json_build_object('startAgain', 'the changes since the cursor have been pruned');
  END IF;

  -- Probe only the transactions that have ended, never the rows of one that is still running.
  WITH stops AS (
    SELECT xid::TEXT::BIGINT AS xid FROM pg_snapshot_xip(here) AS xid
    WHERE xid >= pg_snapshot_xmax(there)
    UNION ALL SELECT pg_snapshot_xmax(here)::TEXT::BIGINT
  ), ended (first, last) AS (
    SELECT xid, xid FROM pg_snapshot_xip(there) AS xid WHERE pg_visible_in_snapshot(xid, here)
    UNION ALL
    SELECT
      coalesce((lag(xid) OVER (ORDER BY xid) + 1)::TEXT::XID8, pg_snapshot_xmax(there)),
      (xid - 1)::TEXT::XID8
    FROM stops
  )
  SELECT
    coalesce(array_agg(key) FILTER (WHERE delta > 0), '{}'),
    coalesce(array_agg(key) FILTER (WHERE delta < 0), '{}')
  INTO added, removed
  FROM (
    SELECT change.* FROM ended, LATERAL (
      SELECT delta, unnest(keys) AS key FROM dibs.changes WHERE xid BETWEEN first AND last OFFSET 0
    ) AS change
    LIMIT max_keys
  ) AS limited;

  IF cardinality(added) + cardinality(removed) >= max_keys THEN
    RETURN json_build_object('startAgain', 'there are too many changes to apply at once');
  END IF;
  RETURN json_build_object(
    'cursor', concat_ws(' ', epoch.id, split_part(since, ' ', 2), here),
    'added', added,
    'removed', removed);
END $$;
