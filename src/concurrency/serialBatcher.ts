import DataLoader from "dataloader";
import { DibsError } from "../errors.ts";
import { Dispatcher } from "./dispatcher.ts";

export interface SerialBatcher<Job, Result> {
  /** Rejects with UNAVAILABLE if `maxQueueSize` jobs are queued. */
  load(job: Job): Promise<Result>;
  /** With a concurrency of 1, resolves when every job queued so far is complete. */
  waitUntilIdle(): Promise<void>;
}

/**
 * A DataLoader across requests that runs `getConcurrency()` batches at a time. Jobs accumulate while
 * those are at the database, so batches grow with the load.
 */
export function createSerialBatcher<Job, Result>(
  runBatch: (jobs: readonly Job[]) => Promise<(Result | Error)[]>,
  { maxBatchSize, maxQueueSize }: { maxBatchSize: number; maxQueueSize: number },
  getConcurrency = () => 1,
): SerialBatcher<Job, Result> {
  const dispatcher = new Dispatcher(getConcurrency);
  let queueSize = 0;
  let runningBatch: Promise<(Result | Error)[]> | undefined;
  const loader = new DataLoader<Job, Result>(
    (jobs) => {
      queueSize -= jobs.length;
      return (runningBatch = runBatch(jobs));
    },
    {
      cache: false,
      maxBatchSize,
      batchScheduleFn: (dispatch) =>
        dispatcher.enqueue(() => {
          dispatch();
          return runningBatch!;
        }),
    },
  );
  return {
    load(job) {
      if (queueSize >= maxQueueSize) {
        const message = `The queue is full (${maxQueueSize} operations). Try again shortly.`;
        return Promise.reject(new DibsError("UNAVAILABLE", message));
      }
      queueSize++;
      return loader.load(job);
    },
    waitUntilIdle: () => new Promise((resolve) => dispatcher.enqueue(async () => resolve())),
  };
}
