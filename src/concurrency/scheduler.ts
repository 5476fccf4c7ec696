import { setTimeout as sleep } from "node:timers/promises";
import { getCauseMessage } from "../errors.ts";
import type { Log } from "../log.ts";

/** Runs tasks periodically until `stop` is called. Its timers do not keep the process alive. */
export class PeriodicTaskScheduler {
  readonly #log: Log;
  readonly #abortController = new AbortController();
  readonly #loops: Promise<void>[] = [];
  readonly signal: AbortSignal = this.#abortController.signal;

  constructor(log: Log) {
    this.#log = log;
  }

  /** Consecutive identical errors are logged once, as "could not `description`". */
  scheduleTask(intervalMs: number, description: string, task: () => unknown): void {
    const runLoop = async (): Promise<void> => {
      let lastReason: string | undefined;
      const timerOptions = { signal: this.signal, ref: false };
      while (await sleep(intervalMs, true, timerOptions).catch(() => false)) {
        try {
          await task();
          lastReason = undefined;
        } catch (error) {
          const reason = getCauseMessage(error);
          if (reason !== lastReason && !this.signal.aborted) {
            this.#log.warn({ reason }, `could not ${description}`);
          }
          lastReason = reason;
        }
      }
    };
    this.#loops.push(runLoop());
  }

  async stop(): Promise<void> {
    this.#abortController.abort();
    await Promise.all(this.#loops);
  }
}
