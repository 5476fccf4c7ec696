import { maxUsernameCodeUnits } from "../policy/normalization.ts";
import type { Policy, ValidationResult } from "../policy/policy.ts";
import { refusals } from "../policy/refusal.ts";
import { generateCandidates } from "../policy/suggestions.ts";
import type { Replica } from "../replica/replica.ts";
import { encodeFilterKey, encodeFilterKeys } from "../storage/keyCodec.ts";
import type { Store } from "../storage/store.ts";
import { createInputError, validateInteger, validateString, toLookupKey } from "./validation.ts";
import type { ClaimReader } from "./claimReader.ts";
import { hashToken } from "./claims.ts";
import { type Claimant, findConflictingClaims, getRefusal } from "./conflictRules.ts";
import { createClaimLoader, type ClaimLoader } from "./claimLoader.ts";
import type { Availability, CheckCounts, Explanation } from "./types.ts";

export const maxNamesPerCall = 1_000;
export const maxSuggestions = 10;
const anonymousClaimant: Claimant = {};

type CheckCounters = Omit<CheckCounts, "total" | "feedReads">;

function createCheckCounters(): CheckCounters {
  return { byPolicy: 0, byFilter: 0, byDatabase: 0, falsePositives: 0 };
}

/** One call in progress. `results` is parallel to `names`. */
interface Check {
  namespace: string;
  names: ValidationResult[];
  results: Availability[];
  claimant: Claimant;
  counters: CheckCounters;
}

/** Decides availability by the policy, then the filter, then the database. */
export class AvailabilityService {
  readonly #store: Store;
  readonly #replica: Replica;
  readonly #claimReader: ClaimReader;
  readonly #getPolicy: (namespace: string) => Policy;
  readonly #claimLoader: ClaimLoader;
  readonly #counters = createCheckCounters();

  constructor(
    store: Store,
    claimReader: ClaimReader,
    replica: Replica,
    getPolicy: (namespace: string) => Policy,
  ) {
    this.#claimReader = claimReader;
    this.#store = store;
    this.#replica = replica;
    this.#getPolicy = getPolicy;
    this.#claimLoader = createClaimLoader(store, claimReader);
  }

