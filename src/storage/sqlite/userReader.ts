import type { Database } from "better-sqlite3";
import type { PrismaClient } from "../../generated/sqlite/client.ts";
import type { ClaimRepository } from "../claimRepository.ts";
import { createUnavailableError } from "../errors.ts";
import { createPrismaQueries } from "../prismaQueries.ts";

/** Loading Prisma takes tens of milliseconds, which a process that reads no user need not spend. */
async function openPrismaClient(path: string): Promise<PrismaClient> {
  const [{ PrismaClient }, { PrismaBetterSqlite3 }] = await Promise.all([
    import("../../generated/sqlite/client.ts"),
    import("./adapter.ts"),
  ]);
  const factory = new PrismaBetterSqlite3(
    { url: `file:${path}`, timeout: 100, fileMustExist: true },
    { timestampFormat: "unixepoch-ms" },
  );
  const adapter = await factory.connect();
  factory.connect = async () => adapter;
  (adapter as unknown as { client: Database }).client.pragma("query_only = ON");
  const prisma = new PrismaClient({ adapter: factory });
  await prisma.$connect();
  return prisma;
}

/** Finds users on a read-only connection of this thread, so that no lookup waits for a write. */
export function createUserReader(path: string) {
  let clientPromise: Promise<PrismaClient> | undefined;
  const findUsers: ClaimRepository["findUsers"] = async (...args) => {
    try {
      clientPromise ??= openPrismaClient(path).catch((error: unknown) => {
        clientPromise = undefined;
        throw error;
      });
      return await createPrismaQueries(await clientPromise).findUsers(...args);
    } catch (error) {
      throw createUnavailableError(error);
    }
  };
  async function close(): Promise<void> {
    await clientPromise?.then((prisma) => prisma.$disconnect()).catch(() => {});
  }
  return { findUsers, close };
}
