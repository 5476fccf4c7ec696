import type pg from "pg";
import { parseSettingValues } from "../settingsRepository.ts";
import {
  type DatabaseContents,
  type DatabaseStatus,
  getSchemaStatus,
  maxExactRowCount,
  type RowCount,
} from "../status.ts";
import { readSourceStatuses } from "./attach/status.ts";
import { bulkQueryTimeoutMs, toSetupError } from "./connections.ts";
import { readFeedState } from "./feedState.ts";
import { openCheckedSession, readAppliedMigrations } from "./schema.ts";

const serverSql = `
  SELECT split_part(current_setting('server_version'), ' ', 1) AS version, current_database() AS name,
    (SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::FLOAT8 FROM pg_class
      WHERE relnamespace = 'dibs'::REGNAMESPACE AND relkind = 'r') AS "sizeBytes"`;

const contentsSql = `
  SELECT (SELECT coalesce(json_object_agg(name, value), '{}') FROM dibs.settings) AS settings,
    pg_total_relation_size('dibs.changes')::FLOAT8 AS "feedBytes"`;

/** Reads an existing database, and never modifies it. */
export async function readPostgresStatus(url: string): Promise<DatabaseStatus> {
  using session = await openCheckedSession(url, bulkQueryTimeoutMs);
  try {
    const schema = getSchemaStatus("postgres", await readAppliedMigrations(session));
    const { version, name, sizeBytes } = (await session.query(serverSql)).rows[0];
    const location = `${session.host}:${session.port}/${name}`;
    return {
      database: { kind: "postgres", version, location, sizeBytes },
      schema,
      contents: schema.pendingMigrations.length === 0 ? await readContents(session) : null,
    };
  } catch (error) {
    throw toSetupError("Cannot read the database", error);
  }
}

async function readContents(client: pg.Client): Promise<DatabaseContents> {
  const { settings, feedBytes } = (await client.query(contentsSql)).rows[0];
  const sources: DatabaseContents["sources"] = [];
  for (const source of await readSourceStatuses(client)) {
    const rowCount = source.problem === null ? await countRows(client, source.table) : null;
    sources.push({ ...source, rowCount });
  }
  // The order makes the planner use the partial index, even without statistics.
  const countNonNull = (column: string) =>
    countRows(client, `dibs.claims WHERE ${column} IS NOT NULL ORDER BY ${column}`);
  return {
    settings: parseSettingValues(settings),
    sources,
    rowCounts: {
      claims: await countRows(client, "dibs.claims"),
      holds: await countNonNull("held_until"),
      cooldowns: await countNonNull("cooling_until"),
      policies: await countRows(client, "dibs.policies"),
    },
    feed: {
      rowCount: await countRows(client, "dibs.changes"),
      sizeBytes: feedBytes,
      areTriggersValid: (await readFeedState(client)).areTriggersValid,
    },
  };
}

/** Beyond `maxExactRowCount` rows, returns the planner's estimate. */
async function countRows(client: pg.Client, fromSql: string): Promise<RowCount> {
  const { rows } = await client.query<{ value: number }>(
    `SELECT count(*)::INT AS value FROM (SELECT FROM ${fromSql} LIMIT ${maxExactRowCount + 1}) AS sample`,
  );
  const { value } = rows[0]!;
  if (value <= maxExactRowCount) return { value, isEstimate: false };
  const plan = await client.query(`EXPLAIN (FORMAT JSON) SELECT FROM ${fromSql}`);
  const estimate: number = plan.rows[0]["QUERY PLAN"][0].Plan["Plan Rows"];
  return { value: Math.max(value, estimate), isEstimate: true };
}
