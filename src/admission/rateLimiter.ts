import { LRUCache } from "lru-cache";
import { DibsError } from "../errors.ts";

const windowMs = 60_000;
/** Above 1, so that a client that only checks names reaches the name limit first. */
const requestsPerName = 2;
const bytesPerRequest = 4096;

export class RateLimitError extends DibsError {
  readonly retryAfterSeconds: number;

  constructor(message: string, resetAtMs: number) {
    super("RATE_LIMITED", message);
    this.retryAfterSeconds = Math.max(1, Math.ceil((resetAtMs - performance.now()) / 1000));
  }
}

/** One anonymous client's quota. It starts at the first request, so its end is a valid Retry-After. */
export class RateLimitWindow {
  readonly resetAtMs: number;
  readonly #nameLimit: number;
  #remainingNames: number;
  #remainingRequests: number;

  constructor(nameLimit: number, nowMs: number) {
    this.resetAtMs = nowMs + windowMs;
    this.#nameLimit = nameLimit;
    this.#remainingNames = nameLimit;
    this.#remainingRequests = nameLimit * requestsPerName;
  }

  /** Charges for parsing and validation, which a request costs even if it checks no name. */
  tryConsumeRequest(bodyBytes: number): RateLimitError | undefined {
    if (this.#remainingRequests <= 0) {
      const message = `Without the API key, you may send ${this.#nameLimit * requestsPerName} requests a minute.`;
      return new RateLimitError(message, this.resetAtMs);
    }
    this.#remainingRequests -= Math.ceil(bodyBytes / bytesPerRequest) || 1;
    return undefined;
  }

  /** Consumes all of `count`, or throws. `requestNameCount` includes the request's earlier fields. */
  consumeNames(count: number, requestNameCount: number): void {
    if (count > this.#remainingNames) {
      const rule = `Without the API key, you may check ${this.#nameLimit} names a minute.`;
      const advice =
        requestNameCount > this.#nameLimit ? " This request has more than that: split it." : "";
      throw new RateLimitError(rule + advice, this.resetAtMs);
    }
    this.#remainingNames -= count;
  }

  /** Returns how many of `count` were consumed. */
  consumeAvailableNames(count: number): number {
    const grantedCount = Math.min(count, this.#remainingNames);
    this.#remainingNames -= grantedCount;
    return grantedCount;
  }
}

/** Past `maxClients`, the least recently seen client is evicted. */
export function createRateLimiter(namesPerMinute: number, maxClients = 100_000) {
  const windows = new LRUCache<string, RateLimitWindow>({ max: maxClients });

  return function getWindow(client: string, nowMs: number): RateLimitWindow {
    let window = windows.get(client);
    if (window === undefined || window.resetAtMs <= nowMs) {
      window = new RateLimitWindow(namesPerMinute, nowMs);
      // The key is copied, because a substring would retain the whole header that it is part of.
      windows.set(Buffer.from(client).toString(), window);
    }
    return window;
  };
}
