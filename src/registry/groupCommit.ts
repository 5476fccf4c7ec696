import { capacityLimits } from "../capacityLimits.ts";
import { DibsError } from "../errors.ts";
import { isNamespacedField, uniqueFields, type Claim } from "../storage/claim.ts";
import type { ClaimSelector, InsertedClaim, NewClaim } from "../storage/claimRepository.ts";
import { type ClaimValues, createClaimSelector } from "../storage/claimSelector.ts";
import { encodeFilterKey, getNamespacePrefix } from "../storage/keyCodec.ts";
import { WriteConflictError, createUnavailableError } from "../storage/errors.ts";
import type { Store } from "../storage/store.ts";
import { type SerialBatcher, createSerialBatcher } from "../concurrency/serialBatcher.ts";
import type { ClaimReader } from "./claimReader.ts";
import { ClaimIndex } from "./claims.ts";
import { retryWithBisection } from "./retryWithBisection.ts";

export type PlannedClaim = NewClaim & Pick<Claim, "namespace">;

export interface WritePlan<Result> {
  remove?: Claim[];
  add?: PlannedClaim[];
  /** Called after the commit. `getInserted` returns the values that the database generated. */
  getResult(getInserted: (namespace: string, key: string) => InsertedClaim): Result;
}

/** `planWrite` is a pure function of the claims in `readSet`, and is called again on each retry. */
export interface Write<Result> {
  readSet: ClaimValues;
  /** By default `planWrite` receives only the claims of the read set's namespace. */
  readsAllNamespaces?: boolean;
  /** Set if the write adds a claim when its read set is empty, and does not use the clock to do so. */
  isInsert?: true;
  planWrite(claims: ClaimIndex): WritePlan<Result>;
}

interface Job {
  write: Write<unknown>;
  deadlineMs: number;
  /** The result or the error. Undefined while the job is pending. */
  outcome?: unknown;
}

const { timeoutMs } = capacityLimits.writeQueue;
const noClaims = new ClaimIndex({ claims: [], now: 0 });

/**
 * Executes many writes with one read and one transaction. Concurrency control is optimistic: after
 * a concurrent write, a unique index or a missing row fails the commit, and the group is replanned.
 */
