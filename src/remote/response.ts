import { DibsError, type ErrorCode, SetupError } from "../errors.ts";
import type { HttpResult } from "./httpClient.ts";

interface ResponseBody {
  data?: { result?: unknown } | null;
  errors?: { message?: string; extensions?: { code?: string } }[];
}

/** A record, so that the compiler reports a code that is missing. */
const dibsErrorCodes: Record<ErrorCode, true> = {
  UNAUTHENTICATED: true,
  FORBIDDEN: true,
  BAD_USER_INPUT: true,
  RATE_LIMITED: true,
  READ_ONLY: true,
  CONSTRAINT_VIOLATION: true,
  UNAVAILABLE: true,
};

/** By the schema's convention, the name of a DateTime field ends in "At". */
export type WithDates<Value> = Value extends object
  ? { [Key in keyof Value]: Key extends `${string}At` ? Date : WithDates<Value[Key]> }
  : Value;

function reviveDate(key: string, value: unknown): unknown {
  return key.endsWith("At") ? new Date(value as string) : value;
}

function parseBody(text: string): ResponseBody | null {
  try {
    // A reviver slows parsing several times, and the result of a check has no date.
    return JSON.parse(text, text.includes('At":') ? reviveDate : undefined);
  } catch {
    return null;
  }
}

/** Returns the field aliased `result`, or throws what `createDibs` would have thrown. */
export function parseResponse({ status, body }: HttpResult, endpoint: string): unknown {
  const response = parseBody(body);
  const error = response?.errors?.[0];
  if (!error && response?.data?.result !== undefined) return response.data.result;

  const code = error?.extensions?.code ?? "";
  const message = error?.message ?? `${endpoint} returned status ${status} with no GraphQL result.`;
  if (Object.hasOwn(dibsErrorCodes, code)) throw new DibsError(code as ErrorCode, message);
  if (code === "INTERNAL_SERVER_ERROR") throw new Error(message);
  if (status === 413) throw new DibsError("BAD_USER_INPUT", "The request body is too large.");
  if (status === 429) throw new DibsError("RATE_LIMITED", "Too many requests. Retry later.");
  if (status >= 500 || status === 408) {
    throw new DibsError("UNAVAILABLE", `Dibs is unavailable (HTTP status ${status}).`, {
      cause: { status },
    });
  }
  throw new SetupError(
    `${message} url must be the GraphQL endpoint of a Dibs server of this release or a later one.`,
  );
}
