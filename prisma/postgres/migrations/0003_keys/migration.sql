-- Stored claims may share a key or skeleton, and then differ in its tiebreaker. A new name always
-- takes tiebreaker 0, so the unique indexes still decide races.
--
-- `pending` is true until Dibs has computed the key and skeleton. The default covers direct SQL
-- inserts and all existing rows. A CHECK constraint already guarantees the key of an ASCII username.
--
-- The empty string is the default namespace. It is never an index's first column, so that direct SQL
-- that names no namespace still uses the index.
ALTER TABLE dibs.claims
  ADD namespace TEXT COLLATE "C" NOT NULL DEFAULT '',
  ADD key_tiebreaker INT NOT NULL DEFAULT 0,
  ADD skeleton_tiebreaker INT NOT NULL DEFAULT 0,
  ADD pending BOOLEAN NOT NULL DEFAULT true;
DROP INDEX dibs.claims_key_key, dibs.claims_skeleton_key, dibs.claims_external_id_key,
  dibs.claims_temporary_key_idx;
CREATE UNIQUE INDEX claims_key_key ON dibs.claims (key, namespace, key_tiebreaker);
CREATE UNIQUE INDEX claims_skeleton_key ON dibs.claims (skeleton, namespace, skeleton_tiebreaker)
WHERE skeleton IS NOT NULL;
CREATE UNIQUE INDEX claims_external_id_key ON dibs.claims (external_id, namespace)
WHERE external_id IS NOT NULL;
CREATE INDEX claims_temporary_key_idx ON dibs.claims (key, namespace)
WHERE held_until IS NOT NULL OR cooling_until IS NOT NULL;
-- For listing. Partial, so that a write to the default namespace does not maintain it.
CREATE INDEX claims_namespace_idx ON dibs.claims (namespace, id) WHERE namespace <> '';
-- Disjoint, so that no plan for the few non-ASCII rows can scan the ASCII ones.
CREATE INDEX claims_pending_ascii_idx ON dibs.claims (id)
WHERE pending AND length(username) = octet_length(username);
CREATE INDEX claims_pending_key_idx ON dibs.claims (id)
WHERE pending AND length(username) < octet_length(username);

INSERT INTO dibs.settings (name, value) VALUES ('keyVersion', '2');

ALTER TYPE dibs.found ADD ATTRIBUTE namespace TEXT;

-- Equals encodeFilterKey in keyCodec.ts. The planner inlines it.
CREATE FUNCTION dibs.to_filter_key(namespace TEXT, key TEXT) RETURNS TEXT LANGUAGE sql IMMUTABLE
RETURN CASE WHEN namespace = '' THEN key
  ELSE E'\n' || octet_length(namespace)::TEXT || ':' || namespace || key END;

-- These two are VOLATILE so that they see the earlier rows of the calling statement.
CREATE FUNCTION dibs.next_key_tiebreaker(shared_namespace TEXT, shared_key TEXT) RETURNS INT
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
  RETURN (
    SELECT coalesce(max(key_tiebreaker) + 1, 0) FROM dibs.claims
    WHERE key = shared_key COLLATE "C" AND namespace = shared_namespace COLLATE "C");
END $$;

CREATE FUNCTION dibs.next_skeleton_tiebreaker(shared_namespace TEXT, shared_skeleton TEXT) RETURNS INT
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
  RETURN (
    SELECT coalesce(max(skeleton_tiebreaker) + 1, 0) FROM dibs.claims
    WHERE skeleton = shared_skeleton COLLATE "C" AND namespace = shared_namespace COLLATE "C");
END $$;

-- Removes, then adds. Each array is one column of the rows; a NULL array is all NULLs.
DROP FUNCTION dibs.write;
CREATE FUNCTION dibs.write(
  row_wait_ms INT, removed_ids BIGINT[], removed_usernames TEXT[], removed_external_ids TEXT[],
  removed_created_ms BIGINT[], removed_held_ms BIGINT[], removed_cooling_ms BIGINT[],
  removed_namespaces TEXT[],
  ids BIGINT[], usernames TEXT[], keys TEXT[], skeletons TEXT[], external_ids TEXT[],
  created_ms BIGINT[], held_ms BIGINT[], token_hashes TEXT[], cooling_ms BIGINT[],
  owner_ids BIGINT[], owner_external_ids TEXT[], shared_fields TEXT[], namespaces TEXT[]
) RETURNS TABLE (added_id BIGINT, added_key TEXT, added_ms BIGINT, added_namespace TEXT)
LANGUAGE plpgsql AS $$
DECLARE
  removed_count INT;
  requires_skeletons BOOLEAN;
