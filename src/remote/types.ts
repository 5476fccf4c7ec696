import type { Dibs } from "../dibs.ts";
import type { CheckCounts } from "../registry/types.ts";

export interface ConnectOptions {
  /** The GraphQL endpoint, such as `http://localhost:4000/graphql`. */
  url: string | URL;
  apiKey: string;
  /** The deadline of a call, including its retries. Default 10,000. */
  timeoutMs?: number | undefined;
  /** Applies only to calls that are safe to repeat. Default 2. */
  maxRetries?: number | undefined;
}

/** The methods of `createDibs`, over HTTP. */
export interface RemoteDibs extends Omit<
  Dibs,
  "checkCounts" | "getSource" | "publicNamespaces" | "close"
> {
  /** The counts of the instance that serves the request. */
  checkCounts(): Promise<CheckCounts>;
  /** Waits for the calls in flight and closes the connections. The server keeps running. */
  close(): Promise<void>;
}
