import { maxBodyBytes } from "../capacityLimits.ts";
import { maxNamesPerCall, maxSuggestions } from "../registry/availabilityService.ts";

/** Per-request limits. docs/api.md lists each of them. */
export const limits = {
  tokens: 5000,
  depth: 20,
  fragments: 50,
  /** This and the next three are counted with fragments expanded. */
  selections: 1000,
  aliases: 100,
  /** An alias of a paginated field, or inside a list or introspection, multiplies the response size. */
  listAliases: 10,
  /** Validation compares every pair of selections that share a response path. */
  selectionsPerPath: 16,
  aliasLength: 64,
  /** Below the root. More than any type has, so it only stops aliases that repeat a long name. */
  fieldsPerObject: 16,
  names: maxNamesPerCall,
  /** A variable can be used many times, and the response echoes each name. */
  nameCharacters: maxBodyBytes,
  /** Applies separately to the reserved entries that a request reads and to those that it updates. */
  reservedCharacters: 2 * 1024 * 1024,
  suggestionsPerName: maxSuggestions,
  suggestions: 3000,
} as const;
