import { DibsError } from "../../errors.ts";

/** How long calls fail at once after a timeout, unless the late call settles earlier. */
const circuitOpenMs = 10_000;

/** Waits at most `timeoutMs`, and returns whether `promise` settled in that time. */
export function waitForSettlement(promise: Promise<unknown>, timeoutMs: number): Promise<boolean> {
  const { promise: isSettled, resolve } = Promise.withResolvers<boolean>();
  const timer = setTimeout(resolve, timeoutMs, false);
  void Promise.allSettled([promise]).then(() => resolve(true));
  return isSettled.finally(() => clearTimeout(timer));
}

export type CircuitBreaker = <Result>(call: () => Promise<Result>) => Promise<Result>;

/** Limits each call to `timeoutMs`. Calls that were queued behind a late one do not wait again. */
export function createCircuitBreaker(timeoutMs: number): CircuitBreaker {
  let openUntilMs = 0;
  return async (call) => {
    if (performance.now() >= openUntilMs) {
      const result = call();
      if (await waitForSettlement(result, timeoutMs)) return result;
      openUntilMs = performance.now() + circuitOpenMs;
      void Promise.allSettled([result]).then(() => (openUntilMs = 0));
    }
    throw new DibsError(
      "UNAVAILABLE",
      `Dibs did not respond within transactionTimeoutMs (${timeoutMs}).`,
    );
  };
}
