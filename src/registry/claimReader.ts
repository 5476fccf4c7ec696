import { setTimeout as sleep } from "node:timers/promises";
import { DibsError } from "../errors.ts";
import type { SkeletonRule } from "../policy/skeletonRule.ts";
import type { Claim } from "../storage/claim.ts";
import type { ClaimSelector, PendingScope } from "../storage/claimRepository.ts";
import { pendingMarker, pendingSkeletonMarker } from "../storage/keyCodec.ts";
import type { ChangeFeed, ChangeFeedResult } from "../storage/keySource.ts";
import type { SharedSettings } from "../storage/sharedSettings.ts";
import type { Store } from "../storage/store.ts";
import { ClaimIndex } from "./claims.ts";
import { computeColumns, getOutdatedVersions } from "./computedColumns.ts";

/** A read computes at most this many pending rows in memory. Beyond that it waits for a backfill. */
const maxPendingRows = 500;
const backfillTimeoutMs = 2_500;

export interface ClaimReaderOptions {
  store: Store;
  settings: SharedSettings;
  getSkeletonRule: () => SkeletonRule | null;
  /** False while another process may store skeletons of a different rule. */
  isLeaseHeld: (rule: SkeletonRule | null) => boolean;
  /** Stores the computed columns of all outdated rows. */
  backfill: (rule: SkeletonRule | null) => Promise<void>;
  /** Called when no pending row remains. The filter has their values only after a feed read. */
  onDrained: () => void;
}

/**
 * Reads claims as if every stored key and skeleton were current, and tracks whether pending rows
 * may exist. The filter lacks their computed values, so its negatives are invalid while they do.
 */
export class ClaimReader {
  /** The store's feed, without the pending markers. */
  readonly feed: ChangeFeed;
  readonly #options: ClaimReaderOptions;
  #skeletonRule: SkeletonRule | null = null;
  #revision = 0;
  /** The revision of the latest read that found no pending row. */
  #drainedRevision: number | undefined;
  #hasBacklog = false;
  #runningBackfill: Promise<void> | undefined;

  constructor(options: ClaimReaderOptions) {
    this.#options = options;
    const { feed } = options.store.keySource;
    this.feed = {
      ...feed,
      read: async (cursor, maxRows) => this.#consumeMarkers(await feed.read(cursor, maxRows)),
      scan: async (since, maxRows) => {
        const scan = await feed.scan(since, maxRows);
        scan.changes &&= this.#consumeMarkers(scan.changes);
        // Without changes, the scan's cursor may have skipped a marker.
        if (!scan.changes || "resyncReason" in scan.changes) {
          this.#revision++;
          await this.refresh().catch(() => {});
        }
        return scan;
      },
    };
  }

  /** Increases whenever a row may have become pending within the current scope. */
  get revision(): number {
    this.#updateScope();
    return this.#revision;
  }

  get mayHavePendingRows(): boolean {
    return this.#drainedRevision !== this.revision;
  }

  /** False while reads may have to wait for a backfill. */
  get isReady(): boolean {
    return !this.#hasBacklog && this.hasCurrentVersions;
  }

  get hasCurrentVersions(): boolean {
    const { getSkeletonRule, isLeaseHeld, settings } = this.#options;
    const rule = getSkeletonRule();
    return isLeaseHeld(rule) && getOutdatedVersions(settings.values, rule).length === 0;
  }

  /** The scope in which a read finds every row whose stored columns may be outdated, if any does. */
  getPendingScope(): PendingScope | undefined {
    return this.hasCurrentVersions ? this.#updateScope() : undefined;
  }

  async findClaims(selector: ClaimSelector): Promise<ClaimIndex> {
    let claims = (await this.#tryFind(selector)) ?? (await this.#tryFindAsciiKeys(selector));
    if (claims) return claims;
    let cause: unknown;
    const timer = new AbortController();
    await Promise.race([this.backfill(), sleep(backfillTimeoutMs, null, { signal: timer.signal })])
      .catch((error: unknown) => (cause = error))
      .finally(() => timer.abort());
    claims = await this.#tryFind(selector);
    if (claims) return claims;
    const message = "Stored keys and skeletons are being recomputed. Try again shortly.";
    throw new DibsError("UNAVAILABLE", message, { cause });
  }

  /** Concurrent calls share one run. */
  backfill(): Promise<void> {
    this.#runningBackfill ??= this.#runBackfill().finally(
      () => (this.#runningBackfill = undefined),
    );
    return this.#runningBackfill;
  }

  async waitUntilIdle(): Promise<void> {
    await this.#runningBackfill?.catch(() => {});
  }

  /** Updates `isReady` and `mayHavePendingRows` with one index lookup. */
  async refresh(): Promise<void> {
    await this.#tryFind({});
  }

  async #runBackfill(): Promise<void> {
    if (!this.hasCurrentVersions) this.#drainedRevision = undefined;
    await this.#options.backfill(this.#options.getSkeletonRule());
    if (!this.hasCurrentVersions) await this.#options.settings.refresh();
    if (this.mayHavePendingRows) await this.refresh();
  }

  #updateScope(): PendingScope {
    const rule = this.#options.getSkeletonRule();
    if (rule !== this.#skeletonRule) this.#revision++;
    this.#skeletonRule = rule;
    return rule ? "skeletons" : "keys";
  }

  /** Returns undefined if too many rows are outdated to compute them in memory. */
  async #tryFind(selector: ClaimSelector): Promise<ClaimIndex | undefined> {
    if (!this.hasCurrentVersions) {
      this.#drainedRevision = undefined;
      this.#hasBacklog = true;
      return undefined;
    }
    const { revision } = this;
    const { claims, pending = [], now } = await this.#query(selector, this.#updateScope());
    this.#hasBacklog = pending.length > maxPendingRows;
    if (pending.length > 0) {
      this.#drainedRevision = undefined;
    } else if (this.mayHavePendingRows) {
      this.#drainedRevision = revision;
      this.#options.onDrained();
    }
    if (this.#hasBacklog) return undefined;
    return new ClaimIndex({ claims: claims.concat(this.#withComputedColumns(pending)), now });
  }

  /** Most pending usernames cannot have an ASCII key, so their backlog need not block its lookup. */
  async #tryFindAsciiKeys(selector: ClaimSelector): Promise<ClaimIndex | undefined> {
    const isAscii = !selector.key?.some((key) => /\P{ASCII}/u.test(key));
    if (!isAscii || this.#updateScope() !== "keys" || !this.hasCurrentVersions) return undefined;
    const { claims, pending = [], now } = await this.#query(selector, "asciiKeys");
    if (pending.length > maxPendingRows) return undefined;
    return new ClaimIndex({ claims: this.#withComputedColumns(claims.concat(pending)), now });
  }

  #withComputedColumns(claims: Claim[]): Claim[] {
    const rule = this.#skeletonRule ?? undefined;
    return claims.map((claim) => ({ ...claim, ...computeColumns(claim, rule) }));
  }

  #query(selector: ClaimSelector, scope: PendingScope) {
    return this.#options.store.claims.findClaims(selector, { scope, limit: maxPendingRows + 1 });
  }

  #consumeMarkers(result: ChangeFeedResult): ChangeFeedResult {
    if (!("added" in result) || !result.added.some(isMarker)) return result;
    if (this.#updateScope() === "skeletons" || result.added.includes(pendingMarker))
      this.#revision++;
    return { ...result, added: result.added.filter((key) => !isMarker(key)) };
  }
}

const isMarker = (key: string) => key === pendingMarker || key === pendingSkeletonMarker;
