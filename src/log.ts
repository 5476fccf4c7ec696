/** The subset of a pino logger that Dibs uses. `console` also satisfies it. */
export type Log = Record<"info" | "warn" | "error", (fields: object, message: string) => void>;

export const silentLog: Log = { info() {}, warn() {}, error() {} };

const logThrottleMs = 10_000;

/**
 * Returns a function that counts an event. At most once in ten seconds for each `kind`, it returns
 * the count since its last such result, and the caller logs. Otherwise it returns undefined.
 */
export function createLogThrottle(): (kind: string) => number | undefined {
  const throttleByKind = new Map<string, { throttledUntilMs: number; eventCount: number }>();

  return (kind) => {
    const throttle = throttleByKind.getOrInsert(kind, { throttledUntilMs: 0, eventCount: 0 });
    throttle.eventCount++;
    const nowMs = performance.now();
    if (nowMs < throttle.throttledUntilMs) return undefined;
    throttleByKind.set(kind, { throttledUntilMs: nowMs + logThrottleMs, eventCount: 0 });
    return throttle.eventCount;
  };
}
