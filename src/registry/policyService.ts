import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { policyOptions } from "../config/options.ts";
import { parseOptions } from "../config/parseOptions.ts";
import { validatePatternLimits } from "../config/pattern.ts";
import { createBooleanType, createPatternType, entriesType } from "../config/valueTypes.ts";
import { getErrorMessage } from "../errors.ts";
import { countEntries, listEntries, listWildcardEntries } from "../policy/entryText.ts";
import { entrySyntaxHint, isValidEntry, normalizeEntry } from "../policy/reservedEntries.ts";
import { isEmptyPolicy, type StoredPolicy } from "../storage/policyRepository.ts";
import { allNamespaces, applyOverrides, type PolicyCache } from "./policyCache.ts";
import type { PolicyDescription, PolicyMethods, UpdatePolicyInput } from "./policyTypes.ts";
import { createInputError, isStorable, validateNamespace } from "./validation.ts";

/** Every instance keeps all stored policies in memory. Lengths are in UTF-16 code units. */
export const policyLimits = {
  policies: 250_000,
  entriesPerPolicy: 250_000,
  wildcardEntriesPerPolicy: 1_000,
  totalEntries: 1_000_000,
  lengthPerPolicy: 5_000_000,
  totalLength: 50_000_000,
};

const entryBatchSize = 2_000;

const booleanType = createBooleanType("true", "false");
const updateFields = {
  pattern: { type: policyOptions.pattern.type, help: "" },
  patternMessage: { type: policyOptions.patternMessage.type, help: "" },
  minLength: { type: policyOptions.minLength.type, help: "" },
  maxLength: { type: policyOptions.maxLength.type, help: "" },
  refuseProfanity: { type: booleanType, help: "" },
  addReserved: { type: entriesType, help: "" },
  removeReserved: { type: entriesType, help: "" },
  reset: { type: booleanType, help: "" },
};

/** An export can have a pattern that would be refused as a new one. */
const restoreFields = {
  ...updateFields,
  pattern: { type: createPatternType(validatePatternLimits), help: "" },
};

function parseUpdate({ namespace, ...input }: UpdatePolicyInput, definitions = updateFields) {
  try {
    const fields = parseOptions(definitions, input as object);
    for (const name of ["pattern", "patternMessage"] as const) {
      if (!isStorable(fields[name] ?? "")) throw new Error(`${name} must be text with no NUL.`);
    }
    return { ...fields, namespace: validateNamespace(namespace) };
  } catch (error) {
    throw createInputError(getErrorMessage(error));
  }
}

/** Yields to the event loop between batches, so that a long list does not delay checks. */
async function forEachEntry(
  entries: readonly string[] = [],
  visit: (entry: string, index: number) => unknown,
): Promise<void> {
  for (const [index, entry] of entries.entries()) {
    visit(entry, index);
    if (index % entryBatchSize === entryBatchSize - 1) await yieldToEventLoop();
  }
}

function assertWithinLimit(description: string, count: number, limit: number): void {
  if (count <= limit) return;
  throw createInputError(
    `The update would result in ${count} ${description}; the limit is ${limit}.`,
  );
}

/** Applies `update` to the cached state. `allowsAnyEntry` accepts entries that only a pattern can match. */
async function computePolicy(
  cache: PolicyCache,
  update: ReturnType<typeof parseUpdate>,
  allowsAnyEntry = false,
): Promise<StoredPolicy> {
  const { namespace } = update;
  const previous = update.reset ? undefined : cache.storedPolicies.get(namespace);
  const overrides = {
    pattern: update.pattern ?? previous?.pattern ?? null,
    // The built-in rules have their own messages.
    patternMessage:
      update.patternMessage ?? (update.pattern === "" ? null : (previous?.patternMessage ?? null)),
    minLength: update.minLength ?? previous?.minLength ?? null,
    maxLength: update.maxLength ?? previous?.maxLength ?? null,
    refuseProfanity: update.refuseProfanity ?? previous?.refuseProfanity ?? null,
  };
  const { pattern } = applyOverrides(getInheritedPolicy(cache, namespace), overrides);

  const entries = new Set<string>();
  await forEachEntry(listEntries(previous?.reserved ?? ""), (entry) => entries.add(entry));
  await forEachEntry(update.removeReserved, (text) => entries.delete(normalizeEntry(text)));
  await forEachEntry(update.addReserved, (text, index) => {
    const entry = normalizeEntry(text);
    if (isValidEntry(entry, allowsAnyEntry || pattern !== null)) return entries.add(entry);
    const value = JSON.stringify(text.slice(0, 60));
    throw createInputError(
      `No valid username can match addReserved[${index}] (${value}). ${entrySyntaxHint}`,
    );
  });
  const reserved = [...entries].join("\n");
  assertWithinLimit("entries in one policy", entries.size, policyLimits.entriesPerPolicy);
  assertWithinLimit(
    "wildcard entries in one policy",
    listWildcardEntries(reserved).length,
    policyLimits.wildcardEntriesPerPolicy,
  );
  return { namespace, ...overrides, reserved };
}

