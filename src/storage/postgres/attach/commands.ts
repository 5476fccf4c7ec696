import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { SetupError } from "../../../errors.ts";
import type { Log } from "../../../log.ts";
import { attachedSetting } from "../../settingsRepository.ts";
import {
  dropUnusedIndexesSql,
  listEqualities,
  listKeyIndexes,
  planIndexStatements,
} from "./indexes.ts";
import { buildAddSourceSql, buildRemoveSourcesSql, suspendChecksSql } from "./sources.ts";
import { readSourceStatuses, type SourceStatus } from "./status.ts";
import {
  findServiceRole,
  findSourceIds,
  findTarget,
  readIndexedNamespaceColumn,
  type SourceOptions,
  type Target,
} from "./target.ts";
import { assertMigrated } from "../../migrate.ts";
import { toSetupError } from "../connections.ts";
import {
  assertNotPublished,
  readAppliedMigrations,
  migrateSchema,
  openCheckedSession,
  timeoutSettingsSql,
} from "../schema.ts";

export type { SourceStatus };

export interface AttachOptions extends SourceOptions {
  url: string;
}

const lockRetryTimeoutMs = 60_000;

// An index build has no time bound. Steps that block writers set their own lock_timeout.
const disableTimeoutsSql = `SELECT set_config(name, '0', false) FROM ${timeoutSettingsSql} AND setting <> '0'`;
const resetTimeoutsSql = `SELECT set_config(name, NULL, false) FROM ${timeoutSettingsSql}`;

const sourceDescriptionsSql = `
  SELECT concat(format('%I.%I.%I', VARIADIC path), ' where ' || predicate,
    ', in namespace ' || quote_literal(nullif(namespace, '')),
    ', in the namespace of column ' || quote_ident(namespace_column)) AS description
  FROM dibs.sources ORDER BY id`;

/** Adds a column of an application's table as a source, or redefines it. Idempotent. */
export function attach({ url, log, ...names }: AttachOptions & { log: Log }): Promise<void> {
  return withClient(url, "Cannot attach", async (client) => {
    // First, so that no later failure, a mistyped name included, leaves every name available.
    const suspension = suspendChecks(client, log);
    await suspension.catch(() => {});
    // An error in the arguments is reported in preference to one from the suspension.
    const target = await findAttachableTarget(client, names);
    const { label, tableLabel, owner } = target;
    if (!target.isOwned) {
      throw new SetupError(
        `Only the owner of ${tableLabel}, ${owner}, can attach it. ` +
          "Add --print, and have an administrator run the SQL.",
      );
    }
    await suspension;
    const { grants, indexSteps } = await planAttach(client, target, true);
    for (const grant of grants) await client.query(grant);
    if (indexSteps.length > 0) log.info({}, `Indexing ${label}. Writes are not blocked.`);
    for (const step of [...indexSteps, buildAddSourceSql(target)])
      await runWithLockRetry(client, step, log);
    log.info({}, `Attached ${label}.`);
    // A repeated attach replaces the predicate, so the result is shown in full.
    const { rows } = await client.query<{ description: string }>(sourceDescriptionsSql);
    for (const { description } of rows) log.info({}, `Source: ${description}`);
  });
}

/** The SQL that `attach` would run, for an administrator to review and run. */
export function buildAttachScript({ url, ...names }: AttachOptions): Promise<string> {
  return withClient(url, "Cannot attach", async (client) => {
    const target = await findAttachableTarget(client, names);
    const migration: string[] = [];
    await migrateSchema(client, target.role, async (sql) =>
      migration.push(sql.trim().replace(/;$/, "")),
    );
    const { grants, indexSteps } = await planAttach(client, target, migration.length === 0);
    const sections: [comment: string, statements: string[]][] = [
      ["Timeouts are disabled for this session.", [disableTimeoutsSql]],
      ["Dibs's own schema, which its role owns.", migration],
      ["Checks are UNAVAILABLE until the switch, unless a table is attached.", [suspendChecksSql]],
      ["Dibs reads these columns.", grants],
      ["The indexes on the key, built without blocking writes.", indexSteps],
      [
        "The switch. If it times out waiting for a lock, run it again.",
        [buildAddSourceSql(target)],
      ],
    ];
    return [
      "-- Run with psql, outside a transaction, as a role that owns the table and the schema dibs.",
      ...sections
        .filter(([, statements]) => statements.length > 0)
        .map(([comment, statements]) => `-- ${comment}\n${statements.join(";\n")};`),
    ].join("\n\n");
  });
}

export interface DetachOptions {
  url: string;
  /** Removes only the sources on this table. */
  table?: string | undefined;
  /** Serves from dibs.claims afterwards. By default checks are UNAVAILABLE until the next attach. */
  useClaims?: boolean | undefined;
  log: Log;
}

