import { setTimeout as sleep } from "node:timers/promises";
import type { DocumentTypeDecoration } from "@graphql-typed-document-node/core";
import { DibsError } from "../errors.ts";
import type { Optional } from "../registry/types.ts";
import { createInputError, validateString } from "../registry/validation.ts";
import type { HttpClient } from "./httpClient.ts";
import { parseResponse, type WithDates } from "./response.ts";

export interface ExecuteOptions {
  /** Whether a mutation may be sent again after Dibs reported a failure, since it may have committed. */
  isIdempotent?: boolean;
  onRetry?: () => void;
  minTimeoutMs?: number;
  /** When the call began, if it consists of several operations that share its deadline. */
  startedAtMs?: number;
}

/** Executes an operation whose root field is aliased `result`, and returns that field. */
export type Execute = <Result, Variables>(
  document: DocumentTypeDecoration<{ result: Result }, Variables> & { toString(): string },
  variables: NoInfer<Optional<Variables>>,
  options?: ExecuteOptions,
) => Promise<WithDates<Result>>;

interface PreparedOperation {
  bodyPrefix: string;
  variableNames: string[];
  isQuery: boolean;
}

const initialBackoffMs = 100;
/** These occur before a connection exists, so the server cannot have received the request. */
const connectErrorCodes = new Set(["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"]);
/** A slower failure may be the timeout of a statement that can still reach the database. */
const maxImmediateFailureMs = 1_000;
const preparedOperations = new Map<object, PreparedOperation>();

function prepareOperation(document: { toString(): string }): PreparedOperation {
  const query = document.toString().trim().replaceAll(/\s+/g, " ");
  return {
    bodyPrefix: `{"query":${JSON.stringify(query)},"variables":`,
    variableNames: query.match(/(?<=\$)\w+(?=:)/g) ?? [],
    isQuery: query.startsWith("query"),
  };
}

/** Rejects a value that JSON cannot represent, or that JSON or GraphQL would coerce to a valid one. */
function validateVariable(name: string, value: unknown): void {
  if (Array.isArray(value)) {
    for (const item of value) validateString(`Each item of ${name}`, item);
  } else if (name === "id") {
    // GraphQL's ID also accepts an integer.
    validateString(name, value);
  } else if (typeof value !== "string" && typeof value !== "boolean" && !Number.isFinite(value)) {
    throw createInputError(
      typeof value === "number"
        ? `${name} must be a finite number, but was ${value}.`
        : `${name} must not be of type ${typeof value}.`,
    );
  }
}

/** Sends only declared variables. A null is omitted, so that the argument's default applies. */
function serializeRequest(operation: PreparedOperation, input: Record<string, unknown>): string {
  const variables: Record<string, unknown> = {};
  for (const name of operation.variableNames) {
    const value = input[name] ?? undefined;
    if (value !== undefined) validateVariable(name, value);
    variables[name] = value;
  }
  return `${operation.bodyPrefix}${JSON.stringify(variables)}}`;
}

function isRetryable(error: unknown, isRepeatable: boolean): boolean {
  if (!(error instanceof DibsError) || error.code !== "UNAVAILABLE") return false;
  const cause = error.cause as NodeJS.ErrnoException | undefined;
  return isRepeatable || connectErrorCodes.has(cause?.code ?? "");
}

export function createExecutor(
  client: HttpClient,
  { url, timeoutMs, maxRetries }: { url: URL; timeoutMs: number; maxRetries: number },
): Execute {
  const path = url.pathname + url.search;
  // Without the credentials and the query string, because error messages include it.
  const endpoint = url.origin + url.pathname;

  async function execute(
    document: { toString(): string },
    variables: Record<string, unknown>,
    options?: ExecuteOptions,
  ): Promise<unknown> {
    const operation = preparedOperations.getOrInsertComputed(document, prepareOperation);
    const body = serializeRequest(operation, variables);
    const callTimeoutMs = Math.max(timeoutMs, options?.minTimeoutMs ?? 0);
    const deadlineMs = (options?.startedAtMs ?? performance.now()) + callTimeoutMs;

    function throwUnavailableError(cause: NodeJS.ErrnoException): never {
      const message =
        cause.name === "TimeoutError"
          ? `Dibs did not respond within ${callTimeoutMs} ms.`
          : `The connection to Dibs failed (${cause.code ?? cause.name}).`;
      throw new DibsError("UNAVAILABLE", message, { cause });
    }

    for (let retryCount = 0; ; retryCount++) {
      const sentAtMs = performance.now();
      try {
        const remainingMs = Math.max(1, Math.ceil(deadlineMs - sentAtMs));
        const result = await client
          .sendRequest(path, body, remainingMs)
          .catch(throwUnavailableError);
        return parseResponse(result, endpoint);
      } catch (error) {
        // Only Dibs's own error, which has no cause, shows that the attempt is over. Any other
        // attempt may yet execute, and undo a write that follows its retry.
        const hasEnded =
          !(error as Error).cause && performance.now() - sentAtMs <= maxImmediateFailureMs;
        const isRepeatable = operation.isQuery || (options?.isIdempotent === true && hasEnded);
        const backoffMs = initialBackoffMs * 2 ** retryCount * (1 + Math.random());
        const canRetry =
          retryCount < maxRetries &&
          performance.now() + backoffMs < deadlineMs &&
          isRetryable(error, isRepeatable);
        if (!canRetry) throw error;
        options?.onRetry?.();
        await sleep(backoffMs);
      }
    }
  }
  return execute as Execute;
}
