import { getNamedType, GraphQLID, GraphQLString, Kind, parse, parseType } from "graphql";
import { OverlappingFieldsCanBeMergedRule, parseValue, TypeInfo, validate } from "graphql";
import { visit, visitWithTypeInfo } from "graphql";
import type { DocumentNode, GraphQLFormattedError, GraphQLSchema, Token } from "graphql";
import type { StringValueNode, VariableDefinitionNode } from "graphql";

/** Bounds the cost of `extractTemplate`, which runs before a request is queued. */
const maxQueryLength = 16 * 1024;
/** Each literal adds a variable to the compiled code. */
const maxLiteralCount = 100;
const variablePrefix = "__literal";
const variableNames = Array.from({ length: maxLiteralCount }, (_, index) => variablePrefix + index);

/** A comment, the start of a block string, a string, or the start of an unterminated string. */
const lexemePattern = /#[^\n\r]*|"""|"(?:[^"\\\n\r]|\\.)*"|"/g;

/** Documents that differ only in string literals have the same `text`. */
export interface DocumentTemplate {
  /** The document, with the content of each string literal replaced by a variable's name. */
  text: string;
  /** The value of each literal, by that name. */
  variables: Record<string, string>;
  /** The length of each literal in the original document, in source order. */
  literalLengths: number[];
}

export interface ParameterizedDocument {
  /** Has a variable instead of each string literal. Its locations refer to the template's text. */
  document: DocumentNode;
  /** In source order. */
  literalTokens: Token[];
}

/** Returns undefined for an invalid literal. */
function decodeLiteral(literal: string): string | undefined {
  if (!literal.includes("\\") && literal.isWellFormed()) return literal.slice(1, -1);
  try {
    return (parseValue(literal) as StringValueNode).value;
  } catch {
    return undefined;
  }
}

/** Returns undefined if `query` has no string literal, too many, an invalid one or a block string. */
export function extractTemplate(query: string): DocumentTemplate | undefined {
  if (query.length > maxQueryLength) return undefined;
  const template: DocumentTemplate = { text: "", variables: {}, literalLengths: [] };
  let copiedLength = 0;
  lexemePattern.lastIndex = 0;
  for (let match; (match = lexemePattern.exec(query));) {
    const [lexeme] = match;
    if (lexeme.startsWith("#")) continue;
    const name = variableNames[template.literalLengths.length];
    const value = lexeme === '"' || lexeme === '"""' ? undefined : decodeLiteral(lexeme);
    if (name === undefined || value === undefined) return undefined;
    template.text += `${query.slice(copiedLength, match.index)}"${name}"`;
    template.variables[name] = value;
    template.literalLengths.push(lexeme.length);
    copiedLength = match.index + lexeme.length;
  }
  if (copiedLength === 0) return undefined;
  template.text += query.slice(copiedLength);
  return template;
}

/**
 * `text` must be the template of a valid document. Returns undefined unless every document with
 * that template is valid, and is equivalent to the result with the template's `variables`.
 */
export function parameterizeTemplate(
  schema: GraphQLSchema,
  text: string,
): ParameterizedDocument | undefined {
  if (text.split(variablePrefix).length - 1 !== extractTemplate(text)?.literalLengths.length) {
    // The document has the prefix outside its literals, so a variable's name could collide.
    return undefined;
  }
  const parsed = parse(text);
  // The template's literals are all distinct, so fields that merge here merge for any values.
  const conflicts = validate(schema, parsed, [OverlappingFieldsCanBeMergedRule], { maxErrors: 1 });
  if (conflicts.length > 0) return undefined;

  const typeInfo = new TypeInfo(schema);
  const definitions: VariableDefinitionNode[] = [];
  const literalTokens: Token[] = [];
  let isParameterizable = true;
  const visitor = visitWithTypeInfo(typeInfo, {
    [Kind.STRING]({ value, loc }) {
      const type = typeInfo.getInputType();
      const namedType = getNamedType(type);
      // A custom scalar validates its literal, and only a field's argument is sure to accept a variable.
      isParameterizable &&=
        (namedType === GraphQLString || namedType === GraphQLID) &&
        !!typeInfo.getArgument() &&
        !typeInfo.getDirective();
      if (!isParameterizable) return undefined;
      const variable = { kind: Kind.VARIABLE, name: { kind: Kind.NAME, value } } as const;
      definitions.push({ kind: Kind.VARIABLE_DEFINITION, variable, type: parseType(String(type)) });
      literalTokens.push(loc!.startToken);
      return variable;
    },
  });
  const withVariables = visit(parsed, visitor);
  if (!isParameterizable) return undefined;

  const document = visit(withVariables, {
    [Kind.OPERATION_DEFINITION]: {
      leave: (operation) => ({
        ...operation,
        variableDefinitions: [...(operation.variableDefinitions ?? []), ...definitions],
      }),
    },
  });
  return { document, literalTokens };
}

/** Converts locations in a template's text to the original document. No literal spans lines. */
export function relocateError(
  error: GraphQLFormattedError,
  { literalTokens }: ParameterizedDocument,
  { literalLengths }: DocumentTemplate,
): GraphQLFormattedError {
  if (!error.locations) return error;
  const locations = error.locations.map(({ line, column }) => {
    let columnOffset = 0;
    for (const [index, token] of literalTokens.entries()) {
      if (token.line !== line || token.column >= column) continue;
      columnOffset += literalLengths[index]! - (token.end - token.start);
    }
    return { line, column: column + columnOffset };
  });
  return { ...error, locations };
}
