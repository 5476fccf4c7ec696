import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { Mutex } from "async-mutex";
import { Dispatcher } from "../concurrency/dispatcher.ts";
import type { CountingBloomFilter } from "../filter/index.ts";
import type { Cursor, ChangeFeed, ChangeFeedResult, Scan } from "../storage/keySource.ts";
import type { Snapshot } from "./snapshot.ts";

export type FilterState = Readonly<Omit<Snapshot, "cursor">>;

/** `install` is the only transition to "active", and `#invalidate` the only one to "invalid". */
type ReplicaState =
  /** No filter has been installed. */
  | { kind: "initializing" }
  /** The filter reflects the feed up to the cursor. It serves checks unless the last read failed. */
  | { kind: "active"; filterState: FilterState; isFeedReadable: boolean }
  /** The filter may have missed changes. It is kept only to report its status. */
  | { kind: "invalid"; filterState: FilterState; reason: string };

/** The changes since a scan's database snapshot, for the filter being built from that scan. */
export interface Backlog {
  added: string[][];
  removed: string[][];
  /** Set when the cursor becomes invalid, after which the backlog is incomplete. */
  invalidationReason?: string;
}

const maxFeedRows = 50_000;
/** Concurrent probes return the same rows, so a large backlog is left to the applying read. */
const maxProbeRows = 2_000;
/** Longer than the interval of `recordPoll`, which replaces the reads of an idle replica. */
const idlePollIntervalMs = 2_000;
/** Applies after a change and during a rebuild, to keep each read small. */
const busyPollIntervalMs = 50;

/**
 * The live filter and its cursor. Only the feed modifies them: a read's additions, removals and new
 * cursor are applied in one synchronous step. At most one applying read is in flight, since two
 * from one cursor would apply a removal twice. Any read that overlaps it is a probe, which modifies
 * neither. The replica never starts a rebuild: its manager polls it.
 */
export class Replica {
  readonly #feed: ChangeFeed;
  readonly #maxStalenessMs: number;
  readonly #mutex = new Mutex();
  readonly #dispatcher: Dispatcher;
  /**
   * Keys that probes have seen added, each with `#feedReadCount` at the probe's response. They are
   * positives until a later read is applied.
   */
  readonly #probedAdditions = new Map<string, number>();
  #state: ReplicaState = { kind: "initializing" };
  /** In any state, a rebuild sets the cursor and the backlog. */
  #cursor: Cursor | undefined;
  #backlog: Backlog | undefined;
  #revision = 0;
  #feedReadCount = 0;
  #nextRead: Promise<void> | undefined;
  #nextFreshnessRead: Promise<void> | undefined;
  #readSentAtMs = -Infinity;
  #writeEndedAtMs = -Infinity;
  #nextPollAtMs = 0;

  constructor(feed: ChangeFeed, maxStalenessMs: number, getPipelineDepth = () => 1) {
    this.#dispatcher = new Dispatcher(getPipelineDepth);
    this.#feed = feed;
    this.#maxStalenessMs = maxStalenessMs;
  }

  /** The most recently installed filter, even if it is invalid. */
  get currentState(): FilterState | undefined {
    return this.#state.kind === "initializing" ? undefined : this.#state.filterState;
  }

  /** The installed filter, unless it is invalid. */
  get validState(): FilterState | undefined {
    return this.#state.kind === "active" ? this.#state.filterState : undefined;
  }

  /** Why there is no valid filter. Undefined if there is one. */
  get invalidationReason(): string | undefined {
    if (this.#state.kind === "initializing") return "no filter has been built yet";
    return this.#state.kind === "invalid" ? this.#state.reason : undefined;
  }

  get inUse(): boolean {
    return this.#state.kind === "active" && this.#state.isFeedReadable;
  }

  get cursor(): Cursor | undefined {
    return this.#cursor;
  }

  /** Increases whenever a negative result may have become positive. */
  get revision(): number {
    return this.#revision;
  }

  get feedReadCount(): number {
    return this.#feedReadCount;
  }

  /** A negative result is valid only if it still holds after `ensureFresh`. */
  mightContain(keys: string[]): boolean[] {
    if (!this.inUse) return keys.map(() => true);
    const results = this.validState!.filter.hasEach(keys);
    if (this.#probedAdditions.size === 0) return results;
    return keys.map((key, index) => results[index]! || this.#probedAdditions.has(key));
  }

  /** Resolves once `mightContain` is at most `maxStalenessMs` old. Returns undefined if it already is. */
  ensureFresh(): Promise<void> | undefined {
    if (this.#maxStalenessMs === 0 || this.#readSentAtMs <= this.#writeEndedAtMs)
      return this.confirmFreshness();
    const ageMs = performance.now() - this.#readSentAtMs;
    if (ageMs > this.#maxStalenessMs) return this.confirmFreshness();
    if (ageMs > this.#maxStalenessMs / 2 && !this.#mutex.isLocked())
      this.syncFromFeed().catch(() => {});
    return undefined;
  }

  /** `ensureFresh` with no staleness. All calls made before its read begins share that read. */
  confirmFreshness(): Promise<void> {
    return (this.#nextFreshnessRead ??= new Promise((resolve) => {
      this.#dispatcher.enqueue(() => {
        this.#nextFreshnessRead = undefined;
        const read = this.#mutex.isLocked()
          ? this.#probeFeed()
          : this.#mutex.runExclusive(() => this.#readAndApply());
        resolve(read);
        return read;
      });
    }));
  }

  /** Applies a feed read that begins after this call. All calls made before it begins share it. */
  syncFromFeed(): Promise<void> {
    return (this.#nextRead ??= this.#mutex.runExclusive(async () => {
      await yieldToEventLoop();
      this.#nextRead = undefined;
      await this.#readAndApply();
    }));
  }

