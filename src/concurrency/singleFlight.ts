import { setImmediate } from "node:timers/promises";

/** Concurrent calls share one execution of `task`, which starts at most once per event-loop iteration. */
export function createSingleFlight<Result>(task: () => Promise<Result>): () => Promise<Result> {
  let pending: Promise<Result> | undefined;
  return () =>
    (pending ??= setImmediate()
      .then(task)
      .finally(() => (pending = undefined)));
}
