import type { Claim, NamespacedField, UniqueField } from "./claim.ts";

export interface Sharing {
  /** Which value may duplicate that of a stored row. "key" includes the skeleton. Default: none. */
  allowedDuplicate?: "key" | "skeleton" | undefined;
}

/** The database supplies `id` and `createdAt` if they are omitted. */
export type NewClaim = Pick<Claim, "username" | "key"> & Partial<Claim> & Sharing;

export type NewUser = Pick<Claim, "username" | "key" | "skeleton" | "externalId"> & {
  id: number | null;
  createdAt: number | null;
  namespace?: string;
} & Sharing;

export type StoredUser = Pick<Claim, "id" | "username" | "externalId" | "createdAt" | "namespace">;

export type InsertedClaim = Pick<Claim, "id" | "key" | "createdAt" | "namespace">;

export type ComputedColumns = Pick<Claim, "id" | "username" | "key" | "skeleton">;

export type UserLookupField = "id" | "key" | "externalId";

/** Matches each claim that has any of these values. No string may contain NUL or a lone surrogate. */
export type ClaimSelector = { [Field in UniqueField]?: NonNullable<Claim[Field]>[] } & {
  /** Parallel to the lists of values. Omitted, they are all in the default namespace. */
  namespaces?: Record<NamespacedField, string[]>;
};

/**
 * A row is pending until Dibs has computed its key and skeleton. "skeletons" selects all pending
 * rows; "keys" only those with a non-ASCII username, whose key no constraint guarantees;
 * "asciiKeys" only those of "keys" that have no character in `nonAsciiKeyRanges`.
 */
export type PendingScope = "asciiKeys" | "keys" | "skeletons";

export interface PendingQuery {
  scope: PendingScope;
  limit: number;
}

export interface ClaimQueryResult {
  /** Includes expired claims, and may contain duplicates. */
  claims: Claim[];
  /** Read before `claims`. Omitted if there are none, or none were requested. */
  pending?: Claim[];
  /** The database's clock. */
  now: number;
}

export interface ChangeSet {
  /** As they were read. */
  remove: Claim[];
  add: NewClaim[];
}

/** The claims table. A write error other than UNAVAILABLE is caused by its rows, and writes nothing. */
export interface ClaimRepository {
  /** Reads one snapshot. */
  findClaims(selector: ClaimSelector, pendingQuery?: PendingQuery): Promise<ClaimQueryResult>;
  /**
   * Removes, then adds, durably and atomically. Throws `WriteConflictError` if a row to remove has
   * changed or a unique index is violated, and READ_ONLY while a table is attached.
   */
  commit(changes: ChangeSet): Promise<InsertedClaim[]>;
  /**
   * A read and a commit in one round trip, for a database that has round trips. Returns undefined
   * and writes nothing if any claim matches `selector` or is pending in `pendingScope`.
   */
  insertIfUnclaimed?: (
    add: NewClaim[],
    selector: ClaimSelector,
    pendingScope: PendingScope,
  ) => Promise<InsertedClaim[] | undefined>;
  /** `commit` for imports: one statement, and later ids are greater than every explicit id. */
  insertUsers(users: NewUser[]): Promise<void>;
  /** Sets `externalId` on each user with none and the same id, username and namespace. Returns their count. */
  addExternalIds(users: Claim[]): Promise<number>;
  /** The users whose stored `field` is one of at most 500 `values`, in any order. */
  findUsers: (
    field: UserLookupField,
    values: (string | number)[],
    namespace?: string,
  ) => Promise<(StoredUser & Pick<Claim, "key">)[]>;
  /** In ascending order of id. Without `namespace`, the users of all namespaces. */
  listUsers(afterId: number, limit: number, namespace?: string): Promise<StoredUser[]>;
  /** True if any claim is outside the default namespace. */
  hasNamespaces(): Promise<boolean>;
  /** The ids of holds and cooldowns, expired ones included, in ascending order. */
  listTemporaryIds(afterId: number, limit: number): Promise<number[]>;
  /** The highest id ever assigned, even if its row was deleted. 0 in a new database. */
  readIdSequence(): Promise<number>;
  /** Makes every id assigned from now on greater than `lastId`. Never lowers the sequence. */
  advanceIdSequence(lastId: number): Promise<void>;
  /** Deletes up to `limit` holds and cooldowns that expired by `now`, and returns the row count. */
  deleteExpired(now: number, limit: number): Promise<number>;
  /** All kinds of claim, in ascending order of id. */
  listComputed(afterId: number, limit: number): Promise<(ComputedColumns & { pending: boolean })[]>;
  /** Stores keys and skeletons, even duplicates. Skips renamed or locked rows; returns the row count. */
  updateComputed(rows: ComputedColumns[]): Promise<number>;
}
