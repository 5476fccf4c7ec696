import { capacityLimits } from "../capacityLimits.ts";
import type { ValidationResult } from "../policy/policy.ts";
import { type ClaimValues, createClaimSelector } from "../storage/claimSelector.ts";
import { encodeFilterKey } from "../storage/keyCodec.ts";
import type { Store } from "../storage/store.ts";
import { type SerialBatcher, createSerialBatcher } from "../concurrency/serialBatcher.ts";
import type { ClaimReader } from "./claimReader.ts";
import { ClaimIndex } from "./claims.ts";

export interface LookupResult {
  /** The filter keys that belong to users. This decides nearly every lookup. */
  userKeys: ReadonlySet<string>;
  /** The holds, cooldowns and look-alikes of the remaining names. */
  otherClaims: ClaimIndex;
}

type LookupName = Pick<ValidationResult, "key" | "skeleton"> & { username?: string };

interface Lookup {
  namespace: string;
  names: LookupName[];
}

export type ClaimLoader = SerialBatcher<Lookup, LookupResult>;

const noClaims = new ClaimIndex({ claims: [], now: 0 });

/** Looks up the names of all queued checks together: in the key index, then rows where needed. */
export function createClaimLoader(store: Store, claimReader: ClaimReader): ClaimLoader {
  async function lookUpNames(calls: readonly Lookup[]): Promise<LookupResult[]> {
    const names = [];
    for (const call of calls) for (const name of call.names) names.push(name);
    const keys = names.map((name) => name.key);
    const namespaces = calls.some((call) => call.namespace !== "")
      ? listNamespaces(calls)
      : undefined;
    const claimedKeys = await store.keySource.findClaimedKeys(keys, names, namespaces);
    const { all, temporary, hasPendingKeys, isAttached } = claimedKeys;
    // The index is conclusive only if every stored key is current. An attached table stores none.
    const isIndexCurrent = isAttached || (!hasPendingKeys && claimReader.hasCurrentVersions);
    const userKeys = new Set(isIndexCurrent ? all : []);
    for (const key of temporary) userKeys.delete(key);

    const temporaryKeys = new Set(temporary);
    const undecidedNames: ClaimValues[] = [];
    for (let index = 0; index < names.length; index++) {
      const { key, skeleton } = names[index]!;
      if (isIndexCurrent && skeleton === null && temporary.length === 0) continue;
      const namespace = namespaces?.[index] ?? "";
      const filterKey = encodeFilterKey("key", key, namespace);
      const needsRows = !isIndexCurrent || skeleton !== null || temporaryKeys.has(filterKey);
      if (needsRows && !userKeys.has(filterKey)) undecidedNames.push({ namespace, key, skeleton });
    }
    const otherClaims =
      undecidedNames.length > 0
        ? await claimReader.findClaims(createClaimSelector(undecidedNames))
        : noClaims;
    const result = { userKeys, otherClaims };
    return calls.map(() => result);
  }
  return createSerialBatcher(lookUpNames, capacityLimits.lookupQueue, store.getPipelineDepth);
}

/** One entry for each name. */
function listNamespaces(calls: readonly Lookup[]): string[] {
  const namespaces: string[] = [];
  for (const { namespace, names } of calls)
    for (let index = 0; index < names.length; index++) namespaces.push(namespace);
  return namespaces;
}