  /** Reads the feed unless it was read within the poll interval. */
  async pollFeedIfIdle(): Promise<void> {
    if (performance.now() >= this.#nextPollAtMs) await this.syncFromFeed();
  }

  /** `equivalentCursor` is set if another statement has found no change since `polledCursor`. */
  recordPoll(polledCursor: Cursor | undefined, equivalentCursor: Cursor | undefined): void {
    if (polledCursor !== this.#cursor) return;
    const isIdle = equivalentCursor !== undefined && this.inUse && !this.#backlog;
    if (isIdle) this.#cursor = equivalentCursor;
    this.#nextPollAtMs = isIdle ? performance.now() + idlePollIntervalMs : 0;
  }

  /** Marks every read begun before now as stale. Call it even if the write failed. */
  recordLocalWrite(): void {
    this.#nextPollAtMs = 0;
    this.#writeEndedAtMs = performance.now();
  }

  /**
   * Opens a scan that also acts as a feed read, so the live filter and the scan share one cursor.
   * The backlog collects the later changes until the result is disposed.
   */
  openScan(): Promise<{ scan: Scan; backlog: Backlog } & AsyncDisposable> {
    return this.#mutex.runExclusive(async () => {
      const liveCursor = this.#state.kind === "active" ? this.#cursor : undefined;
      const scan = await this.#feed.scan(liveCursor, maxFeedRows);
      if (scan.changes) this.#applyFeedResult(scan.changes);
      this.#cursor = scan.cursor;
      this.#nextPollAtMs = 0;
      const backlog: Backlog = (this.#backlog = { added: [], removed: [] });
      return { scan, backlog, [Symbol.asyncDispose]: async () => (this.#backlog = undefined) };
    });
  }

  /** Runs `task` while no applying read is in flight. */
  withFeedLock<Result>(task: () => Result | Promise<Result>): Promise<Result> {
    return this.#mutex.runExclusive(task);
  }

  /** Call within `withFeedLock`, with a filter that reflects the feed exactly up to `cursor`. */
  install({ cursor, ...filterState }: Snapshot): void {
    const previousFilter = this.currentState?.filter;
    this.#cursor = cursor;
    this.#backlog = undefined;
    this.#setState({ kind: "active", filterState, isFeedReadable: true });
    previousFilter?.[Symbol.dispose]();
  }

  /** The caller holds the mutex. */
  async #readAndApply(): Promise<void> {
    if (this.#cursor === undefined) return;
    const sentAtMs = performance.now();
    const readNumber = ++this.#feedReadCount;
    try {
      this.#applyFeedResult(await this.#feed.read(this.#cursor, maxFeedRows));
    } catch (error) {
      this.#markFeedUnreadable();
      throw error;
    }
    // Only a read sent after a probe's response is certain to have a snapshot as recent.
    for (const [key, lastReadNumber] of this.#probedAdditions)
      if (lastReadNumber < readNumber) this.#probedAdditions.delete(key);
    this.#readSentAtMs = Math.max(this.#readSentAtMs, sentAtMs);
  }

  /**
   * A key that is taken in the probe's snapshot is in the filter at the probe's cursor, or among
   * the probe's additions. Removals can wait, as they only make positives false.
   */
  async #probeFeed(): Promise<void> {
    if (!this.inUse) return this.syncFromFeed();
    const sentAtMs = performance.now();
    this.#feedReadCount++;
    const result = await this.#feed.read(this.#cursor!, maxProbeRows).catch((error: unknown) => {
      this.#markFeedUnreadable();
      throw error;
    });
    if ("resyncReason" in result) return this.syncFromFeed();
    for (const key of result.added) this.#probedAdditions.set(key, this.#feedReadCount);
    if (result.added.length > 0) this.#revision++;
    this.#readSentAtMs = Math.max(this.#readSentAtMs, sentAtMs);
  }

  #markFeedUnreadable(): void {
    if (this.#state.kind === "active") this.#setState({ ...this.#state, isFeedReadable: false });
  }

  #applyFeedResult(result: ChangeFeedResult): void {
    if ("resyncReason" in result) {
      if (this.#backlog) this.#backlog.invalidationReason = result.resyncReason;
      this.#cursor = undefined;
      return this.#invalidate(result.resyncReason);
    }
    const { cursor, added, removed } = result;
    const isBusy = added.length + removed.length > 0 || this.#backlog !== undefined;
    this.#cursor = cursor;
    this.#nextPollAtMs = performance.now() + (isBusy ? busyPollIntervalMs : idlePollIntervalMs);
    if (added.length > 0) this.#backlog?.added.push(added);
    if (removed.length > 0) this.#backlog?.removed.push(removed);

    const state = this.#state;
    if (state.kind !== "active") return;
    if (!state.isFeedReadable) this.#setState({ ...state, isFeedReadable: true });
    if (added.length > 0) this.#revision++;
    if (!applyChanges(state.filterState.filter, added, removed)) {
      this.#invalidate(counterUnderflowReason);
    }
  }

  #invalidate(reason: string): void {
    if (this.#state.kind === "initializing") return;
    this.#setState({ kind: "invalid", filterState: this.#state.filterState, reason });
  }

  #setState(state: ReplicaState): void {
    this.#state = state;
    this.#revision++;
  }
}

export const counterUnderflowReason = "a counter would have gone below zero";

/** Returns false on counter underflow. Adds first, as a removal may precede its key's addition. */
export function applyChanges(
  filter: CountingBloomFilter,
  added: string[],
  removed: string[],
): boolean {
  filter.addEach(added);
  return removed.every((key) => filter.remove(key));
}
