import type pg from "pg";
import { SetupError } from "../../errors.ts";
import { type AppliedMigration, applyMigrations } from "../migrate.ts";
import {
  openSession,
  queryTimeoutMs,
  type Session,
  toSetupError,
  withTimeout,
} from "./connections.ts";
import { newEpochSql } from "./feedState.ts";
import { claimsTriggersSql } from "./triggers.ts";

/** Held while migrating, repairing, attaching or detaching. The number spells "dibs". */
export const schemaLockSql = "SELECT pg_advisory_xact_lock(x'64696273'::INT, 0)";

// IF NOT EXISTS requires the CREATE privilege on the database even if the schema exists.
const createSchemaSql = `DO $$ BEGIN
  IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'dibs') THEN CREATE SCHEMA dibs; END IF;
END $$`;

/** From pg_settings, because transaction_timeout is new in PostgreSQL 17. */
export const timeoutSettingsSql = `pg_settings
WHERE name IN ('statement_timeout', 'transaction_timeout', 'lock_timeout')`;

// The duration of a migration, and of the wait for another instance's, grows with the table.
const disableLocalTimeoutsSql = `SELECT set_config(name, '0', true) FROM ${timeoutSettingsSql}`;

// An attached table's trigger writes to dibs.changes, so the application's writes queue behind any
// wait for that table's lock. Locks are taken first, in short attempts that release them on failure.
const lockAttachedTablesSql = `DO $$ BEGIN
  IF NOT EXISTS (SELECT FROM dibs.settings WHERE name = 'attached') THEN RETURN; END IF;
  SET LOCAL lock_timeout = '100ms';
  LOOP
    BEGIN
      LOCK TABLE dibs.claims, dibs.epoch IN ACCESS EXCLUSIVE MODE;
      LOCK TABLE dibs.changes IN SHARE ROW EXCLUSIVE MODE;
      RETURN;
    EXCEPTION WHEN lock_not_available THEN
      IF clock_timestamp() > statement_timestamp() + '60s' THEN
        RAISE 'the migration timed out after 60 s waiting for a transaction that uses the schema dibs';
      END IF;
    END;
    PERFORM pg_sleep(0.4);
  END LOOP;
END $$`;

const serverPreconditionSql = `
  SELECT CASE
    WHEN current_setting('server_version_num')::INT < 140000 THEN 'it is older than PostgreSQL 14.'
    WHEN pg_is_in_recovery() THEN 'it is a standby. Connect to the primary.'
    WHEN current_setting('server_encoding') <> 'UTF8' THEN 'its encoding is not UTF8.'
    WHEN current_setting('DateStyle') NOT LIKE 'ISO%'
      THEN format('its DateStyle is not ISO. Run: ALTER ROLE %I SET DateStyle = ISO', current_user)
    ELSE (
      SELECT format('its schema dibs belongs to %s. Connect as that role.', nspowner::REGROLE)
      FROM pg_namespace WHERE nspname = 'dibs' AND NOT has_schema_privilege(oid, 'USAGE'))
  END AS problem`;

/** Connects, and rejects a server on which Dibs's guarantees would not hold. */
export async function openCheckedSession(url: string, timeoutMs: number): Promise<Session> {
  let session: Session | undefined;
  try {
    session = await openSession(url, timeoutMs);
    const { rows } = await session.query<{ problem: string | null }>(
      withTimeout(queryTimeoutMs, { text: serverPreconditionSql }),
    );
    if (rows[0]?.problem) throw new SetupError(`Cannot use the database: ${rows[0].problem}`);
    return session;
  } catch (error) {
    session?.[Symbol.dispose]();
    throw toSetupError("Cannot connect to PostgreSQL", error);
  }
}

export async function readAppliedMigrations(client: pg.Client): Promise<AppliedMigration[]> {
  const { rowCount } = await client.query(
    "SELECT FROM pg_tables WHERE schemaname = 'dibs' AND tablename = '_prisma_migrations'",
  );
  if (rowCount === 0) return [];
  const { rows } = await client.query<AppliedMigration>(
    "SELECT migration_name AS name, checksum FROM dibs._prisma_migrations",
  );
  return rows;
}

/** A subscriber stops applying changes at the first row of a table that it does not have. */
export async function assertNotPublished(client: pg.Client): Promise<void> {
  const { rows } = await client.query<{ name: string }>(
    "SELECT quote_ident(pubname) AS name FROM pg_publication WHERE puballtables ORDER BY 1",
  );
  if (rows.length === 0) return;
  throw new SetupError(
    `The publication ${rows.map((row) => row.name).join(", ")} is FOR ALL TABLES, ` +
      "so it would include Dibs's tables and stall every subscriber that lacks them. Publish only " +
      "the application's tables (CREATE PUBLICATION … FOR TABLES IN SCHEMA, or FOR TABLE), move " +
      "the subscriptions there (ALTER SUBSCRIPTION … SET PUBLICATION), and drop the old publication.",
  );
}

/**
 * Applies the pending migrations. `role`, quoted for SQL, owns the new objects. Every statement that
 * writes is passed to `run`, which may record it instead of executing it.
 */
export async function migrateSchema(
  client: pg.Client,
  role?: string,
  run: (sql: string) => Promise<unknown> = (sql) => client.query(withTimeout(0, { text: sql })),
): Promise<void> {
  if ((await readAppliedMigrations(client)).length === 0) await assertNotPublished(client);
  await applyMigrations("postgres", {
    readApplied: () => readAppliedMigrations(client),
    run,
    async runExclusive(applyMigrations) {
      await run("BEGIN ISOLATION LEVEL READ COMMITTED");
      await run(disableLocalTimeoutsSql);
      if (role) await run(`SET LOCAL ROLE ${role}`);
      await run("SET LOCAL idle_in_transaction_session_timeout = '10s'");
      await run(schemaLockSql);
      const isNew = (await readAppliedMigrations(client)).length === 0;
      if (!isNew) await run(lockAttachedTablesSql);
      await run("SET LOCAL lock_timeout = '60s'");
      await run(createSchemaSql);
      await run("SET LOCAL search_path = dibs");
      await applyMigrations();
      if (isNew) await run(`${claimsTriggersSql};\n${newEpochSql}`);
      await run("COMMIT");
    },
  });
}
