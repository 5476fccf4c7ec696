import type { IncomingHttpHeaders } from "node:http";
import type { Context } from "./guard.ts";
import type { HttpResponse } from "./response.ts";

const maxRetainedContainers = 256;

export interface PendingRequest {
  method: string;
  headers: IncomingHttpHeaders;
  search: string;
  /** The body, if its content type is JSON. */
  json: string | undefined;
  context: Context;
  /** Called exactly once. */
  respond: (response: HttpResponse) => void;
}

export interface GraphqlParams {
  query: string;
  operationName?: string | null;
  variables?: Record<string, unknown> | null;
}

export interface ParsedRequest {
  body: unknown;
  /** Undefined for a malformed or unusual request. Apollo owns those rules and their messages. */
  params: GraphqlParams | undefined;
}

/** Returns undefined if the body is not valid JSON. */
export function parseRequest(request: PendingRequest): ParsedRequest | undefined {
  try {
    const body: unknown = request.json ? JSON.parse(request.json) : undefined;
    const params = request.method === "GET" ? tryParseSearchParams(request) : body;
    return { body, params: isGraphqlParams(params) ? params : undefined };
  } catch {
    return request.json ? undefined : { body: undefined, params: undefined };
  }
}

export function getQueryText({ search }: PendingRequest, { body, params }: ParsedRequest): string {
  if (params) return params.query;
  const query = isRecord(body) ? body.query : new URLSearchParams(search).get("query");
  return typeof query === "string" ? query : "";
}

/** Parsed, a body of nested arrays takes 30 times its size, so such a body is queued as text. */
export function isCheapToRetain({ json, search }: PendingRequest): boolean {
  const pieces = (json ?? search).split(/[[{]|%[57]b/i, maxRetainedContainers);
  return pieces.length < maxRetainedContainers;
}

function isGraphqlParams(value: unknown): value is GraphqlParams {
  if (!isRecord(value)) return false;
  const { query, operationName, variables, extensions } = value;
  return (
    typeof query === "string" &&
    (operationName == null || typeof operationName === "string") &&
    (variables == null || isRecord(variables)) &&
    (extensions == null || (isRecord(extensions) && !extensions.persistedQuery))
  );
}

/** In a URL, an empty optional parameter is equivalent to an absent one. */
export function parseSearch(search: string): URLSearchParams {
  const params = new URLSearchParams(search);
  for (const name of ["operationName", "variables", "extensions"]) params.delete(name, "");
  return params;
}

function tryParseSearchParams({ headers, search }: PendingRequest): object | undefined {
  if (!headers["apollo-require-preflight"] || "content-type" in headers) return undefined;
  const params = parseSearch(search);
  if (new Set(params.keys()).size < params.size) return undefined;
  const variables: unknown = JSON.parse(params.get("variables") ?? "{}");
  const extensions: unknown = JSON.parse(params.get("extensions") ?? "{}");
  if (variables === null || extensions === null) return undefined;
  const [query, operationName] = [params.get("query"), params.get("operationName")];
  return { query, operationName, variables, extensions };
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
