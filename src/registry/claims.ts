import { hash } from "node:crypto";
import { mapUsername } from "../policy/normalization.ts";
import type { Claim, UniqueField } from "../storage/claim.ts";
import type { StoredUser } from "../storage/claimRepository.ts";
import type { User } from "./types.ts";

export type ClaimState = "user" | "hold" | "cooldown" | "expired";

/** A stored claim, or a user that an import is about to store. */
export type IndexedClaim = Pick<Claim, "username" | "key"> &
  Partial<Omit<Claim, "id" | "createdAt">> & { id: number | null };

/** A hold can overlap a cooldown, which resumes when the hold ends. */
export function getClaimState(claim: IndexedClaim, now: number): ClaimState {
  const { heldUntil = null, coolingUntil = null } = claim;
  if (heldUntil === null && coolingUntil === null) return "user";
  if (heldUntil !== null && heldUntil > now) return "hold";
  return coolingUntil !== null && coolingUntil > now ? "cooldown" : "expired";
}

export function toUser({ id, username, externalId, createdAt, namespace }: StoredUser): User {
  return { id: String(id), username, externalId, createdAt: new Date(createdAt), namespace };
}

export function hashToken(token: string | null | undefined): string | null {
  return typeof token === "string" ? hash("sha256", token, "base64url") : null;
}

/** Equality under RFC 8265, which is stricter than equality of keys: ß differs from ss. */
export function isSameSpelling(first: string, second: string): boolean {
  return mapUsername(first.trim()) === mapUsername(second.trim());
}

/** A user must match every field that is set, except `username`. */
export interface UserFilter {
  id?: number;
  key?: string;
  externalId?: string;
  /** Selects among users that share `key`. */
  username?: string;
}

/**
 * The claims of one read, indexed by field on first use. They may be of several namespaces, so look
 * up a key, a skeleton or an external id only in the result of `selectNamespace`.
 */
export class ClaimIndex<Row extends IndexedClaim = Claim> {
  /** The database's clock at the read. */
  readonly now: number;
  readonly #claims: Row[];
  readonly #indexes = new Map<UniqueField, Map<unknown, Row[]>>();
  #byNamespace: Map<string, ClaimIndex<Row>> | undefined;

  /** Of several entries with one id, the last takes precedence. */
  constructor({ claims, now }: { claims: Row[]; now: number }) {
    this.#claims = [...new Map(claims.map((claim) => [claim.id, claim])).values()];
    this.now = now;
  }

  get isEmpty(): boolean {
    return this.#claims.length === 0;
  }

  add(claim: Row): void {
    this.#claims.push(claim);
    for (const [field, index] of this.#indexes) index.getOrInsert(claim[field], []).push(claim);
    this.#addToNamespace(claim);
  }

  selectNamespace(namespace: string): ClaimIndex<Row> {
    if (this.#claims.length === 0) return this;
    if (!this.#byNamespace) {
      this.#byNamespace = new Map();
      for (const claim of this.#claims) this.#addToNamespace(claim);
    }
    return this.#byNamespace.get(namespace) ?? this.#createEmptyIndex();
  }

  #addToNamespace(claim: Row): void {
    this.#byNamespace
      ?.getOrInsertComputed(claim.namespace ?? "", () => this.#createEmptyIndex())
      .add(claim);
  }

  #createEmptyIndex(): ClaimIndex<Row> {
    return new ClaimIndex<Row>({ claims: [], now: this.now });
  }

  /** Only a key or a skeleton can match more than one claim. */
  getAll(field: UniqueField, value: string | number | null): readonly Row[] {
    if (value === null || this.#claims.length === 0) return [];
    const index = this.#indexes.getOrInsertComputed(field, () =>
      Map.groupBy(this.#claims, (claim) => claim[field]),
    );
    return index.get(value) ?? [];
  }

  getBy(field: UniqueField, value: string | number | null): Row | undefined {
    return this.getAll(field, value).at(-1);
  }

  /** Returns undefined if no user matches, or if `username` is ambiguous. */
  findUser({ username, ...fields }: UserFilter): Row | undefined {
    const conditions = Object.entries(fields) as [UniqueField, string | number][];
    const users = this.getAll(...conditions[0]!).filter(
      (claim) =>
        getClaimState(claim, this.now) === "user" &&
        conditions.every(([field, value]) => claim[field] === value),
    );
    if (users.length <= 1 || username === undefined) return users[0];
    return (
      users.find((user) => user.username.trim() === username) ??
      users.find((user) => isSameSpelling(user.username, username))
    );
  }
}