BEGIN
  PERFORM dibs.begin_write(row_wait_ms);
  requires_skeletons := EXISTS (SELECT FROM dibs.settings WHERE name = 'skeletonVersion');
  IF removed_ids IS NOT NULL THEN
    -- Direct SQL may have edited a row since it was read, and a rename would undo that.
    WITH deleted AS (
      DELETE FROM dibs.claims WHERE id = ANY (removed_ids)
      RETURNING id, username, external_id,
        dibs.in_ms(created_at), dibs.in_ms(held_until), dibs.in_ms(cooling_until), namespace
    )
    SELECT count(*) INTO removed_count FROM (
      TABLE deleted INTERSECT SELECT * FROM unnest(
        removed_ids, removed_usernames, removed_external_ids,
        removed_created_ms, removed_held_ms, removed_cooling_ms, removed_namespaces)
    ) AS unchanged;
    IF removed_count <> cardinality(removed_ids) THEN
      RAISE 'a row to remove has changed' USING ERRCODE = 'serialization_failure';
    END IF;
  END IF;

  -- First, so that a row without an id is not assigned another row's.
  IF ids IS NOT NULL THEN
    PERFORM dibs.advance_id_sequence(max(id)) FROM unnest(ids) AS id;
  END IF;
  RETURN QUERY
  INSERT INTO dibs.claims (
    id, username, key, skeleton, external_id, created_at,
    held_until, token_hash, cooling_until, owner_id, owner_external_id, namespace,
    key_tiebreaker, skeleton_tiebreaker, pending)
  SELECT
    coalesce(id, nextval('dibs.claims_id_seq')), username, key, skeleton, external_id,
    coalesce(dibs.from_ms(created), timezone('UTC', statement_timestamp())),
    dibs.from_ms(held), token_hash, dibs.from_ms(cooling), owner_id, owner_external_id,
    coalesce(namespace, ''),
    CASE WHEN may_share = 'key' THEN dibs.next_key_tiebreaker(coalesce(namespace, ''), key) ELSE 0 END,
    CASE WHEN may_share IS NOT NULL
      THEN dibs.next_skeleton_tiebreaker(coalesce(namespace, ''), skeleton) ELSE 0 END,
    requires_skeletons AND skeleton IS NULL
  FROM unnest(
    ids, usernames, keys, skeletons, external_ids, created_ms,
    held_ms, token_hashes, cooling_ms, owner_ids, owner_external_ids, shared_fields, namespaces
  ) AS input (
    id, username, key, skeleton, external_id, created,
    held, token_hash, cooling, owner_id, owner_external_id, may_share, namespace)
  RETURNING id, key, dibs.in_ms(created_at), namespace;

  -- A first import finishes before autovacuum runs. With no statistics, each page of users is a full table scan.
  IF cardinality(keys) > 1000
    AND (SELECT reltuples FROM pg_class WHERE oid = 'dibs.claims'::REGCLASS) <= 0
  THEN
    ANALYZE (SKIP_LOCKED) dibs.claims;
  END IF;
END $$;

-- Skips a row that is renamed or locked. Returns the number of rows updated.
DROP FUNCTION dibs.set_skeletons;
CREATE FUNCTION dibs.update_computed(ids BIGINT[], usernames TEXT[], keys TEXT[], skeletons TEXT[])
RETURNS INT LANGUAGE plpgsql SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
  same_key_count INT;
  new_key_count INT;
BEGIN
  PERFORM dibs.begin_write(500);
  -- An UPDATE that does not assign the key is compatible with a foreign key's row lock.
  WITH unchanged AS MATERIALIZED (
    SELECT input.*
    FROM unnest(ids, usernames, keys, skeletons) AS input (id, username, key, skeleton),
      LATERAL (
        SELECT key FROM dibs.claims WHERE id = input.id AND username = input.username
        OFFSET 0 FOR NO KEY UPDATE SKIP LOCKED
      ) AS locked
    WHERE locked.key = input.key COLLATE "C"
  )
  UPDATE dibs.claims SET
    skeleton = unchanged.skeleton,
    skeleton_tiebreaker = CASE WHEN claims.skeleton = unchanged.skeleton
      THEN skeleton_tiebreaker ELSE dibs.next_skeleton_tiebreaker(namespace, unchanged.skeleton) END,
    pending = false
  FROM unchanged WHERE claims.id = unchanged.id;
  GET DIAGNOSTICS same_key_count = ROW_COUNT;
  IF same_key_count = cardinality(ids) THEN
    RETURN same_key_count;
  END IF;

  WITH unchanged AS MATERIALIZED (
    SELECT input.*
    FROM unnest(ids, usernames, keys, skeletons) AS input (id, username, key, skeleton),
      LATERAL (
        SELECT FROM dibs.claims
        WHERE id = input.id AND username = input.username AND key <> input.key COLLATE "C"
        FOR UPDATE SKIP LOCKED
      ) AS locked
  )
  UPDATE dibs.claims SET
    key = unchanged.key,
    key_tiebreaker = dibs.next_key_tiebreaker(namespace, unchanged.key),
    skeleton = unchanged.skeleton,
    skeleton_tiebreaker = CASE WHEN claims.skeleton = unchanged.skeleton
      THEN skeleton_tiebreaker ELSE dibs.next_skeleton_tiebreaker(namespace, unchanged.skeleton) END,
    pending = false
  FROM unchanged WHERE claims.id = unchanged.id;
  GET DIAGNOSTICS new_key_count = ROW_COUNT;
  RETURN same_key_count + new_key_count;
