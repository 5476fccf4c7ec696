-- Returns MaintenanceHints, so that an idle instance needs one statement for all its periodic tasks.
-- It returns NULL after any error, because the same statement reads the settings, which a lock on
-- another table must not delay. The tasks then run, and report the error.
CREATE FUNCTION dibs.get_maintenance_hints(since TEXT, includes_skeletons BOOLEAN) RETURNS JSON
LANGUAGE plpgsql VOLATILE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = '20ms' AS $$
DECLARE
  current_utc TIMESTAMP := timezone('UTC', clock_timestamp());
BEGIN
  -- Here, because read_feed would wait with its own, longer timeout.
  LOCK TABLE dibs.changes, dibs.epoch IN ACCESS SHARE MODE;
  RETURN json_build_object(
    'mayHaveExpiredClaims',
    EXISTS (SELECT FROM dibs.claims
      WHERE held_until <= current_utc AND greatest(held_until, cooling_until) <= current_utc)
    OR EXISTS (SELECT FROM dibs.claims
      WHERE cooling_until <= current_utc AND greatest(held_until, cooling_until) <= current_utc),
    'mayHavePendingRows',
    EXISTS (SELECT FROM dibs.claims WHERE pending AND length(username) < octet_length(username))
    OR includes_skeletons AND EXISTS (
      SELECT FROM dibs.claims WHERE pending AND length(username) = octet_length(username)),
    -- With a limit of 1, any change yields a resyncReason.
    'feedRead', CASE WHEN since IS NOT NULL THEN dibs.read_feed(since, 1) END);
EXCEPTION WHEN OTHERS THEN
  RETURN NULL;
END $$;
