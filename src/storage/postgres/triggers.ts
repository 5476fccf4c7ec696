/** ALWAYS makes a trigger fire under the replica role too. */
function buildTriggerSql(name: string, event: string, table: string, action: string): string {
  return `CREATE OR REPLACE TRIGGER ${name} AFTER ${event} ON ${table}
${action};
ALTER TABLE ${table} ENABLE ALWAYS TRIGGER ${name}`;
}

export const claimsTriggersSql = Object.entries({
  insert: "NEW TABLE AS new_rows",
  update: "OLD TABLE AS old_rows NEW TABLE AS new_rows",
  delete: "OLD TABLE AS old_rows",
})
  .map(([event, tables]) =>
    buildTriggerSql(
      `dibs_feed_${event}`,
      event.toUpperCase(),
      "dibs.claims",
      `REFERENCING ${tables} FOR EACH STATEMENT EXECUTE FUNCTION dibs.feed_claims()`,
    ),
  )
  .join(";\n");

/**
 * The triggers of detached sources, and those on a renamed or copied table while another table has the
 * source's name. If none has it, the trigger stays, so that attach can identify the renamed table.
 */
export const orphanedTriggersSql = `pg_trigger
  WHERE tgparentid = 0 AND tgfoid IN (
    SELECT oid FROM pg_proc WHERE pronamespace = 'dibs'::REGNAMESPACE AND proname LIKE 'feed\\_attached%'
  ) AND NOT EXISTS (
    SELECT FROM dibs.sources WHERE trigger_name = tgname AND (
      SELECT bool_or(relid = tgrelid) FROM dibs.list_partition_tree(path) JOIN pg_class ON oid = relid
      WHERE relkind IN ('r', 'p')
    ) IS NOT FALSE)`;

export const dropOrphanedTriggersSql = `DO $$ DECLARE orphan RECORD; BEGIN
  FOR orphan IN SELECT tgname, tgrelid FROM ${orphanedTriggersSql} LOOP
    EXECUTE format('DROP TRIGGER %I ON %s', orphan.tgname, orphan.tgrelid::REGCLASS);
  END LOOP;
END $$`;