END $$;

-- Direct SQL cannot compute the skeleton of a new username, and the old one would block free names.
CREATE OR REPLACE FUNCTION dibs.clear_skeleton() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.username <> OLD.username OR NEW.namespace <> OLD.namespace
    OR (NEW.key <> OLD.key AND NOT OLD.pending)
  THEN
    NEW.skeleton := NULL;
    NEW.pending := true;
  END IF;
  -- A row that direct SQL moves to another key must conflict with that key's first row.
  IF (NEW.key <> OLD.key AND NEW.username <> OLD.username) OR NEW.namespace <> OLD.namespace THEN
    NEW.key_tiebreaker := 0;
  END IF;
  RETURN NEW;
END $$;

-- A skeleton enters the feed with a space as its prefix. keyCodec.ts describes the pending markers.
CREATE OR REPLACE FUNCTION dibs.feed_claims() RETURNS TRIGGER LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off AS $$
DECLARE
  promoted_ids BIGINT[];
BEGIN
  IF TG_OP = 'INSERT' THEN
    INSERT INTO dibs.changes (delta, keys)
    SELECT 1, array_agg(key) || array_agg(' ' || skeleton) FILTER (WHERE skeleton IS NOT NULL)
    FROM (
      SELECT dibs.to_filter_key(namespace, key) AS key, dibs.to_filter_key(namespace, skeleton) AS skeleton,
        row_number() OVER () / 1000 AS chunk_index
      FROM new_rows
    ) AS numbered
    GROUP BY chunk_index;
    PERFORM dibs.advance_id_sequence(max(id)) FROM new_rows;
  ELSIF TG_OP = 'DELETE' THEN
    INSERT INTO dibs.changes (delta, keys)
    SELECT -1, array_agg(key) || array_agg(' ' || skeleton) FILTER (WHERE skeleton IS NOT NULL)
    FROM (
      SELECT dibs.to_filter_key(namespace, key) AS key, dibs.to_filter_key(namespace, skeleton) AS skeleton,
        row_number() OVER () / 1000 AS chunk_index
      FROM old_rows
    ) AS numbered
    GROUP BY chunk_index;
  ELSE
    -- The feed counts each entry once, and rows that share a key can change its count by more.
    INSERT INTO dibs.changes (delta, keys)
    SELECT delta, array_agg(key)
    FROM (
      SELECT key, sign(total) AS delta, row_number() OVER () / 1000 AS chunk_index
      FROM (
        SELECT key, sum(delta) AS total
        FROM (
          SELECT delta, unnest(ARRAY[
            dibs.to_filter_key(namespace, key), ' ' || dibs.to_filter_key(namespace, skeleton)]) AS key
          FROM (
            SELECT namespace, key, skeleton, 1 AS delta FROM new_rows
            UNION ALL SELECT namespace, key, skeleton, -1 FROM old_rows
          ) AS both_sides
        ) AS filter_keys
        WHERE key IS NOT NULL
        GROUP BY key HAVING sum(delta) <> 0
      ) AS totals, generate_series(1, abs(total))
    ) AS changed
    GROUP BY delta, chunk_index;
  END IF;

  IF TG_OP <> 'DELETE' THEN
    IF EXISTS (
      SELECT FROM new_rows WHERE pending AND (
        length(username) < octet_length(username)
        OR EXISTS (SELECT FROM dibs.settings WHERE name = 'skeletonVersion'))
    ) THEN
      INSERT INTO dibs.changes (delta, keys) VALUES (1, ARRAY[
        CASE WHEN EXISTS (SELECT FROM new_rows WHERE pending AND length(username) < octet_length(username))
        THEN E'\tpending' ELSE E'\tpending skeleton' END]);
    END IF;
  END IF;

  -- While any row has a key, one has tiebreaker 0, so the unique index rejects a new row with it.
  IF TG_OP <> 'INSERT' THEN
    promoted_ids := ARRAY(
      SELECT successor.id FROM old_rows, LATERAL (
        SELECT id, key_tiebreaker FROM dibs.claims WHERE key = old_rows.key AND namespace = old_rows.namespace
        ORDER BY key_tiebreaker LIMIT 1
      ) AS successor
      WHERE successor.key_tiebreaker > 0);
    IF promoted_ids <> '{}' THEN
      UPDATE dibs.claims SET key_tiebreaker = 0 WHERE id = ANY (promoted_ids);
    END IF;
  END IF;
  RETURN NULL;
