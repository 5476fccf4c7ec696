import { getOperationAST, getVariableValues, Kind, OperationTypeNode } from "graphql";
import type { ExecutionResult, GraphQLFormattedError, GraphQLSchema } from "graphql";
import type { OperationDefinitionNode } from "graphql";
import { compileQuery, isCompiledQuery } from "graphql-jit";
import { LRUCache } from "lru-cache";
import type { ReportError } from "./errorReporter.ts";
import type { CachedDocument } from "./operationCache.ts";
import type { GraphqlParams, PendingRequest } from "./request.ts";
import {
  createExecutionErrorResponse,
  createInternalErrorResponse,
  formatFieldError,
} from "./response.ts";
import type { HttpResponse } from "./response.ts";

/**
 * Introspection is rare and slow to compile. graphql-jit orders a field by its first selection even
 * if that selection is skipped, which could execute mutations out of order.
 */
function isJitCompatible({ hasIntrospection, hasDirectives, hasMergedFields }: CachedDocument) {
  return !hasIntrospection && !(hasDirectives && hasMergedFields);
}

export type JitExecutor = ReturnType<typeof createJitExecutor>;

type MapError = (error: GraphQLFormattedError) => GraphQLFormattedError;
const keepError: MapError = (error) => error;

/** Executes cached operations as compiled code, bypassing Apollo's request pipeline. */
export function createJitExecutor(schema: GraphQLSchema, reportError: ReportError) {
  /** The content type that Apollo negotiated for each Accept header. */
  const contentTypes = new LRUCache<string, string>({ max: 64 });

  function areVariablesJitCompatible(
    { variableDefinitions = [] }: OperationDefinitionNode,
    variables: Record<string, unknown>,
  ): boolean {
    let hasNestedValue = false;
    for (const { defaultValue, variable } of variableDefinitions) {
      const value = variables[variable.name.value];
      // Such a null can reach @skip or @include. That is an error, which graphql-jit treats as false.
      if (value === null && defaultValue && defaultValue.kind !== Kind.NULL) return false;
      if (typeof value !== "object" || value === null) continue;
      hasNestedValue ||= !Array.isArray(value) || value.some((item) => typeof item !== "string");
    }
    // graphql-jit has no maxErrors, and would build an error for every invalid list item.
    if (!hasNestedValue) return true;
    return !getVariableValues(schema, variableDefinitions, variables, { maxErrors: 1 }).errors;
  }

  function createResponse(
    result: ExecutionResult,
    contentType: string,
    mapError: MapError,
  ): HttpResponse {
    try {
      if (result.errors === undefined) {
        const body = JSON.stringify(result);
        return { status: 200, headers: ["content-type", contentType], body };
      }
      const errors = result.errors.map((error) => mapError(formatFieldError(error, reportError)));
      return createExecutionErrorResponse({ data: result.data ?? null, errors }, contentType);
    } catch (error) {
      return createInternalErrorResponse(error, reportError);
    }
  }

  return {
    cacheContentType({ headers }: PendingRequest, contentType: string): void {
      contentTypes.set(headers.accept ?? "", contentType);
    },

    compile(cached: CachedDocument, { operationName }: GraphqlParams): void {
      const operation = getOperationAST(cached.document, operationName);
      if (!operation || !isJitCompatible(cached)) return;
      if (cached.compiledOperations.has(operation)) return;
      const compiled = compileQuery(schema, cached.document, operation.name?.value, {
        // The registry's results already have the schema's types.
        disableLeafSerialization: true,
        disablingCapturingStackErrors: true,
      });
      if (isCompiledQuery(compiled)) cached.compiledOperations.set(operation, compiled);
    },

    /** Returns false if nothing was executed, in which case Apollo must handle the request. */
    tryExecute(
      cached: CachedDocument,
      params: GraphqlParams,
      request: PendingRequest,
      mapError: MapError = keepError,
    ): boolean {
      const { method, headers, context, respond } = request;
      const operation = getOperationAST(cached.document, params.operationName);
      const compiled = operation && cached.compiledOperations.get(operation);
      const contentType = contentTypes.get(headers.accept ?? "");
      if (!compiled || contentType === undefined) return false;
      if (method !== "POST" && operation.operation !== OperationTypeNode.QUERY) return false;
      if (params.variables && !areVariablesJitCompatible(operation, params.variables)) return false;

      const result = compiled.query(undefined, context, params.variables);
      if ("then" in result) {
        result.then(
          (settled) => respond(createResponse(settled, contentType, mapError)),
          (error: unknown) => respond(createInternalErrorResponse(error, reportError)),
        );
        return true;
      }
      // No data means invalid variables, which Apollo reports.
      if (result.data === undefined) return false;
      respond(createResponse(result, contentType, mapError));
      return true;
    },
  };
}
