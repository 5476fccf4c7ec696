import type { PrismaClient } from "../generated/sqlite/client.ts";
import type { PolicyRules } from "../policy/policy.ts";

/** A null rule is inherited. An empty `pattern` overrides an inherited one with the built-in rules. */
export type PolicyOverrides = { [Rule in keyof PolicyRules]: PolicyRules[Rule] | null };

export interface StoredPolicy extends PolicyOverrides {
  namespace: string;
  /** Normalized entries, separated by line feeds. */
  reserved: string;
}

export interface PolicyQuery {
  /** Selects the policies written after this version. Default: all. */
  afterVersion?: number;
  afterNamespace?: string | undefined;
}

/** The policies table. Every write increases the setting `policyVersion`. */
export interface PolicyRepository {
  readPolicyState(): Promise<{ version: number; policyCount: number }>;
  /** One page, in order of namespace. */
  listPolicies(query: PolicyQuery): Promise<StoredPolicy[]>;
  listPolicyNamespaces(): Promise<string[]>;
  /**
   * Atomically replaces `policies`, and deletes the empty ones. Returns false, and writes nothing,
   * unless the version is `expectedVersion`.
   */
  writePolicies(policies: StoredPolicy[], expectedVersion: number): Promise<boolean>;
}

const pageSize = 500;
/** Decoding all rows in one step would block the event loop. */
const namespacePageSize = 5_000;
const versionSetting = { name: "policyVersion" };
const transactionTimeoutMs = 10_000;

export function isEmptyPolicy(policy: StoredPolicy): boolean {
  const { namespace: _, reserved, ...overrides } = policy;
  return reserved === "" && Object.values(overrides).every((value) => value === null);
}

export async function* iteratePolicies(
  repository: PolicyRepository,
  query: PolicyQuery = {},
): AsyncGenerator<StoredPolicy[]> {
  let page = await repository.listPolicies(query);
  while (page.length > 0) {
    yield page;
    if (page.length < pageSize) return;
    page = await repository.listPolicies({ ...query, afterNamespace: page.at(-1)!.namespace });
  }
}

export function createPolicyRepository(
  prisma: PrismaClient,
  transactionOptions: object = {},
): PolicyRepository {
  return {
    async readPolicyState() {
      const { value } = await prisma.setting.findUniqueOrThrow({ where: versionSetting });
      return { version: Number(value), policyCount: await prisma.policy.count() };
    },

    listPolicies: async ({ afterVersion = 0, afterNamespace }) =>
      prisma.policy.findMany({
        where: {
          version: { gt: afterVersion },
          ...(afterNamespace !== undefined && { namespace: { gt: afterNamespace } }),
        },
        omit: { version: true },
        orderBy: { namespace: "asc" },
        take: pageSize,
      }),

    async listPolicyNamespaces() {
      const namespaces: string[] = [];
      for (;;) {
        const rows = await prisma.policy.findMany({
          where: namespaces.length > 0 ? { namespace: { gt: namespaces.at(-1)! } } : {},
          select: { namespace: true },
          orderBy: { namespace: "asc" },
          take: namespacePageSize,
        });
        for (const row of rows) namespaces.push(row.namespace);
        if (rows.length < namespacePageSize) return namespaces;
      }
    },

    writePolicies: (policies, expectedVersion) =>
      prisma.$transaction(
        async (transaction) => {
          // A timestamp, so that no version is reused after a backup is restored.
          const version = Math.max(expectedVersion + 1, Date.now());
          const { count } = await transaction.setting.updateMany({
            where: { ...versionSetting, value: String(expectedVersion) },
            data: { value: String(version) },
          });
          if (count === 0) return false;
          await transaction.policy.deleteMany({
            where: { namespace: { in: policies.map((policy) => policy.namespace) } },
          });
          await transaction.policy.createMany({
            data: policies.flatMap((policy) =>
              isEmptyPolicy(policy) ? [] : { ...policy, version },
            ),
          });
          return true;
        },
        { timeout: transactionTimeoutMs, ...transactionOptions },
      ),
  };
}