export class GroupCommit {
  readonly #store: Store;
  readonly #claimReader: ClaimReader;
  readonly #batcher: SerialBatcher<Job, unknown> = createSerialBatcher(
    (jobs) => this.#commitWithRetry(jobs),
    capacityLimits.writeQueue,
  );
  /** Predicts the next group's read, so that a stream of conflicts wastes no round trips. */
  #wasLastReadEmpty = true;

  constructor(store: Store, claimReader: ClaimReader) {
    this.#claimReader = claimReader;
    this.#store = store;
  }

  executeWrite<Result>(write: Write<Result>): Promise<Result> {
    const job = { write, deadlineMs: performance.now() + timeoutMs };
    return this.#batcher.load(job) as Promise<Result>;
  }

  waitUntilIdle(): Promise<void> {
    return this.#batcher.waitUntilIdle();
  }

  async #commitWithRetry(jobs: readonly Job[]): Promise<unknown[]> {
    await retryWithBisection(
      jobs,
      async (pendingJobs) => {
        while ((pendingJobs = expireAndGetPendingJobs(pendingJobs)).length > 0) {
          await this.#attemptCommit(pendingJobs);
        }
      },
      (job, error) => (job.outcome = toWriteError(error)),
    ).catch((error: unknown) => {
      for (const job of jobs) job.outcome ??= error;
    });
    return jobs.map((job) => job.outcome);
  }

  async #attemptCommit(jobs: readonly Job[]): Promise<void> {
    const selector = createClaimSelector(jobs.map((job) => job.write.readSet));
    if (await this.#tryInsertWithoutRead(jobs, selector)) return;
    const claims = await this.#claimReader.findClaims(selector);
    this.#wasLastReadEmpty = claims.isEmpty;
    const { changeSet, completeJobs } = planJobs(jobs, claims);
    if (changeSet.remove.length + changeSet.add.length === 0) return;
    completeJobs(await this.#store.claims.commit(changeSet));
  }

  /** Plans as if no claim conflicted, and lets the database verify that in the commit's statement. */
  async #tryInsertWithoutRead(jobs: readonly Job[], selector: ClaimSelector): Promise<boolean> {
    const { insertIfUnclaimed } = this.#store.claims;
    if (!insertIfUnclaimed || !this.#wasLastReadEmpty) return false;
    const pendingScope = this.#claimReader.getPendingScope();
    if (!pendingScope || !jobs.every((job) => job.write.isInsert)) return false;
    const { changeSet, completeJobs } = planJobs(jobs, noClaims);
    // After an error too, the retry reads first.
    this.#wasLastReadEmpty = false;
    const insertedClaims = await insertIfUnclaimed(changeSet.add, selector, pendingScope);
    if (insertedClaims) completeJobs(insertedClaims);
    return (this.#wasLastReadEmpty = insertedClaims !== undefined);
  }
}

/**
 * Completes the jobs that change nothing, and merges the other plans. A job whose write set overlaps
 * an earlier job's stays pending, since it must see that result.
 */
function planJobs(jobs: readonly Job[], claims: ClaimIndex) {
  const insertedByFilterKey = new Map<string, InsertedClaim>();
  const getInserted = (namespace: string, key: string) =>
    insertedByFilterKey.get(encodeFilterKey("key", key, namespace))!;
  const changeSet = { remove: [] as Claim[], add: [] as NewClaim[] };
  const writeSet = new Set<string>();
  const plannedJobs: [Job, WritePlan<unknown>][] = [];
  for (const job of jobs) {
    const { write } = job;
    const plan = write.planWrite(
      write.readsAllNamespaces ? claims : claims.selectNamespace(write.readSet.namespace),
    );
    const { remove = [], add = [] } = plan;
    const values = getUniqueValues([...remove, ...add]);
    if (values.length === 0) job.outcome = plan.getResult(getInserted);
    else if (!values.some((value) => writeSet.has(value))) {
      for (const value of values) writeSet.add(value);
      changeSet.remove.push(...remove);
      changeSet.add.push(...add);
      plannedJobs.push([job, plan]);
    }
  }
  function completeJobs(insertedClaims: InsertedClaim[]): void {
    for (const claim of insertedClaims)
      insertedByFilterKey.set(encodeFilterKey("key", claim.key, claim.namespace), claim);
    for (const [job, plan] of plannedJobs) job.outcome = plan.getResult(getInserted);
  }
  return { changeSet, completeJobs };
}

/** Converts the failure of a single write. Only contention is retryable. */
function toWriteError(error: unknown): DibsError {
  const isLockTimeout = (error as { code?: string }).code === "55P03";
  if (error instanceof WriteConflictError || isLockTimeout) return createUnavailableError(error);
  return new DibsError(
    "CONSTRAINT_VIOLATION",
    "A database constraint or trigger rejected the write, and nothing was stored. " +
      "See the server log for the cause.",
    { cause: error },
  );
}

function expireAndGetPendingJobs(jobs: readonly Job[]): Job[] {
  const now = performance.now();
  for (const job of jobs) {
    if (now <= job.deadlineMs) continue;
    const message = `The write did not start within ${timeoutMs} ms. Try again shortly.`;
    job.outcome ??= new DibsError("UNAVAILABLE", message);
  }
  return jobs.filter((job) => job.outcome === undefined);
}

function getUniqueValues(claims: NewClaim[]): string[] {
  const values: string[] = [];
  for (const claim of claims) {
    const prefix = getNamespacePrefix(claim.namespace ?? "");
    for (const field of uniqueFields) {
      const value = claim[field] ?? null;
      if (value !== null) values.push(`${isNamespacedField(field) ? prefix : ""}${field} ${value}`);
    }
  }
  return values;
}
