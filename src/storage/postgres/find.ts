import { toClaim, type ClaimRow, namespacedFields, uniqueFields } from "../claim.ts";
import type { ClaimSelector, ClaimQueryResult, PendingQuery } from "../claimRepository.ts";
import type { ClaimedKeys } from "../keySource.ts";
import { type AttachedMatches, toClaimedKeys } from "./attach/matches.ts";
import { type ReadExecutor, bigintAsNumberTypes } from "./connections.ts";

export async function findClaimedKeys(
  read: ReadExecutor,
  keys: string[],
  names: readonly { username?: string }[] = [],
  namespaces?: string[],
): Promise<ClaimedKeys> {
  // NULL means "equal to the key", so the common case sends no second array.
  const usernames = names.map(({ username }, index) =>
    username === keys[index] ? null : username,
  );
  const rows = await read<{ claimed: ClaimedKeys | AttachedMatches }>({
    text: "SELECT dibs.claimed_keys($1, $2, $3) AS claimed",
    values: [keys, usernames.some(Boolean) ? usernames : null, namespaces],
  });
  const { claimed } = rows[0]!;
  return "matched" in claimed ? toClaimedKeys(claimed, keys, namespaces) : claimed;
}

/** The arguments of `dibs.find`. */
export function toFindValues(selector: ClaimSelector, pendingQuery?: PendingQuery): unknown[] {
  return [
    ...uniqueFields.map((field) => (selector[field]?.length ? selector[field] : null)),
    pendingQuery?.scope,
    pendingQuery?.limit,
    ...namespacedFields.map((field) => selector.namespaces?.[field]),
  ];
}

export async function findClaims(
  read: ReadExecutor,
  selector: ClaimSelector,
  pendingQuery?: PendingQuery,
): Promise<ClaimQueryResult> {
  const rows = await read<ClaimRow>({
    text: "SELECT * FROM dibs.find($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
    values: toFindValues(selector, pendingQuery),
    rowMode: "array",
    types: bigintAsNumberTypes,
  });
  // The row without an id contains the clock, and separates the pending rows from the matches.
  const clockIndex = rows.findIndex(([id]) => id === null);
  const claims = rows.map(toClaim);
  const pending = claims.splice(0, clockIndex);
  const now = claims.shift()!.createdAt;
  return { now, claims, ...(pending.length > 0 && { pending }) };
}
