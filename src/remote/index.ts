import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { DibsError, SetupError } from "../errors.ts";
import { bindNamespace } from "../registry/validation.ts";
import { createExecutor, type Execute } from "./executor.ts";
import { createHttpClient } from "./httpClient.ts";
import { createMethods } from "./methods.ts";
import type { ConnectOptions, RemoteDibs } from "./types.ts";

export { DibsError, SetupError } from "../errors.ts";
export type * from "../publicTypes.ts";
export type { ConnectOptions, RemoteDibs } from "./types.ts";

/** The longest delay that a timer accepts. */
const maxTimeoutMs = 2 ** 31 - 1;

function validateInteger(name: string, value: number, min: number, max: number): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  throw new SetupError(`${name} must be an integer from ${min} to ${max}, but was ${value}.`);
}

/** Returns a client of a Dibs server. It opens no connection until the first call. */
export function connectDibs(options: ConnectOptions): RemoteDibs {
  const url = URL.parse(options.url);
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new SetupError(
      "url must be an HTTP or HTTPS URL, such as http://localhost:4000/graphql.",
    );
  }
  const apiKey = typeof options.apiKey === "string" ? options.apiKey.trim() : "";
  if (!/^[ -~]+$/.test(apiKey)) {
    throw new SetupError("apiKey must be a non-empty string of printable ASCII characters.");
  }
  const timeoutMs = validateInteger("timeoutMs", options.timeoutMs ?? 10_000, 1, maxTimeoutMs);
  const maxRetries = validateInteger("maxRetries", options.maxRetries ?? 2, 0, 10);

  const client = createHttpClient(url, apiKey);
  const execute = createExecutor(client, { url, timeoutMs, maxRetries });
  const readinessPath = url.pathname.replace(/[^/]*\/?$/, "readyz");
  const pendingCalls = new Set<Promise<unknown>>();
  let closedAtMs = Infinity;

  const executeIfOpen: Execute = (document, variables, executeOptions) => {
    // A call that began earlier may still need further operations.
    if ((executeOptions?.startedAtMs ?? performance.now()) >= closedAtMs)
      return Promise.reject(new DibsError("UNAVAILABLE", "The client is closed."));
    const call = execute(document, variables, executeOptions);
    pendingCalls.add(call);
    return call.finally(() => pendingCalls.delete(call));
  };

  return {
    ...createMethods(executeIfOpen),
    namespace: (name) =>
      bindNamespace(name, (namespace) =>
        createMethods((document, variables, executeOptions) =>
          executeIfOpen(document, { ...variables, namespace }, executeOptions),
        ),
      ),
    isReady: async () =>
      closedAtMs === Infinity &&
      client.sendRequest(readinessPath, undefined, timeoutMs).then(
        ({ status }) => status === 200,
        () => false,
      ),
    async close() {
      // Checks that await their batch are dispatched first.
      await yieldToEventLoop();
      closedAtMs = Math.min(closedAtMs, performance.now());
      while (pendingCalls.size > 0) {
        await Promise.allSettled(pendingCalls);
        await yieldToEventLoop();
      }
      client.closeConnections();
    },
  };
}
