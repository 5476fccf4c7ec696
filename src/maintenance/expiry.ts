import type { ClaimRepository } from "../storage/claimRepository.ts";

const expiryBatchSize = 500;

/** Deletes the holds and cooldowns that expired by `now`, in short transactions. */
export async function deleteExpiredClaims(
  claims: ClaimRepository,
  now: number,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    if ((await claims.deleteExpired(now, expiryBatchSize)) < expiryBatchSize) return;
  }
}
