import type pg from "pg";

/** Runs `task`, which sends all of its statements synchronously, on a pooled connection. */
export type WithClient = <Result>(
  task: (client: pg.PoolClient) => Promise<Result>,
) => Promise<Result>;

interface Lease {
  clientPromise: Promise<pg.PoolClient>;
  client?: pg.PoolClient;
  taskCount: number;
  inFlightCount: number;
  hasFailed: boolean;
}

/** PgBouncer can reassign or pause a server connection only when its pipeline is empty. */
const maxTasksPerLease = 500;

/** Concurrent tasks share one connection, and none waits for the previous one's response. */
export function createPipeline(pool: pg.Pool, roundTrip: RoundTripEstimator): WithClient {
  let openLease: Lease | undefined;
  return async (task) => {
    const lease = (openLease ??= {
      clientPromise: pool.connect(),
      taskCount: 0,
      inFlightCount: 0,
      hasFailed: false,
    });
    lease.taskCount++;
    lease.inFlightCount++;
    if (lease.taskCount === maxTasksPerLease) openLease = undefined;
    try {
      lease.client ??= await lease.clientPromise;
      const sentAtMs = performance.now();
      const result = await task(lease.client);
      roundTrip.recordSample(sentAtMs, performance.now());
      return result;
    } catch (error) {
      lease.hasFailed = true;
      throw error;
    } finally {
      const isDrained = --lease.inFlightCount === 0;
      if (lease === openLease && (isDrained || lease.hasFailed)) openLease = undefined;
      if (isDrained) lease.client?.release(lease.hasFailed);
    }
  };
}

/** Each read costs both servers about a third of this, so closer reads would only shrink batches. */
const minReadIntervalMs = 0.3;
const maxPipelineDepth = 8;
/** The minimum rises by 1 ms a minute, and so follows a failover to a more distant server. */
const driftRate = 1 / 60_000;

/** Tracks the minimum latency, which unlike the mean does not grow with the load. */
export class RoundTripEstimator {
  #minLatencyMs = Infinity;
  #sampledAtMs = 0;

  recordSample(sentAtMs: number, receivedAtMs: number): void {
    const driftMs = (receivedAtMs - this.#sampledAtMs) * driftRate;
    this.#minLatencyMs = Math.min(receivedAtMs - sentAtMs, this.#minLatencyMs + driftMs);
    this.#sampledAtMs = receivedAtMs;
  }

  /** How many reads of one kind to keep in flight: 1 for a server on the same host. */
  readonly getPipelineDepth = (): number =>
    Math.max(1, Math.min(maxPipelineDepth, Math.floor(this.#minLatencyMs / minReadIntervalMs)));
}
