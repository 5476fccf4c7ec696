import { DibsError } from "../errors.ts";
import { WriteConflictError } from "../storage/errors.ts";

const maxBatchAttempts = 3;
const maxSingleAttempts = 20;

/**
 * Calls `attemptWrite`, which reads, plans and commits, until it succeeds. A write conflict is
 * retried. If the error persists, the batch is bisected, since the database does not report which
 * item caused it. A `DibsError` is not specific to any item, so it is rethrown.
 */
export async function retryWithBisection<Item>(
  items: readonly Item[],
  attemptWrite: (items: readonly Item[]) => Promise<void>,
  onItemError: (item: Item, error: unknown) => void,
): Promise<void> {
  const maxAttempts = items.length > 1 ? maxBatchAttempts : maxSingleAttempts;
  for (let attemptCount = 1; ; attemptCount++) {
    try {
      return await attemptWrite(items);
    } catch (error) {
      if (error instanceof DibsError || items.length === 0) throw error;
      if (error instanceof WriteConflictError && attemptCount < maxAttempts) continue;
      if (items.length === 1) return onItemError(items[0]!, error);
      break;
    }
  }
  const middleIndex = items.length >> 1;
  await retryWithBisection(items.slice(0, middleIndex), attemptWrite, onItemError);
  await retryWithBisection(items.slice(middleIndex), attemptWrite, onItemError);
}
