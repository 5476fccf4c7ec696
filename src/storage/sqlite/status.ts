import { existsSync, realpathSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { getErrorMessage, SetupError } from "../../errors.ts";
import { parseSettingValues } from "../settingsRepository.ts";
import { type DatabaseContents, type DatabaseStatus, getSchemaStatus } from "../status.ts";
import { readAppliedMigrations } from "./file.ts";
import { assertNotForeignFile } from "./foreignFile.ts";
import { countRows } from "./rowCount.ts";
import { isFeedValid } from "./triggers.ts";
import { acquireWalGuard } from "./walGuard.ts";

const busyTimeoutMs = 10_000;

/** Reads one snapshot of an existing database, and never modifies it. */
export function readSqliteStatus(path: string): DatabaseStatus {
  try {
    acquireWalGuard(path);
    assertNotForeignFile(path, busyTimeoutMs);
    // On close, a writable connection checkpoints an existing WAL; a read-only one leaves a new WAL behind.
    const readonly = existsSync(`${realpathSync(path)}-wal`);
    using cleanup = new DisposableStack();
    const connection = new Sqlite(path, { readonly, fileMustExist: true, timeout: busyTimeoutMs });
    cleanup.defer(() => void connection.close());
    connection.exec("PRAGMA query_only = ON; BEGIN");

    const schema = getSchemaStatus("sqlite", readAppliedMigrations(connection));
    const { version, sizeBytes } = connection
      .prepare<[], { version: string; sizeBytes: number }>(
        `SELECT sqlite_version() AS version, page_count * page_size AS sizeBytes
         FROM pragma_page_count, pragma_page_size`,
      )
      .get()!;
    return {
      database: { kind: "sqlite", version, location: path, sizeBytes },
      schema,
      contents: schema.pendingMigrations.length === 0 ? readContents(connection) : null,
    };
  } catch (error) {
    if (error instanceof SetupError) throw error;
    throw new SetupError(`Cannot read the database ${path}: ${getErrorMessage(error)}`);
  }
}

function readContents(connection: Sqlite.Database): DatabaseContents {
  /** Each of these counts reads one small index. */
  const countExactly = (fromSql: string) => ({
    value: connection.prepare<[], number>(`SELECT count(*) FROM ${fromSql}`).pluck().get()!,
    isEstimate: false,
  });
  const settings = connection.prepare<[], [string, string]>("SELECT name, value FROM settings");
  return {
    settings: parseSettingValues(Object.fromEntries(settings.raw().all())),
    sources: [],
    rowCounts: {
      claims: countRows(connection, "claims"),
      holds: countExactly("claims INDEXED BY claims_held_until_idx WHERE held_until IS NOT NULL"),
      cooldowns: countExactly(
        "claims INDEXED BY claims_cooling_until_idx WHERE cooling_until IS NOT NULL",
      ),
      policies: countExactly("policies"),
    },
    feed: {
      rowCount: countRows(connection, "changes"),
      sizeBytes: null,
      areTriggersValid: isFeedValid(connection),
    },
  };
}
