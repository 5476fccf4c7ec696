import { getNamedType, getNullableType, GraphQLError, isCompositeType, isListType } from "graphql";
import { Kind, Lexer, parse, Source, TokenKind } from "graphql";
import type { DocumentNode, FieldNode, FragmentDefinitionNode, GraphQLNamedType } from "graphql";
import type { GraphQLSchema, InlineFragmentNode, SelectionSetNode } from "graphql";
import { limits } from "./limits.ts";

const openingTokens = new Set<string>([TokenKind.BRACE_L, TokenKind.BRACKET_L]);
const closingTokens = new Set<string>([TokenKind.BRACE_R, TokenKind.BRACKET_R]);
const introspectionFields = new Set(["__schema", "__type", "_service"]);
/** Each of these scans every stored name. */
const rebuildFields = new Set(["reconcile", "reconfigureFilter"]);
const depthRule = `A document may nest at most ${limits.depth} levels deep.`;

export interface DocumentAnalysis {
  document: DocumentNode;
  hasIntrospection: boolean;
  hasDirectives: boolean;
  /** Whether two selections share a response path. */
  hasMergedFields: boolean;
}

/** One response path, with the number of selections that merge into it. */
interface ResponsePathNode {
  depth: number;
  isInsideList: boolean;
  fieldName: string;
  selectionCount: number;
  children: Map<string, ResponsePathNode>;
}

type ParentType = GraphQLNamedType | null | undefined;

class LimitViolation extends Error {}

function enforceLimit(isWithinLimit: boolean, rule: string): void {
  if (!isWithinLimit) throw new LimitViolation(rule);
}

/**
 * Parses `query` and enforces the limits in linear time. Returns undefined for a syntax error. This
 * is not a validation rule because rules run in parallel, and some standard ones are quadratic.
 */
export function analyzeDocument(
  schema: GraphQLSchema,
  query: string,
): DocumentAnalysis | { limitViolation: string } | undefined {
  try {
    checkTokenLimits(query);
    return checkSelectionLimits(schema, parse(query));
  } catch (error) {
    if (error instanceof LimitViolation) return { limitViolation: error.message };
    if (error instanceof GraphQLError) return undefined;
    throw error;
  }
}

/** Runs before the parser, whose recursion would overflow the stack. */
function checkTokenLimits(query: string): void {
  const lexer = new Lexer(new Source(query));
  const tokenRule = `A document may have at most ${limits.tokens} tokens.`;
  let depth = 0;
  for (let tokenCount = 1; lexer.advance().kind !== TokenKind.EOF; tokenCount++) {
    enforceLimit(tokenCount <= limits.tokens, tokenRule);
    if (openingTokens.has(lexer.token.kind)) enforceLimit(++depth <= limits.depth, depthRule);
    if (closingTokens.has(lexer.token.kind)) depth--;
  }
}

function createPathNode(depth = 0, isInsideList = false, fieldName = ""): ResponsePathNode {
  return { depth, isInsideList, fieldName, selectionCount: 0, children: new Map() };
}

