import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "../../generated/postgres/client.ts";
import type { Log } from "../../log.ts";
import { assertMigrated } from "../migrate.ts";
import { createPolicyRepository } from "../policyRepository.ts";
import { createPrismaQueries } from "../prismaQueries.ts";
import type { Store } from "../store.ts";
import { createSettingsRepository } from "../settingsRepository.ts";
import { getFilterMode } from "./attach/filterMode.ts";
import { failAsUnavailable, openPool, createReadExecutor, toSetupError } from "./connections.ts";
import { deleteExpired } from "./expiry.ts";
import { createPostgresFeed } from "./feed.ts";
import { findClaimedKeys, findClaims } from "./find.ts";
import { createPipeline, RoundTripEstimator } from "./pipeline.ts";
import { pollDatabase, settingsSql } from "./poll.ts";
import { migrateSchema, openCheckedSession, readAppliedMigrations } from "./schema.ts";
import {
  addExternalIds,
  commit,
  insertIfUnclaimed,
  insertUsers,
  updateComputed,
} from "./writes.ts";

const startupQueryTimeoutMs = 60_000;

const idSequenceSql = "SELECT last_value - (NOT is_called)::INT AS id FROM dibs.claims_id_seq";

export async function openPostgresStore(
  url: string,
  log: Log,
  canMigrate: boolean,
): Promise<Store> {
  using session = await openCheckedSession(url, startupQueryTimeoutMs);
  try {
    if (canMigrate) await migrateSchema(session);
    else assertMigrated("postgres", await readAppliedMigrations(session));
    await session.query("SELECT dibs.find_attached('{}', '{}')");
    const { rows } = await session.query<{ isolation: string }>(
      "SELECT current_setting('transaction_isolation') AS isolation",
    );
    return createPostgresStore(session.url, rows[0]!.isolation, log);
  } catch (error) {
    throw toSetupError("Cannot use the database", error);
  }
}

/** Prisma has a separate pool, so that its queries never delay a check. */
function createPostgresStore(url: string, defaultIsolation: string, log: Log): Store {
  const pool = openPool(url, 6, log);
  const prismaPool = openPool(url, 3, log);
  const prisma = new PrismaClient({ adapter: new PrismaPg(prismaPool) });
  const client = prisma.$extends({
    query: { $allOperations: ({ args, query }) => query(args).catch(failAsUnavailable) },
  });
  const sharedClient = client as unknown as Parameters<typeof createPrismaQueries>[0];
  const { writeSetting, ...queries } = createPrismaQueries(sharedClient);
  const policies = createPolicyRepository(sharedClient, { isolationLevel: "ReadCommitted" });
  // A pipeline for each kind of read, so that a lookup that waits for a lock delays no feed read.
  const roundTrip = new RoundTripEstimator();
  const createReader = () => createReadExecutor(createPipeline(pool, roundTrip), defaultIsolation);
  const [readKeys, readClaims, readHints] = [createReader(), createReader(), createReader()];
  const feed = createPostgresFeed(url, pool, createReader());

  let closePromise: Promise<unknown> | undefined;
  return {
    keySource: {
      feed,
      getFilterMode,
      findClaimedKeys: (...args) => findClaimedKeys(readKeys, ...args),
    },
    claims: {
      ...queries,
      findClaims: (selector, pendingQuery) => findClaims(readClaims, selector, pendingQuery),
      commit: (changes) => commit(pool, changes),
      insertIfUnclaimed: (add, selector, scope) => insertIfUnclaimed(pool, add, selector, scope),
      insertUsers: (users) => insertUsers(pool, users),
      addExternalIds: (users) => addExternalIds(pool, users),
      updateComputed: (rows) => updateComputed(pool, rows),
      deleteExpired: (now, limit) => deleteExpired(prismaPool, now, limit),
      async readIdSequence() {
        const rows = await client.$queryRawUnsafe<{ id: bigint }[]>(idSequenceSql);
        return Number(rows[0]!.id);
      },
      async advanceIdSequence(lastId) {
        await client.$executeRaw`SELECT dibs.advance_id_sequence(${lastId})`;
      },
    },
    policies: {
      ...policies,
      // The extension does not cover the start and the end of a transaction.
      writePolicies: (...args) => policies.writePolicies(...args).catch(failAsUnavailable),
    },
    settings: createSettingsRepository(
      // On the pool of the checks, so that a queue of user queries cannot delay a refresh.
      () => pool.query(settingsSql).then(({ rows }) => rows[0], failAsUnavailable),
      writeSetting,
      (cursor, includesSkeletons) => pollDatabase(readHints, cursor, includesSkeletons),
    ),
    getPipelineDepth: roundTrip.getPipelineDepth,
    async close() {
      feed[Symbol.dispose]();
      await (closePromise ??= prisma
        .$disconnect()
        .then(() => Promise.all([pool.end(), prismaPool.end()])));
    },
  };
}
