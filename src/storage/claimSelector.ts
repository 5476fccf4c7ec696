import { type Claim, isNamespacedField, type UniqueField, uniqueFields } from "./claim.ts";
import type { ClaimSelector } from "./claimRepository.ts";

/** The unique values to look up in one namespace. */
export type ClaimValues = { [Field in UniqueField]?: Claim[Field] | null } & { namespace: string };

/** Selects each claim that has any of the values of any of `items`. */
export function createClaimSelector(items: readonly ClaimValues[]): ClaimSelector {
  const hasNamespaces = items.some((item) => item.namespace !== "");
  const values: Partial<Record<UniqueField, unknown[]>> = {};
  const namespaces: ClaimSelector["namespaces"] = { key: [], skeleton: [], externalId: [] };
  for (const field of uniqueFields) {
    const itemsWithValue = items.filter((item) => (item[field] ?? null) !== null);
    values[field] = itemsWithValue.map((item) => item[field]);
    if (hasNamespaces && isNamespacedField(field))
      namespaces[field] = itemsWithValue.map((item) => item.namespace);
  }
  return (hasNamespaces ? { ...values, namespaces } : values) as ClaimSelector;
}
