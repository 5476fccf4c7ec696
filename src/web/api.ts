import type { TypedDocumentString } from "../generated/webOperations.ts";
import { getKeyHeaders } from "./apiKey.ts";

export const endpoint = "graphql";

export class ApiError extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

/** Maps a network error, a timeout or a response that is not GraphQL to UNAVAILABLE. */
export function toApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError("UNAVAILABLE", "Dibs is not responding.");
}

/** Sends an operation from operations.graphql with this tab's key. Throws its first GraphQL error. */
export async function sendOperation<Data, Variables>(
  operation: TypedDocumentString<Data, Variables>,
  variables: NoInfer<Variables>,
  timeoutMs = 10_000,
): Promise<Data> {
  const response = await fetch(endpoint, {
    method: "POST",
    headers: { "content-type": "application/json", ...getKeyHeaders() },
    body: JSON.stringify({ query: operation.toString(), variables }),
    signal: AbortSignal.timeout(timeoutMs),
  });
  const { data, errors } = await response.json();
  if (errors) throw new ApiError(errors[0].extensions.code, errors[0].message);
  return data;
}