/** Undoes `attach`, or as much of it as was done before it was interrupted. */
export function detach({ url, table, useClaims = false, log }: DetachOptions): Promise<void> {
  return withClient(url, "Cannot detach", async (client) => {
    if (table !== undefined && useClaims) {
      throw new SetupError("--use-claims removes all sources, so it cannot be used with --table.");
    }
    const { isMigrated, label } = await readAttachState(client);
    if (label !== undefined) {
      const role = await findServiceRole(client);
      await migrateSchema(client, role);
      const ids = table === undefined ? undefined : await findSourceIds(client, table);
      await runWithLockRetry(client, buildRemoveSourcesSql(role, ids, useClaims), log);
    } else if (isMigrated) await migrateSchema(client, await findServiceRole(client));
    if (isMigrated) await runWithLockRetry(client, dropUnusedIndexesSql, log);

    const { label: remainingLabel } = await readAttachState(client);
    log.info({}, label ? `Detached ${table ?? label}.` : "No table is attached.");
    if (useClaims) log.info({}, "Dibs serves from dibs.claims.");
    else if (remainingLabel) log.info({}, `Still attached: ${remainingLabel}.`);
    else if (remainingLabel === "") {
      log.info({}, "Checks are UNAVAILABLE until you run dibs attach or dibs detach --use-claims.");
    }
  });
}

/** Lists every source with its health. It changes nothing, and works while lookups fail. */
export function listSources({ url }: { url: string }): Promise<SourceStatus[]> {
  return withClient(url, "Cannot list the sources", async (client) => {
    if (!(await readAttachState(client)).label) return [];
    assertMigrated("postgres", await readAppliedMigrations(client));
    return readSourceStatuses(client);
  });
}

async function suspendChecks(client: pg.Client, log: Log): Promise<void> {
  try {
    await migrateSchema(client, await findServiceRole(client));
    await runWithLockRetry(client, suspendChecksSql, log);
  } catch (error) {
    await client.query("ROLLBACK");
    throw error;
  }
}

/** Custom equalities can be listed only if `isMigrated`. The switch fails if one needs an index or a grant. */
async function planAttach(client: pg.Client, target: Target, isMigrated: boolean) {
  const { oid, source, role } = target;
  const equalities = isMigrated ? await listEqualities(client, source.path) : [];
  const namespaceColumn = await readIndexedNamespaceColumn(client, oid, source.namespaceColumn);
  const indexSteps = await planIndexStatements(client, oid, [
    ...listKeyIndexes(source.path[2], namespaceColumn),
    ...equalities.flatMap((equality) => equality.missingIndex ?? []),
  ]);

  const unreadableColumns = new Set(
    [target, ...equalities].flatMap(({ columnNames }) => columnNames),
  ).difference(new Set(target.readableColumnNames));
  const grants: string[] = [];
  if (!target.hasSchemaUsage) {
    grants.push(`GRANT USAGE ON SCHEMA ${pg.escapeIdentifier(source.path[0])} TO ${role}`);
  }
  if (unreadableColumns.size > 0) {
    const columnsSql = Array.from(unreadableColumns, pg.escapeIdentifier).join(", ");
    grants.push(`GRANT SELECT (${columnsSql}) ON ${target.tableLabel} TO ${role}`);
  }
  return { grants, indexSteps };
}

async function findAttachableTarget(client: pg.Client, names: SourceOptions): Promise<Target> {
  const target = await findTarget(client, names);
  const { isMigrated, label } = await readAttachState(client);
  // Repeating an attach publishes nothing new, and is how a trigger or an index is repaired.
  if (!label) await assertNotPublished(client);
  if (!isMigrated) return target;

  if ((await client.query("SELECT FROM dibs.claims LIMIT 1")).rowCount === 1) {
    throw new SetupError(
      "Cannot attach while dibs.claims has rows, since those names would be reported available. " +
        "Save them with dibs export and delete them first.",
    );
  }
  return target;
}

/** `label` is undefined while Dibs serves from dibs.claims, and "" while it has no source. */
async function readAttachState(client: pg.Client) {
  if ((await readAppliedMigrations(client)).length === 0) return { isMigrated: false };
  const { rows } = await client.query<{ value: string }>(
    `SELECT value FROM dibs.settings WHERE name = '${attachedSetting}'`,
  );
  return { isMigrated: true, label: rows[0]?.value };
}

/** Retries `step` after a lock timeout. The application's writes proceed between attempts. */
async function runWithLockRetry(client: pg.Client, step: string, log: Log): Promise<void> {
  const deadline = Date.now() + lockRetryTimeoutMs;
  for (let attempt = 1; ; attempt++) {
    try {
      await client.query(step);
      return;
    } catch (error) {
      const isLockTimeout =
        (error as pg.DatabaseError).code === "55P03" && step.startsWith("BEGIN");
      if (!isLockTimeout || Date.now() > deadline) throw error;
    }
    await client.query("ROLLBACK");
    if (attempt === 1) log.info({}, "Waiting for a transaction that is using the table.");
    await sleep(750);
  }
}

async function withClient<Result>(
  url: string,
  errorPrefix: string,
  callback: (client: pg.Client) => Promise<Result>,
): Promise<Result> {
  using session = await openCheckedSession(url, 0);
  try {
    await session.query(disableTimeoutsSql);
    return await callback(session);
  } catch (error) {
    await session.query("ROLLBACK").catch(() => {});
    throw toSetupError(errorPrefix, error);
  } finally {
    // A pooler passes the server connection on to its next client.
    await session.query(resetTimeoutsSql).catch(() => {});
  }
}