function checkSelectionLimits(schema: GraphQLSchema, document: DocumentNode): DocumentAnalysis {
  const fragmentDefinitions = document.definitions.filter(
    (node) => node.kind === Kind.FRAGMENT_DEFINITION,
  );
  const fragments = new Map(fragmentDefinitions.map((node) => [node.name.value, node]));
  enforceLimit(
    fragments.size <= limits.fragments,
    `A document may have at most ${limits.fragments} fragments.`,
  );

  const analysis = {
    document,
    hasIntrospection: false,
    hasDirectives: false,
    hasMergedFields: false,
  };
  const visited = new Set<SelectionSetNode>();
  const ancestors = new Set<SelectionSetNode>();
  const counts = { selections: 0, aliases: 0, listAliases: 0 };

  function visitSelectionSet(
    set: SelectionSetNode,
    type: ParentType,
    path: ResponsePathNode,
  ): void {
    // Standard validation detects this too, but can overflow the stack first.
    enforceLimit(
      !ancestors.has(set),
      "A fragment may not spread itself, directly or through others.",
    );
    visited.add(set);
    ancestors.add(set);
    for (const selection of set.selections) {
      enforceLimit(
        ++counts.selections <= limits.selections,
        `A document may have at most ${limits.selections} selections, with its fragments expanded.`,
      );
      if (selection.directives?.length) analysis.hasDirectives = true;
      if (selection.kind === Kind.FIELD) visitField(selection, type, path);
      else if (selection.kind === Kind.INLINE_FRAGMENT) visitFragment(selection, type, path);
      else visitFragment(fragments.get(selection.name.value), type, path);
    }
    ancestors.delete(set);
  }

  function visitFragment(
    fragment: InlineFragmentNode | FragmentDefinitionNode | undefined,
    parentType: ParentType,
    path: ResponsePathNode,
  ): void {
    if (!fragment) return;
    const { typeCondition, selectionSet } = fragment;
    const type = typeCondition ? schema.getType(typeCondition.name.value) : parentType;
    visitSelectionSet(selectionSet, type, path);
  }

  function visitField(field: FieldNode, parentType: ParentType, parent: ResponsePathNode): void {
    const { alias, name, selectionSet } = field;
    const fields =
      isCompositeType(parentType) && "getFields" in parentType ? parentType.getFields() : undefined;
    const type = fields?.[name.value]?.type;
    const isIntrospection = introspectionFields.has(name.value);
    const isInsideList = parent.isInsideList || isIntrospection;
    const path = parent.children.getOrInsert(
      (alias ?? name).value,
      createPathNode(
        parent.depth + 1,
        isInsideList || isListType(getNullableType(type)),
        name.value,
      ),
    );
    analysis.hasIntrospection ||= isIntrospection;
    analysis.hasMergedFields ||= path.selectionCount > 0;
    enforceLimit(path.depth <= limits.depth, depthRule);
    enforceLimit(
      ++path.selectionCount <= limits.selectionsPerPath,
      `A field may be selected at most ${limits.selectionsPerPath} times at one response path.`,
    );
    enforceLimit(
      parent.depth === 0 || parent.children.size <= limits.fieldsPerObject,
      `An object may have at most ${limits.fieldsPerObject} fields selected.`,
    );
    if (rebuildFields.has(name.value)) {
      enforceLimit(
        parent.children.values().every((other) => other === path || other.fieldName !== name.value),
        `An operation may execute ${name.value} only once.`,
      );
    }
    const namedType = getNamedType(type);
    // By the Relay convention, a type whose name ends in Connection is a page of rows.
    if (alias) visitAlias(alias.value, isInsideList || !!namedType?.name.endsWith("Connection"));
    if (selectionSet) visitSelectionSet(selectionSet, namedType, path);
  }

  function visitAlias(alias: string, isListAlias: boolean): void {
    enforceLimit(
      alias.length <= limits.aliasLength && !alias.startsWith("__"),
      `An alias may have at most ${limits.aliasLength} characters, and may not start with "__".`,
    );
    enforceLimit(
      ++counts.aliases <= limits.aliases,
      `A document may have at most ${limits.aliases} aliases.`,
    );
    enforceLimit(
      !isListAlias || ++counts.listAliases <= limits.listAliases,
      `A document may have at most ${limits.listAliases} aliases inside lists and introspection, or of paginated fields.`,
    );
  }

  for (const node of document.definitions) {
    if (node.kind !== Kind.OPERATION_DEFINITION) continue;
    visitSelectionSet(node.selectionSet, schema.getRootType(node.operation), createPathNode());
  }
  // Unused fragments are validated too.
  for (const node of fragmentDefinitions) {
    if (!visited.has(node.selectionSet)) visitFragment(node, undefined, createPathNode());
  }
  return analysis;
}
