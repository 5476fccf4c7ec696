/** A row that occupies a key. Times are milliseconds since 1970. */
export interface Claim {
  id: number;
  username: string;
  key: string;
  skeleton: string | null;
  externalId: string | null;
  createdAt: number;
  /** With neither this nor `coolingUntil`, the claim is a user. */
  heldUntil: number | null;
  tokenHash: string | null;
  coolingUntil: number | null;
  /** The user who had the key before the cooldown. */
  ownerId: number | null;
  ownerExternalId: string | null;
  /** Empty is the default namespace. */
  namespace: string;
}

/** In the order of `ClaimRow`, of the result of `dibs.find` and of `dibs.write`'s parameters. */
export const claimColumns = {
  id: "id",
  username: "username",
  key: "key",
  skeleton: "skeleton",
  externalId: "external_id",
  createdAt: "created_at",
  heldUntil: "held_until",
  tokenHash: "token_hash",
  coolingUntil: "cooling_until",
  ownerId: "owner_id",
  ownerExternalId: "owner_external_id",
  namespace: "namespace",
} as const satisfies Record<keyof Claim, string>;

export const claimFields = Object.keys(claimColumns) as (keyof Claim)[];

export const claimColumnsSql = Object.values(claimColumns).join(", ");

export const uniqueFields = ["key", "skeleton", "id", "externalId", "tokenHash"] as const;

export type UniqueField = (typeof uniqueFields)[number];

/** These are unique within a namespace, and the other unique fields in the whole table. */
export const namespacedFields = ["key", "skeleton", "externalId"] as const;

export type NamespacedField = (typeof namespacedFields)[number];

export const isNamespacedField = (field: UniqueField): field is NamespacedField =>
  field !== "id" && field !== "tokenHash";

/** A removal conflicts if any of these changed after the row was read, so that no edit is undone. */
export const comparedFields = [
  "id",
  "username",
  "externalId",
  "createdAt",
  "heldUntil",
  "coolingUntil",
  "namespace",
] as const;

export type ClaimRow = Claim[keyof Claim][];

export function toClaim(row: ClaimRow): Claim {
  const claim: Record<string, unknown> = {};
  for (const [index, field] of claimFields.entries()) claim[field] = row[index];
  return claim as unknown as Claim;
}
