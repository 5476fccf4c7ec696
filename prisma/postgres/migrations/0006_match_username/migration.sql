-- Dibs replaces the key that direct SQL supplies for a non-ASCII username, so a repeated insert would
-- find no conflict. Using the stored row's key restores the conflict, for every ON CONFLICT clause.
CREATE INDEX claims_username_idx ON dibs.claims (username, namespace)
WHERE length(username) < octet_length(username);

CREATE FUNCTION dibs.use_stored_key() RETURNS TRIGGER LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off AS $$
BEGIN
  -- The lock prevents a recomputation of that key before the insert checks the unique index.
  NEW.key := coalesce((
    SELECT key FROM dibs.claims
    WHERE username = NEW.username AND namespace = NEW.namespace
      AND length(username) < octet_length(username)
    LIMIT 1 FOR KEY SHARE
  ), NEW.key);
  RETURN NEW;
END $$;

CREATE TRIGGER claims_match_username BEFORE INSERT ON dibs.claims FOR EACH ROW
WHEN (NEW.pending AND NEW.key_tiebreaker = 0 AND length(NEW.username) < octet_length(NEW.username))
EXECUTE FUNCTION dibs.use_stored_key();
