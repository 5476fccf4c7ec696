import { capacityLimits } from "../capacityLimits.ts";
import { DibsError } from "../errors.ts";
import { Capacity, type Permit } from "./capacity.ts";
import type { RateLimitWindow } from "./rateLimiter.ts";

/** Bodies up to this size bypass the byte limits, so that large ones cannot displace checks. */
export const smallBodyBytes = 4096;
export const overloadedMessage = "Dibs is overloaded. Try again in a moment.";

/** The work in flight. Anonymous and authenticated requests each have their own instance. */
export class LoadShedder {
  readonly requests = new Capacity(capacityLimits.requestCount);
  /** Bodies that are being received, queued or executed. */
  readonly bodyBytes = new Capacity(capacityLimits.bodyBytes);
  /** A small body can request a thousand results, each of which takes memory. */
  readonly names = new Capacity(capacityLimits.nameCount);
  readonly suggestions = new Capacity(capacityLimits.suggestionCount);

  hasCapacity(bodyBytes: number): boolean {
    const canBuffer = bodyBytes <= smallBodyBytes || this.bodyBytes.availableCount > 0;
    return canBuffer && this.requests.availableCount > 0;
  }

  /** Returns undefined if the request must be rejected for overload. */
  tryAcquirePermit(bodyBytes: number, window?: RateLimitWindow): RequestPermit | undefined {
    return this.hasCapacity(bodyBytes) ? new RequestPermit(this, bodyBytes, window) : undefined;
  }
}

/** Everything that one request holds until its response is sent. */
export class RequestPermit implements Disposable {
  readonly names: Permit;
  readonly suggestions: Permit;
  readonly #request: Permit;
  readonly #bodyBytes: Permit;
  readonly #shedder: LoadShedder;
  /** Undefined for an authenticated request. */
  readonly #window: RateLimitWindow | undefined;

  constructor(shedder: LoadShedder, bodyBytes: number, window: RateLimitWindow | undefined) {
    this.names = shedder.names.acquirePermit(0);
    this.suggestions = shedder.suggestions.acquirePermit(0);
    this.#request = shedder.requests.acquirePermit(1);
    this.#bodyBytes = shedder.bodyBytes.acquirePermit(bodyBytes);
    this.#shedder = shedder;
    this.#window = window;
  }

  /** Acquires all of `count`, or throws. A request for a single name is never shed. */
  acquireNames(count: number): void {
    this.names.add(count);
    if (this.#shedder.names.availableCount < 0 && this.names.count > 1) {
      throw new DibsError("UNAVAILABLE", overloadedMessage);
    }
    this.#window?.consumeNames(count, this.names.count);
  }

  /** Returns how many of `count` were acquired. */
  acquireSuggestions(count: number): number {
    // After an error, the response is sent while other fields still execute.
    if (this.suggestions.isDisposed) return 0;
    const availableCount = Math.min(count, this.#shedder.suggestions.availableCount);
    const grantedCount = this.#window?.consumeAvailableNames(availableCount) ?? availableCount;
    this.suggestions.add(grantedCount);
    return grantedCount;
  }

  [Symbol.dispose](): void {
    this.names[Symbol.dispose]();
    this.suggestions[Symbol.dispose]();
    this.#request[Symbol.dispose]();
    this.#bodyBytes[Symbol.dispose]();
  }
}
