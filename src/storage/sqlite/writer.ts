import type { Database } from "better-sqlite3";
import { PrismaClient } from "../../generated/sqlite/client.ts";
import { createPolicyRepository } from "../policyRepository.ts";
import { createPrismaQueries } from "../prismaQueries.ts";
import { PrismaBetterSqlite3 } from "./adapter.ts";
import { prepareCommit } from "./commit.ts";
import { prepareComputedUpdate, requiresSkeletonsSql } from "./computedColumns.ts";
import { createIdSequence } from "./idSequence.ts";
import { deleteStatistics } from "./statistics.ts";
import { installFeed, needsRepair } from "./triggers.ts";

export type Writer = ReturnType<typeof createWriter>;

const lockTimeoutMs = 2_000;

/** Opens the only write connection. The caller serializes calls, and rolls back after an error. */
export async function openWriter(path: string): Promise<{ writer: Writer; connection: Database }> {
  const factory = new PrismaBetterSqlite3(
    { url: `file:${path}`, timeout: lockTimeoutMs, fileMustExist: true },
    { timestampFormat: "unixepoch-ms" },
  );
  // Prisma shares this connection, so that the pragmas apply to Prisma's writes too.
  const adapter = await factory.connect();
  factory.connect = async () => adapter;
  const connection = (adapter as unknown as { client: Database }).client;
  const prisma = new PrismaClient({ adapter: factory });

  connection.pragma("synchronous = FULL");
  connection.pragma(`journal_size_limit = ${64 * 2 ** 20}`);
  connection.pragma("wal_autocheckpoint = 10000");
  connection.pragma("cache_size = -65536");
  return { writer: createWriter(connection, prisma), connection };
}

function createWriter(connection: Database, prisma: PrismaClient) {
  const inserts = {
    usernames: connection.prepare(`
      INSERT INTO claims (username, key, created_at, namespace, pending)
      SELECT value, lower(value), @now, @namespace, ${requiresSkeletonsSql} FROM json_each(@json)`),
    rows: connection.prepare(`
      INSERT INTO claims (username, key, skeleton, external_id, id, created_at, namespace, pending)
      SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, coalesce(value ->> 5, @now),
        coalesce(@namespace, value ->> 6), ${requiresSkeletonsSql} AND value ->> 2 IS NULL
      FROM jsonb_each(@json)`),
  };
  const addExternalIds = connection.prepare(`
    UPDATE claims SET external_id = value ->> 3 FROM jsonb_each(?)
    WHERE claims.id = value ->> 0 AND username = value ->> 1 AND namespace = value ->> 2
      AND coalesce(external_id, held_until, cooling_until) IS NULL`);
  const prune = connection.prepare(`
    DELETE FROM changes
    WHERE position < min(@position, (SELECT min(position) FROM changes) + 5000)
      AND EXISTS (SELECT 1 FROM changes WHERE position = @position AND token = @token)`);
  // The oldest row stays for its token, but must not keep a deleted name. REPLACE fires no trigger.
  const eraseOldestKey = connection.prepare(`
    REPLACE INTO changes (position, token, key, delta) SELECT position, token, '', 0 FROM changes
    WHERE position = (SELECT min(position) FROM changes) AND key <> ''`);

  return {
    ...createPrismaQueries(prisma),
    ...createPolicyRepository(prisma),
    ...createIdSequence(connection),
    commit: prepareCommit(connection, lockTimeoutMs),
    /** `json` is an array of ASCII usernames or of rows, as `format` specifies. A null `namespace` is read from each row. */
    async insertUsers(
      json: string,
      format: keyof typeof inserts,
      namespace: string | null,
    ): Promise<void> {
      inserts[format].run({ json, namespace, now: Date.now() });
    },
    /** `json` is an array of [id, username, namespace, externalId]. */
    addExternalIds: async (json: string) => addExternalIds.run(json).changes,
    updateComputed: prepareComputedUpdate(connection),
    async repairFeed(): Promise<boolean> {
      if (!needsRepair(connection)) return false;
      connection.exec("BEGIN IMMEDIATE");
      deleteStatistics(connection);
      installFeed(connection);
      connection.exec("COMMIT");
      return true;
    },
    /** Deletes one batch of the changes before `position`. Returns false once none remain. */
    async pruneFeed(position: number, token: number): Promise<boolean> {
      if (prune.run({ position, token }).changes > 0) return true;
      eraseOldestKey.run();
      return false;
    },
    async close() {
      await prisma.$disconnect();
      connection.close();
    },
  };
}