END $$;

-- Returns up to `pending_limit` pending rows, then a row with only the time in created_at, then the
-- claims that have any of these values. `pending_scope` is a PendingScope, or NULL. The last three
-- arrays are parallel to keys, skeletons and external_ids, or all NULL for the default namespace.
DROP FUNCTION dibs.find;
CREATE FUNCTION dibs.find(
  keys TEXT[], skeletons TEXT[], ids BIGINT[], external_ids TEXT[], token_hashes TEXT[],
  pending_scope TEXT, pending_limit INT,
  key_namespaces TEXT[], skeleton_namespaces TEXT[], external_id_namespaces TEXT[]
) RETURNS SETOF dibs.found LANGUAGE plpgsql VOLATILE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = '1500ms' AS $$
DECLARE
  clock dibs.found;
BEGIN
  -- First, so that a row recomputed between the two queries is in at least one result.
  IF pending_scope IS NOT NULL THEN
    RETURN QUERY
    SELECT id, username, key, skeleton, external_id, dibs.in_ms(created_at),
      dibs.in_ms(held_until), token_hash, dibs.in_ms(cooling_until), owner_id, owner_external_id, namespace
    FROM (
      SELECT * FROM dibs.claims WHERE pending AND length(username) < octet_length(username)
        -- These ranges are `nonAsciiKeyRanges` in normalization.ts.
        AND (pending_scope <> 'asciiKeys'
          OR username COLLATE "C" !~ '[\u00c0-\u00de\u00e0-\u012f\u0386-\u167f\u1ea0-\u1ef9\u3041-\ud7a3]')
      UNION ALL SELECT * FROM dibs.claims
      WHERE pending_scope = 'skeletons' AND pending AND length(username) = octet_length(username)
    ) AS matched
    LIMIT pending_limit;
  END IF;
  clock.created_at := floor(date_part('epoch', clock_timestamp()) * 1000);
  RETURN NEXT clock;
  IF coalesce(key_namespaces, skeleton_namespaces, external_id_namespaces) IS NULL THEN
    RETURN QUERY
    SELECT id, username, key, skeleton, external_id, dibs.in_ms(created_at),
      dibs.in_ms(held_until), token_hash, dibs.in_ms(cooling_until), owner_id, owner_external_id, namespace
    FROM (
      SELECT * FROM dibs.claims WHERE key = ANY (keys) AND namespace = ''
      UNION ALL SELECT * FROM dibs.claims WHERE skeleton = ANY (skeletons) AND namespace = ''
      UNION ALL SELECT * FROM dibs.claims WHERE id = ANY (ids)
      UNION ALL SELECT * FROM dibs.claims WHERE external_id = ANY (external_ids) AND namespace = ''
      UNION ALL SELECT * FROM dibs.claims WHERE token_hash = ANY (token_hashes)
    ) AS matched;
  ELSE
    -- OFFSET 0 forces one index lookup for each pair.
    RETURN QUERY
    SELECT id, username, key, skeleton, external_id, dibs.in_ms(created_at),
      dibs.in_ms(held_until), token_hash, dibs.in_ms(cooling_until), owner_id, owner_external_id, namespace
    FROM (
      SELECT claim.* FROM unnest(keys, key_namespaces) AS input (value, namespace), LATERAL (
        SELECT * FROM dibs.claims WHERE key = value AND namespace = input.namespace OFFSET 0) AS claim
      UNION ALL
      SELECT claim.* FROM unnest(skeletons, skeleton_namespaces) AS input (value, namespace), LATERAL (
        SELECT * FROM dibs.claims WHERE skeleton = value AND namespace = input.namespace OFFSET 0) AS claim
      UNION ALL
      SELECT claim.* FROM unnest(external_ids, external_id_namespaces) AS input (value, namespace), LATERAL (
        SELECT * FROM dibs.claims WHERE external_id = value AND namespace = input.namespace OFFSET 0) AS claim
      UNION ALL SELECT * FROM dibs.claims WHERE id = ANY (ids)
      UNION ALL SELECT * FROM dibs.claims WHERE token_hash = ANY (token_hashes)
    ) AS matched;
  END IF;
  PERFORM dibs.assert_lookup_preconditions();
END $$;
