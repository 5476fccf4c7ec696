import { setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "async-mutex";
import { LRUCache } from "lru-cache";
import { DibsError } from "../errors.ts";
import { countEntries, EntryText, listWildcardEntries } from "../policy/entryText.ts";
import { compilePolicy, type Policy, type PolicyDefinition } from "../policy/policy.ts";
import { ReservedList } from "../policy/reserved.ts";
import type { SkeletonRule } from "../policy/skeletonRule.ts";
import {
  iteratePolicies,
  type PolicyOverrides,
  type PolicyRepository,
  type StoredPolicy,
} from "../storage/policyRepository.ts";

/** The stored policy of this namespace applies to every namespace. */
export const allNamespaces = "*";

export interface CachedPolicy extends StoredPolicy {
  entryCount: number;
  /** The index of a long `reserved`, which would take too long to build during a check. */
  indexedEntries: EntryText | undefined;
}

const maxWriteAttempts = 20;
const maxRetryDelayMs = 50;
const maxUnindexedLength = 4_000;

/** Upper bounds. A wildcard entry is stored split, also as a skeleton, which can be much longer. */
const byteCosts = { policy: 6_000, entry: 40, wildcardEntry: 1_000, wildcardCodeUnit: 64 };

/** The memory that a derived policy adds to `stored`. */
function estimateDerivedBytes({ reserved, entryCount, indexedEntries }: CachedPolicy): number {
  return listWildcardEntries(reserved).reduce(
    (sum, entry) => sum + byteCosts.wildcardEntry + entry.length * byteCosts.wildcardCodeUnit,
    byteCosts.policy + (indexedEntries ? 0 : entryCount * byteCosts.entry),
  );
}

export function applyOverrides<Definition extends PolicyDefinition>(
  inherited: Definition,
  overrides: PolicyOverrides,
): Definition {
  return {
    ...inherited,
    pattern: (overrides.pattern ?? inherited.pattern) || null,
    // An inherited message would describe another pattern.
    patternMessage:
      (overrides.patternMessage ??
        (overrides.pattern === null ? inherited.patternMessage : null)) ||
      null,
    minLength: overrides.minLength ?? inherited.minLength,
    maxLength: overrides.maxLength ?? inherited.maxLength,
    refuseProfanity: overrides.refuseProfanity ?? inherited.refuseProfanity,
  };
}

function derivePolicy(inherited: PolicyDefinition, stored: CachedPolicy): Policy {
  const entries = stored.indexedEntries ?? new EntryText(stored.reserved);
  const reservedLists = [...inherited.reservedLists, new ReservedList(entries)];
  return compilePolicy({ ...applyOverrides(inherited, stored), reservedLists });
}

/** This instance's copy of all stored policies, so that a check reads none from the database. */
export class PolicyCache {
  readonly configuredPolicy: Policy;
  readonly #repository: PolicyRepository;
  readonly #storedPolicies = new Map<string, CachedPolicy>();
  readonly #namespacePolicies = new LRUCache<string, Policy>({
    maxSize: 64 * 2 ** 20,
    sizeCalculation: (_, namespace) => estimateDerivedBytes(this.#storedPolicies.get(namespace)!),
    memoMethod: (namespace) =>
      derivePolicy(this.sharedPolicy, this.#storedPolicies.get(namespace)!),
  });
  readonly #mutex = new Mutex();
  #sharedPolicy: Policy | undefined;
  #skeletonRule: SkeletonRule | null;
  #version = 0;

  constructor(configuredPolicy: Policy, repository: PolicyRepository) {
    this.configuredPolicy = configuredPolicy;
    this.#skeletonRule = configuredPolicy.skeletonRule;
    this.#repository = repository;
  }

  get storedPolicies(): ReadonlyMap<string, CachedPolicy> {
    return this.#storedPolicies;
  }

  /** The policy of every namespace that has no stored policy. */
  get sharedPolicy(): Policy {
    if (this.#sharedPolicy) return this.#sharedPolicy;
    const definition = { ...this.configuredPolicy, skeletonRule: this.#skeletonRule };
    const stored = this.#storedPolicies.get(allNamespaces);
    this.#sharedPolicy = stored ? derivePolicy(definition, stored) : compilePolicy(definition);
    return this.#sharedPolicy;
  }

  getPolicy(namespace: string): Policy {
    return this.#storedPolicies.has(namespace) && namespace !== allNamespaces
      ? this.#namespacePolicies.memo(namespace)
      : this.sharedPolicy;
  }

  /** Replaces the configured rule in every policy. */
  setSkeletonRule(rule: SkeletonRule | null): void {
    this.#skeletonRule = rule;
    this.#invalidate(allNamespaces);
  }

  /** Reads the changed policies, unless `storedVersion`, from the shared settings, is the cached one. */
  async refresh(storedVersion?: string): Promise<void> {
    if (storedVersion === String(this.#version)) return;
    await this.#mutex.runExclusive(() => this.#loadChanges());
  }

  /** Stores the result of `computePolicies`, which runs again if another instance wrote meanwhile. */
  writePolicies(computePolicies: () => StoredPolicy[] | Promise<StoredPolicy[]>): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      for (let attemptCount = 0; attemptCount < maxWriteAttempts; attemptCount++) {
        await this.#loadChanges();
        if (await this.#repository.writePolicies(await computePolicies(), this.#version)) {
          return this.#loadChanges();
        }
        await sleep(Math.random() * maxRetryDelayMs);
      }
      const message = `The policy update conflicted with others ${maxWriteAttempts} times. Retry later.`;
      throw new DibsError("UNAVAILABLE", message);
    });
  }

  async #loadChanges(): Promise<void> {
    const { version, policyCount } = await this.#repository.readPolicyState();
    if (version === this.#version) return;
    // A lower version means that a backup was restored.
    const afterVersion = version > this.#version ? this.#version : 0;
    for await (const page of iteratePolicies(this.#repository, { afterVersion })) {
      for (const policy of page) await this.#cachePolicy(policy);
    }
    if (this.#storedPolicies.size !== policyCount) {
      const namespaces = new Set(await this.#repository.listPolicyNamespaces());
      for (const namespace of this.#storedPolicies.keys()) {
        if (namespaces.has(namespace)) continue;
        this.#storedPolicies.delete(namespace);
        this.#invalidate(namespace);
      }
    }
    this.#version = version;
  }

  async #cachePolicy(policy: StoredPolicy): Promise<void> {
    const { namespace, reserved } = policy;
    const previous = this.#storedPolicies.get(namespace);
    let indexedEntries = previous?.reserved === reserved ? previous.indexedEntries : undefined;
    if (!indexedEntries && reserved.length > maxUnindexedLength) {
      indexedEntries = new EntryText(reserved);
      await indexedEntries.prepareTable("key");
      if (this.#skeletonRule?.mapsConfusables) await indexedEntries.prepareTable("skeleton");
    }
    this.#storedPolicies.set(namespace, {
      ...policy,
      // An equal string from the database would be a second copy.
      reserved: indexedEntries?.text ?? reserved,
      entryCount: countEntries(reserved),
      indexedEntries,
    });
    this.#invalidate(namespace);
  }

  #invalidate(namespace: string): void {
    this.#namespacePolicies.delete(namespace);
    if (namespace !== allNamespaces) return;
    this.#sharedPolicy = undefined;
    this.#namespacePolicies.clear();
  }
}
