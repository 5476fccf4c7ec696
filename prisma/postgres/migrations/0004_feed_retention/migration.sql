-- No cursor outlives its epoch, so a new epoch may prune every change that precedes it.
ALTER TABLE dibs.epoch ALTER floor SET DEFAULT pg_current_snapshot();

-- Pruning only deletes rows that are visible in the floor, which no valid cursor needs. Any other
-- DELETE or UPDATE of change rows starts a new epoch in its own transaction, invalidating every cursor.
CREATE FUNCTION dibs.guard_changes() RETURNS TRIGGER LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  UPDATE dibs.epoch SET id = DEFAULT, floor = DEFAULT
  WHERE EXISTS (
    SELECT FROM old_rows WHERE TG_OP = 'UPDATE' OR NOT pg_visible_in_snapshot(xid, floor));
  RETURN NULL;
END $$;

-- A function, because feed repair also calls it.
CREATE FUNCTION dibs.install_change_guard() RETURNS VOID LANGUAGE plpgsql AS $$
BEGIN
  CREATE OR REPLACE TRIGGER dibs_guard_delete AFTER DELETE ON dibs.changes
  REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION dibs.guard_changes();
  CREATE OR REPLACE TRIGGER dibs_guard_update AFTER UPDATE ON dibs.changes
  REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION dibs.guard_changes();
  ALTER TABLE dibs.changes
    ENABLE ALWAYS TRIGGER dibs_guard_delete, ENABLE ALWAYS TRIGGER dibs_guard_update;
END $$;

CREATE FUNCTION dibs.is_change_guard_valid() RETURNS BOOLEAN LANGUAGE sql STABLE AS $$
  SELECT count(*) = 2 FROM pg_trigger
  WHERE tgrelid = 'dibs.changes'::REGCLASS AND tgfoid = 'dibs.guard_changes'::REGPROC
    AND tgenabled = 'A'
$$;

SELECT dibs.install_change_guard();

-- Change rows may have been deleted before the guard existed.
UPDATE dibs.epoch SET id = DEFAULT, floor = DEFAULT;
