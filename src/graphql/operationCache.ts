import type { OperationDefinitionNode } from "graphql";
import type { CompiledQuery } from "graphql-jit";
import { LRUCache } from "lru-cache";
import type { DocumentAnalysis } from "./documentLimits.ts";
import type { ParameterizedDocument } from "./documentTemplate.ts";
import type { Context } from "./guard.ts";

export interface CompiledOperation {
  execute: CompiledQuery["query"];
  /** The variables that the document uses where null is an error. */
  nonNullVariables: Set<string>;
}

/** A validated document, with those of its operations that have been compiled. */
export interface CachedDocument extends DocumentAnalysis {
  compiledOperations: Map<OperationDefinitionNode, CompiledOperation>;
}

/** The template of a validated document. */
export interface CachedTemplate extends Omit<DocumentAnalysis, "document"> {
  /** Undefined until the template repeats, and null if it cannot be parameterized. */
  parameterized?: (CachedDocument & ParameterizedDocument) | null;
}

/**
 * Every client reads both partitions, but anonymous entries evict only anonymous ones. An AST with
 * its compiled code takes up to a few hundred bytes for each of a partition's `maxCharacters`.
 */
export function createOperationCache<Entry extends object>(maxCharacters: number) {
  const createPartition = () =>
    new LRUCache<string, Entry>({
      max: 256,
      maxSize: maxCharacters,
      maxEntrySize: maxCharacters / 8,
      sizeCalculation: (_, text) => text.length,
    });
  const authenticated = createPartition();
  const anonymous = createPartition();

  return {
    get(text: string, { isAuthenticated }: Context): Entry | undefined {
      const cached = authenticated.get(text);
      if (cached) return cached;
      const anonymousEntry = anonymous.get(text);
      if (anonymousEntry && isAuthenticated) authenticated.set(text, anonymousEntry);
      return anonymousEntry;
    },
    add(text: string, entry: Entry, { isAuthenticated }: Context): void {
      (isAuthenticated ? authenticated : anonymous).set(text, entry);
    },
  };
}
