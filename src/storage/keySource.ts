/** A position in the feed plus a fingerprint of its history. Opaque outside its key source. */
export type Cursor = string;

/** `added` and `removed` contain filter keys: see keyCodec.ts. */
export type ChangeFeedResult =
  | { cursor: Cursor; added: string[]; removed: string[] }
  /** The changes cannot be determined, so the reader must scan again. */
  | { resyncReason: string };

/** One snapshot of the database, open until it is disposed. */
export interface Scan extends AsyncDisposable {
  cursor: Cursor;
  /** The changes from the `since` argument of `scan` to `cursor`, if it was given. */
  changes: ChangeFeedResult | undefined;
  /** Approximates the number of keys in `batches`, without blocking the event loop. */
  estimateKeys(): Promise<number>;
  /** Every filter key, about 1,000 at a time. */
  batches(): AsyncIterable<string[]>;
}

export interface ChangeFeed {
  /** The transactions committed since `cursor`. Returns a `resyncReason` on reaching `maxRows`. */
  read(cursor: Cursor, maxRows: number): Promise<ChangeFeedResult>;
  /** One scan at a time. Fails unless the triggers are valid in its snapshot. */
  scan(since: Cursor | undefined, maxRows: number): Promise<Scan>;
  /** Recreates missing triggers and feed state. Returns whether it wrote anything. */
  repair(): Promise<boolean>;
  /** Deletes the changes up to `cursor`, in short transactions. */
  prune(cursor: Cursor, signal?: AbortSignal): Promise<void>;
}

/**
 * exact: the feed contains keys. folded: it contains an attached table's values, from which the
 * source computes keys. bypass: a key that is absent from the filter may still be taken.
 */
export type FilterMode = "exact" | "folded" | "bypass";

/** The filter keys that have a claim. Those of holds and cooldowns are in both lists. */
export interface ClaimedKeys {
  all: string[];
  temporary: string[];
  /** Set if a stored key may be outdated, which makes both lists inconclusive. */
  hasPendingKeys?: true;
  /** Set if the lists come from an attached table. */
  isAttached?: true;
}

/** The table that decides which keys are taken: the claims table, or an attached table. */
export interface KeySource {
  feed: ChangeFeed;
  /** The mode of a filter that is at `cursor`. */
  getFilterMode(cursor: Cursor): FilterMode;
  /**
   * Reads only indexes. `names`, which an attached table's index may compare, and `namespaces` are
   * parallel to `keys`. Without `namespaces`, all keys are in the default namespace.
   */
  findClaimedKeys(
    keys: string[],
    names?: readonly { username?: string }[],
    namespaces?: string[],
  ): Promise<ClaimedKeys>;
}
