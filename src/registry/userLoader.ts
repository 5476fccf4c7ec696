import { capacityLimits } from "../capacityLimits.ts";
import { createSerialBatcher } from "../concurrency/serialBatcher.ts";
import type { Replica } from "../replica/replica.ts";
import type { StoredUser, UserLookupField } from "../storage/claimRepository.ts";
import { createClaimSelector } from "../storage/claimSelector.ts";
import { encodeFilterKey } from "../storage/keyCodec.ts";
import type { Store } from "../storage/store.ts";
import type { ClaimReader } from "./claimReader.ts";
import type { UserFilter } from "./claims.ts";

/** `filter` has exactly one of `id`, `key` and `externalId`. */
export type UserLoader = (namespace: string, filter: UserFilter) => Promise<StoredUser | undefined>;

interface UserLookup {
  namespace: string;
  filter: UserFilter;
  user?: StoredUser | undefined;
}

/** Prisma does not pipeline, so each batch occupies one of its connections. */
const maxConcurrentBatches = 2;

/** Batches concurrent user lookups. A key that the Bloom filter lacks needs no lookup. */
export function createUserLoader(
  store: Store,
  claimReader: ClaimReader,
  replica: Replica,
): UserLoader {
  /** `lookups` have the same namespace and field. */
  async function findByField(lookups: UserLookup[]): Promise<void> {
    const field = getLookupField(lookups[0]!);
    const values = lookups.map(({ filter }) => filter[field]!);
    const rows = await store.claims.findUsers(field, values, lookups[0]!.namespace);
    const rowsByValue = Map.groupBy(rows, (row) => row[field]);
    for (const lookup of lookups) {
      const candidates = rowsByValue.get(lookup.filter[field]!);
      lookup.user = candidates?.find((row) => isConclusiveMatch(row, lookup.filter.username));
    }
  }

  /** Also finds a pending row, and selects among the spellings that share a key. */
  async function findByComputedKey(lookups: readonly UserLookup[]): Promise<UserLookup["user"][]> {
    const claims = await claimReader.findClaims(
      createClaimSelector(
        lookups.map(({ namespace, filter }) => ({ namespace, key: filter.key! })),
      ),
    );
    return lookups.map(({ namespace, filter }) =>
      claims.selectNamespace(namespace).findUser(filter),
    );
  }

  async function findUsers(lookups: readonly UserLookup[]): Promise<UserLookup["user"][]> {
    const groups = Map.groupBy(
      lookups,
      (lookup) => `${getLookupField(lookup)} ${lookup.namespace}`,
    );
    await Promise.all(groups.values().map(findByField));
    return lookups.map(({ user }) => user);
  }
  const { userQueue } = capacityLimits;
  const fieldBatcher = createSerialBatcher(findUsers, userQueue, () =>
    Math.min(maxConcurrentBatches, store.getPipelineDepth()),
  );
  // A separate queue, because this read can wait for a backfill and then fail its whole batch.
  const computedKeyBatcher = createSerialBatcher(
    findByComputedKey,
    userQueue,
    store.getPipelineDepth,
  );

  const isFilterNegative = (filterKey: string): boolean =>
    !claimReader.mayHavePendingRows && !replica.mightContain([filterKey])[0];

  return async (namespace, filter) => {
    const filterKey =
      filter.key === undefined ? null : encodeFilterKey("key", filter.key, namespace);
    if (filterKey !== null && isFilterNegative(filterKey)) {
      const { revision } = claimReader;
      // Bounded staleness applies only to checks.
      await replica.confirmFreshness();
      if (claimReader.revision === revision && isFilterNegative(filterKey)) return undefined;
    }
    const user = await fieldBatcher.load({ namespace, filter });
    return user || filterKey === null ? user : computedKeyBatcher.load({ namespace, filter });
  };
}

function getLookupField({ filter }: UserLookup): UserLookupField {
  if (filter.key !== undefined) return "key";
  return filter.id === undefined ? "externalId" : "id";
}

/** No two ASCII usernames share a key, and an exact spelling takes precedence over all others. */
function isConclusiveMatch(user: StoredUser, username: string | undefined): boolean {
  return (
    username === undefined ||
    username === user.username ||
    !/\P{ASCII}/u.test(username + user.username)
  );
}