const getInheritedPolicy = (cache: PolicyCache, namespace: string) =>
  namespace === allNamespaces ? cache.configuredPolicy : cache.sharedPolicy;

/** Throws if `policy` would leave its namespace, or one that inherits from it, with no valid length. */
function validateLengths(cache: PolicyCache, policy: StoredPolicy): void {
  const effective = applyOverrides(getInheritedPolicy(cache, policy.namespace), policy);
  function validateRange({ namespace, minLength, maxLength }: StoredPolicy): void {
    minLength ??= effective.minLength;
    maxLength ??= effective.maxLength;
    if (minLength <= maxLength) return;
    throw createInputError(
      `minLength (${minLength}) would exceed maxLength (${maxLength}) in the namespace ${JSON.stringify(namespace)}.`,
    );
  }
  validateRange(policy);
  if (policy.namespace !== allNamespaces) return;
  for (const other of cache.storedPolicies.values()) {
    if (other.namespace !== allNamespaces) validateRange(other);
  }
}

function getTextLength(policy: StoredPolicy | undefined): number {
  if (!policy) return 0;
  const { namespace, pattern, patternMessage, reserved } = policy;
  return (
    namespace.length + (pattern?.length ?? 0) + (patternMessage?.length ?? 0) + reserved.length
  );
}

/** A database or an export can already exceed these limits, so only growth is refused. */
function validateTextLength({ storedPolicies }: PolicyCache, policy: StoredPolicy): void {
  const length = getTextLength(policy);
  let totalLength = length - getTextLength(storedPolicies.get(policy.namespace));
  if (totalLength <= 0 || isEmptyPolicy(policy)) return;
  for (const other of storedPolicies.values()) totalLength += getTextLength(other);
  assertWithinLimit("characters in one policy", length, policyLimits.lengthPerPolicy);
  assertWithinLimit("characters in all policies", totalLength, policyLimits.totalLength);
}

function validateTotals({ storedPolicies }: PolicyCache, policies: StoredPolicy[]): void {
  let policyCount = storedPolicies.size;
  let totalEntryCount = 0;
  for (const { entryCount } of storedPolicies.values()) totalEntryCount += entryCount;
  for (const policy of policies) {
    const previous = storedPolicies.get(policy.namespace);
    policyCount += Number(!isEmptyPolicy(policy)) - Number(previous !== undefined);
    totalEntryCount += countEntries(policy.reserved) - (previous?.entryCount ?? 0);
  }
  assertWithinLimit("stored policies", policyCount, policyLimits.policies);
  assertWithinLimit("entries in all policies", totalEntryCount, policyLimits.totalEntries);
}

function describePolicy(cache: PolicyCache, namespace: string): PolicyDescription {
  const { pattern, patternMessage, minLength, maxLength, refuseProfanity } =
    cache.getPolicy(namespace);
  const entryTexts = [...new Set([allNamespaces, namespace])].map(
    (name) => cache.storedPolicies.get(name)?.reserved ?? "",
  );
  return {
    pattern,
    patternMessage,
    minLength,
    maxLength,
    refuseProfanity,
    // Lazy, because the public query must not cost time in proportion to the list.
    get reserved() {
      return [...new Set(entryTexts.flatMap(listEntries))];
    },
  };
}

/** `boundNamespace` takes precedence over the namespace in an argument. */
export function createPolicyService(cache: PolicyCache, boundNamespace?: string): PolicyMethods {
  return {
    policy: async (namespace) =>
      describePolicy(cache, validateNamespace(boundNamespace ?? namespace)),

    async updatePolicy(input) {
      const update = parseUpdate({ ...input, namespace: boundNamespace ?? input.namespace });
      await cache.writePolicies(async () => {
        const policy = await computePolicy(cache, update);
        validateLengths(cache, policy);
        validateTotals(cache, [policy]);
        validateTextLength(cache, policy);
        return [policy];
      });
      return describePolicy(cache, update.namespace);
    },
  };
}

/** Replaces the policies of the namespaces in `inputs`, whatever settings they were stored under. */
export function restorePolicies(cache: PolicyCache, inputs: UpdatePolicyInput[]): Promise<void> {
  const updates = new Map(
    inputs.map((input) => [
      input.namespace ?? "",
      parseUpdate({ ...input, reset: true }, restoreFields),
    ]),
  );
  return cache.writePolicies(async () => {
    const policies = await Array.fromAsync(updates.values(), (update) =>
      computePolicy(cache, update, true),
    );
    validateTotals(cache, policies);
    return policies;
  });
}