  getCounts(): CheckCounts {
    const { byPolicy, byFilter, byDatabase } = this.#counters;
    const total = byPolicy + byFilter + byDatabase;
    return { total, ...this.#counters, feedReads: this.#replica.feedReadCount };
  }

  checkUsernames(
    namespace: string,
    usernames: readonly string[],
    holdToken?: string | null,
  ): Promise<Availability[]> {
    const claimant = holdToken ? { tokenHash: hashToken(holdToken) } : anonymousClaimant;
    return this.#checkAvailability(namespace, usernames, claimant, this.#counters);
  }

  async suggestUsernames(namespace: string, username: string, first = 3): Promise<string[]> {
    validateInteger("first", first, 0, maxSuggestions);
    validateString("username", username);
    const candidates = Iterator.from(generateCandidates(username, this.#getPolicy(namespace)));
    const suggestions: string[] = [];
    // The first candidates are usually available. If they are not, the batch size grows.
    for (let batchSize = first; suggestions.length < first; batchSize *= 4) {
      // `take` would close the iterator.
      const batch = Array.from({ length: batchSize }, () => candidates.next().value ?? []).flat();
      const results = await this.#checkAvailability(namespace, batch).catch(() => []);
      if (results.length === 0) break;
      for (const result of results) if (result.available) suggestions.push(result.username);
    }
    return suggestions.slice(0, first);
  }

  async explainUsername(namespace: string, username: string): Promise<Explanation | null> {
    const key = toLookupKey(validateString("username", username));
    if (key === null) {
      throw createInputError(
        `username must be a string of at most ${maxUsernameCodeUnits} characters, with no NUL.`,
      );
    }
    if (!this.#replica.currentState) return null;
    const [{ userKeys, otherClaims }, [availability]] = await Promise.all([
      this.#claimLoader.load({ namespace, names: [{ key, skeleton: null }] }),
      this.#checkAvailability(namespace, [username]),
      this.#replica.syncFromFeed(),
    ]);
    const { filter } = this.#replica.currentState;
    const filterKey = encodeFilterKey("key", key, namespace);
    const exists =
      userKeys.has(filterKey) ||
      otherClaims.selectNamespace(namespace).getBy("key", key) !== undefined;
    const readCounters = (encodedKey: string) => ({
      ...filter.explain(encodedKey),
      mightExist: filter.has(encodedKey),
    });
    const { skeleton } = this.#getPolicy(namespace).validateUsername(username);
    return {
      key,
      ...readCounters(filterKey),
      exists,
      skeleton:
        skeleton === null ? null : readCounters(encodeFilterKey("skeleton", skeleton, namespace)),
      refusal: availability!.refusal,
    };
  }

  /** By default the check is anonymous and is not included in `getCounts`. */
  async #checkAvailability(
    namespace: string,
    usernames: readonly string[],
    claimant = anonymousClaimant,
    counters = createCheckCounters(),
  ): Promise<Availability[]> {
    if (!Array.isArray(usernames)) throw createInputError("usernames must be a list of strings.");
    if (usernames.length > maxNamesPerCall) {
      const expectation = `usernames must have at most ${maxNamesPerCall} names`;
      throw createInputError(`${expectation}, but has ${usernames.length}.`);
    }
    const replica = this.#replica;
    const policy = this.#getPolicy(namespace);
    /* oxlint-disable unicorn/no-new-array -- One pass into presized arrays is 10% faster than `map`. */
    const names = new Array<ValidationResult>(usernames.length);
    const results = new Array<Availability>(usernames.length);
    /* oxlint-enable unicorn/no-new-array */
    for (let index = 0; index < usernames.length; index++) {
      const name = policy.validateUsername(validateString("username", usernames[index]!));
      names[index] = name;
      results[index] = createInitialResult(name);
    }
    const check = { namespace, names, results, claimant, counters };

    // A filter positive goes to the database immediately. A negative waits for a feed read that
    // begins after the check arrived, and is tested again if that read changed the filter.
    const { revision } = replica;
    const { revision: pendingRevision, mayHavePendingRows } = this.#claimReader;
    const lookup = this.#lookUpFilterPositives(check, mayHavePendingRows);
    const feedRead = results.some(isByFilter) ? replica.ensureFresh() : undefined;
    await (lookup && feedRead ? Promise.all([lookup, feedRead]) : (lookup ?? feedRead));
    const hasNewPendingRows = this.#claimReader.revision !== pendingRevision;
    if (replica.revision !== revision || hasNewPendingRows)
      await this.#lookUpFilterPositives(check, hasNewPendingRows);

    for (const { answeredBy } of results) {
      if (answeredBy === "FILTER") counters.byFilter++;
      else if (answeredBy === "POLICY") counters.byPolicy++;
      else counters.byDatabase++;
    }
    return results;
  }

  /** Updates the results of filter positives from the database. Returns undefined if there are none. */
  #lookUpFilterPositives(check: Check, bypassFilter: boolean): Promise<void> | undefined {
    const { namespace, names, results } = check;
    const replica = this.#replica;
    bypassFilter ||=
      !!replica.cursor && this.#store.keySource.getFilterMode(replica.cursor) === "bypass";
    const keyPositives = replica.mightContain(
      encodeFilterKeys(
        "key",
        names.map((name) => name.key),
        namespace,
      ),
    );
    const skeletonPositives = names.some((name) => name.skeleton !== null)
      ? replica.mightContain(
          encodeFilterKeys(
            "skeleton",
            names.map((name) => name.skeleton!),
            namespace,
          ),
        )
      : keyPositives;
    const positiveIndexes: number[] = [];
    for (let index = 0; index < names.length; index++) {
      const isPositive = bypassFilter || keyPositives[index] || skeletonPositives[index];
      if (isPositive && isByFilter(results[index]!)) {
        results[index]!.answeredBy = "DATABASE";
        positiveIndexes.push(index);
      }
    }
    if (positiveIndexes.length === 0) return undefined;
    return this.#lookUpNames(check, positiveIndexes, replica.inUse && !bypassFilter);
  }

  async #lookUpNames(check: Check, indexes: number[], wasFilterUsed: boolean): Promise<void> {
    const names = indexes.map((index) => check.names[index]!);
    const { namespace } = check;
    const lookup = await this.#claimLoader.load({ namespace, names });
    const otherClaims = lookup.otherClaims.selectNamespace(namespace);
    const prefix = encodeFilterKey("key", "", namespace);
    for (const index of indexes) {
      const name = check.names[index]!;
      const result = check.results[index]!;
      result.refusal = lookup.userKeys.has(prefix + name.key)
        ? refusals.taken
        : getRefusal(otherClaims, name, check.claimant);
      result.available = result.refusal === null;
      const isUnclaimed = result.available && findConflictingClaims(otherClaims, name).length === 0;
      if (isUnclaimed && wasFilterUsed) check.counters.falsePositives++;
    }
  }
}

function createInitialResult({ username, refusal }: ValidationResult): Availability {
  const answeredBy = refusal ? "POLICY" : "FILTER";
  return { username, available: refusal === null, refusal, answeredBy };
}

function isByFilter(result: Availability): boolean {
  return result.answeredBy === "FILTER";
}
