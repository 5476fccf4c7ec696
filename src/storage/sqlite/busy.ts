import { setTimeout as sleep } from "node:timers/promises";

/**
 * Retries `operation` every millisecond on SQLITE_BUSY. SQLite's busy_timeout backs off to 100 ms,
 * which misses the gaps between an import's batches, and some pragmas ignore it.
 */
export async function retryOnBusy(timeoutMs: number, operation: () => unknown): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    try {
      return void operation();
    } catch (error) {
      const isBusy = (error as { code?: string }).code?.startsWith("SQLITE_BUSY");
      if (!isBusy || performance.now() > deadline) throw error;
      await sleep(1);
    }
  }
}
