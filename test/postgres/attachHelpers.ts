import pg from "pg";
import { silentLog } from "../../src/log.ts";
import { attach, detach } from "../../src/storage/postgres/attach/commands.ts";
import { createPostgresDatabase } from "../harness/databases.ts";
import { openDibs, waitUntilFilterActive } from "../harness/library.ts";

export const toArraySql = (values) => `ARRAY[${values.map(pg.escapeLiteral).join()}]::TEXT[]`;

export async function openWithFilter(database, options = {}) {
  const dibs = await openDibs(database, options);
  await waitUntilFilterActive(dibs);
  return dibs;
}

export const attachTable = ({ url }, table = "users", column = "username", options = {}) =>
  attach({ url, table, column, log: silentLog, ...options });

export const detachTable = ({ url }, options = {}) => detach({ url, log: silentLog, ...options });

export async function createDatabaseWith(sql) {
  const database = await createPostgresDatabase();
  await database.sql(sql);
  return database;
}

export async function createAttachedDatabase(sql, ...names) {
  const database = await createDatabaseWith(sql);
  await attachTable(database, ...names);
  return database;
}

/** CREATE INDEX CONCURRENTLY waits for the transaction that this opens. */
export const blockIndexBuildSql = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1";

export const blockedIndexBuildsSql = `FROM pg_stat_activity
  WHERE datname = current_database() AND wait_event = 'virtualxid'`;
