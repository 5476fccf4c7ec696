import { Kind } from "graphql";
import type { FormattedExecutionResult, GraphQLError, GraphQLFormattedError } from "graphql";
import { overloadedMessage } from "../admission/loadShedder.ts";
import { RateLimitError } from "../admission/rateLimiter.ts";
import type { ReportError } from "./errorReporter.ts";

export interface HttpResponse {
  status: number;
  /** Alternating names and values, for `writeHead`. */
  headers: string[];
  body: string;
}

const jsonContentType = "application/json; charset=utf-8";

/** Rejects a request before execution. */
export function createErrorResponse(status: number, code: string, message: string): HttpResponse {
  return {
    status,
    headers: ["content-type", jsonContentType, ...(status === 503 ? ["retry-after", "1"] : [])],
    body: JSON.stringify({ errors: [{ message, extensions: { code } }] }),
  };
}

export function createOverloadResponse(): HttpResponse {
  return createErrorResponse(503, "UNAVAILABLE", overloadedMessage);
}

export function createRateLimitResponse(error: RateLimitError): HttpResponse {
  const { message, code, retryAfterSeconds } = error;
  return {
    status: 429,
    headers: ["content-type", jsonContentType, "retry-after", String(retryAfterSeconds)],
    body: JSON.stringify({ errors: [{ message, extensions: { code, retryAfterSeconds } }] }),
  };
}

export function createInternalErrorResponse(
  error: unknown,
  reportError: ReportError,
): HttpResponse {
  const { code, message } = reportError(error);
  return createErrorResponse(500, code, message);
}

/** Formats an execution error of either executor. */
export function formatFieldError(
  error: GraphQLError,
  reportError: ReportError,
): GraphQLFormattedError {
  const cause = error.originalError ?? error;
  // The only client error that GraphQL detects during execution: a null variable in a non-null position.
  const { message, code } =
    error.nodes?.[0]?.kind === Kind.VARIABLE
      ? { message: error.message, code: "BAD_USER_INPUT" }
      : reportError(cause);
  return {
    message,
    ...(error.locations && { locations: error.locations }),
    ...(error.path && { path: error.path }),
    extensions:
      cause instanceof RateLimitError
        ? { code, retryAfterSeconds: cause.retryAfterSeconds }
        : { code },
  };
}

/** The response to an operation that either executor executed with errors. */
export function createExecutionErrorResponse(
  { data, errors = [] }: FormattedExecutionResult,
  contentType: string,
): HttpResponse {
  // Executors differ in the order of errors, and in how much they execute once `data` is null.
  // Both put the error that nulled it last.
  const reportedErrors = data ? errors.toSorted(compareByLocation) : errors.slice(-1);
  const response = {
    status: 200,
    headers: ["content-type", contentType],
    body: JSON.stringify({ errors: reportedErrors, data }),
  };
  // GraphQL over HTTP requires a 2xx status whenever `data` is not null.
  if (data) return response;

  const { code, retryAfterSeconds = 1 } = reportedErrors[0]?.extensions ?? {};
  if (code === "RATE_LIMITED" || code === "UNAVAILABLE") {
    response.status = code === "RATE_LIMITED" ? 429 : 503;
    response.headers.push("retry-after", String(retryAfterSeconds));
  }
  return response;
}

function compareByLocation(a: GraphQLFormattedError, b: GraphQLFormattedError): number {
  const [first, second] = [a.locations?.[0], b.locations?.[0]];
  return first && second ? first.line - second.line || first.column - second.column : 0;
}
