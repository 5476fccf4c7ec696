import type { Claim as Row, PrismaClient } from "../generated/sqlite/client.ts";
import type { ClaimRepository, StoredUser } from "./claimRepository.ts";

export type PrismaQueries = Pick<
  ClaimRepository,
  | "findUsers"
  | "listUsers"
  | "hasNamespaces"
  | "listTemporaryIds"
  | "deleteExpired"
  | "listComputed"
> & { writeSetting: (name: string, value: string | null) => Promise<void> };

const isUser = { heldUntil: null, coolingUntil: null };
const expiryFields = ["heldUntil", "coolingUntil"] as const;
/** Prisma's cost grows with the number of selected values. */
const select = {
  id: true,
  username: true,
  externalId: true,
  createdAt: true,
  namespace: true,
} as const;
/** The condition of `claims_namespace_idx`, which SQLite does not infer from an equality. */
const isNotDefault = { not: "" };

/**
 * The queries that both databases share. The two generated clients' types do not unify, so PostgreSQL's is cast
 * to SQLite's, and a test asserts that their models are equal.
 */
export function createPrismaQueries(prisma: PrismaClient): PrismaQueries {
  return {
    async findUsers(field, values, namespace = "") {
      const rows = await prisma.claim.findMany({
        where: { [field]: { in: values }, namespace, ...isUser },
        select: { ...select, key: true },
      });
      return rows.map((row) => ({ ...toStoredUser(row), key: row.key }));
    },

    async listUsers(afterId, limit, namespace) {
      const where = {
        id: { gt: afterId },
        ...isUser,
        ...(namespace !== undefined && { namespace }),
        ...(namespace && { AND: { namespace: isNotDefault } }),
      };
      const rows = await prisma.claim.findMany({
        where,
        select,
        orderBy: { id: "asc" },
        take: limit,
      });
      return rows.map(toStoredUser);
    },

    async hasNamespaces() {
      const row = await prisma.claim.findFirst({
        where: { namespace: isNotDefault },
        select: { id: true },
        orderBy: { namespace: "asc" },
      });
      return row !== null;
    },

    async listTemporaryIds(afterId, limit) {
      const rows = await prisma.claim.findMany({
        where: { id: { gt: afterId }, NOT: isUser },
        select: { id: true },
        orderBy: { id: "asc" },
        take: limit,
      });
      return rows.map((row) => Number(row.id));
    },

    async deleteExpired(now, limit) {
      const expired = { lte: new Date(now) };
      const isFullyExpired = expiryFields.map((field) => ({
        OR: [{ [field]: null }, { [field]: expired }],
      }));
      let deletedCount = 0;
      for (const field of expiryFields) {
        const where = { [field]: expired, AND: isFullyExpired };
        // Reading first takes no write lock when nothing has expired. Prisma's default order is by
        // id, which would scan the table.
        const rows = await prisma.claim.findMany({
          where,
          select: { id: true },
          orderBy: { [field]: "asc" },
          take: limit - deletedCount,
        });
        if (rows.length === 0) continue;
        const id = { in: rows.map((row) => row.id) };
        deletedCount += (await prisma.claim.deleteMany({ where: { ...where, id } })).count;
      }
      return deletedCount;
    },

    async listComputed(afterId, limit) {
      const rows = await prisma.claim.findMany({
        where: { id: { gt: afterId } },
        select: { id: true, username: true, key: true, skeleton: true, pending: true },
        orderBy: { id: "asc" },
        take: limit,
      });
      return rows.map((row) => ({ ...row, id: Number(row.id) }));
    },

    async writeSetting(name, value) {
      const where = { name };
      await (value === null
        ? prisma.setting.deleteMany({ where })
        : prisma.setting.upsert({ where, create: { name, value }, update: { value } }));
    },
  };
}

function toStoredUser(row: Pick<Row, keyof typeof select>): StoredUser {
  return { ...row, id: Number(row.id), createdAt: +row.createdAt };
}
