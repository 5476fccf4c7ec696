import { getOperationAST, getVariableValues, isNonNullType, OperationTypeNode } from "graphql";
import { TypeInfo, visit, visitWithTypeInfo } from "graphql";
import type { ExecutionResult, GraphQLFormattedError, GraphQLSchema } from "graphql";
import type { DocumentNode, OperationDefinitionNode } from "graphql";
import { compileQuery, isCompiledQuery } from "graphql-jit";
import { LRUCache } from "lru-cache";
import type { ReportError } from "./errorReporter.ts";
import type { CachedDocument, CompiledOperation } from "./operationCache.ts";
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

function findNonNullVariables(schema: GraphQLSchema, document: DocumentNode): Set<string> {
  const names = new Set<string>();
  const typeInfo = new TypeInfo(schema);
  const visitor = visitWithTypeInfo(typeInfo, {
    Variable({ name }) {
      if (isNonNullType(typeInfo.getInputType())) names.add(name.value);
    },
  });
  visit(document, visitor);
  return names;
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
    { nonNullVariables }: CompiledOperation,
    variables: Record<string, unknown>,
  ): boolean {
    let hasNestedValue = false;
    for (const { variable } of variableDefinitions) {
      const value = variables[variable.name.value];
      // Apollo reports this error. In @skip or @include, graphql-jit would treat the null as false.
      if (value === null && nonNullVariables.has(variable.name.value)) return false;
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
      if (!isCompiledQuery(compiled)) return;
      const nonNullVariables = findNonNullVariables(schema, cached.document);
      cached.compiledOperations.set(operation, { execute: compiled.query, nonNullVariables });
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
      const { variables } = params;
      if (variables && !areVariablesJitCompatible(operation, compiled, variables)) return false;

      const result = compiled.execute(undefined, context, variables);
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
