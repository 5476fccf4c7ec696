import type { GraphQLSchema } from "graphql";
import type { DocumentAnalysis } from "./documentLimits.ts";
import { extractTemplate, parameterizeTemplate, relocateError } from "./documentTemplate.ts";
import type { Context } from "./guard.ts";
import type { JitExecutor } from "./jitExecutor.ts";
import { type CachedTemplate, createOperationCache } from "./operationCache.ts";
import type { GraphqlParams, PendingRequest } from "./request.ts";

/** Shares one compiled operation among documents that differ only in string literals. */
export function createTemplateExecutor(schema: GraphQLSchema, jit: JitExecutor) {
  const cache = createOperationCache<CachedTemplate>(32 * 1024);

  return {
    /** `query` must be valid. */
    addDocument(query: string, analysis: DocumentAnalysis, context: Context): void {
      const template = extractTemplate(query);
      if (!template || cache.get(template.text, context)) return;
      const { document: _, ...properties } = analysis;
      cache.add(template.text, properties, context);
    },

    /** Returns false unless the document has a cached template that can be parameterized. */
    tryCompile(params: GraphqlParams, context: Context): boolean {
      const template = extractTemplate(params.query);
      const cached = template && cache.get(template.text, context);
      if (!cached) return false;
      if (cached.parameterized === undefined) {
        const result = parameterizeTemplate(schema, template.text);
        cached.parameterized = result
          ? { ...cached, ...result, compiledOperations: new Map() }
          : null;
      }
      if (cached.parameterized) jit.compile(cached.parameterized, params);
      return cached.parameterized !== null;
    },

    /** Returns false if nothing was executed. */
    tryExecute({ query, operationName, variables }: GraphqlParams, request: PendingRequest) {
      const template = extractTemplate(query);
      const parameterized = template && cache.get(template.text, request.context)?.parameterized;
      if (!parameterized) return false;
      const params = {
        query,
        operationName: operationName ?? null,
        variables: variables ? { ...variables, ...template.variables } : template.variables,
      };
      return jit.tryExecute(parameterized, params, request, (error) =>
        relocateError(error, parameterized, template),
      );
    },
  };
}
