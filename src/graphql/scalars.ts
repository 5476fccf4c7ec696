import { GraphQLError, GraphQLScalarType, Kind } from "graphql";

function toCount(value: unknown): number {
  if (typeof value === "number" && Number.isSafeInteger(value) && value >= 0) return value;
  throw new GraphQLError("A Count is an integer from 0 to 2^53 - 1.");
}

/** GraphiQL's Query Builder writes every custom scalar as a string. */
function parseCount(value: unknown): number {
  return toCount(typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value);
}

export const Count = new GraphQLScalarType({
  name: "Count",
  serialize: toCount,
  parseValue: parseCount,
  parseLiteral: (node) =>
    parseCount(node.kind === Kind.INT || node.kind === Kind.STRING ? node.value : undefined),
});

/** No argument takes one. */
export const DateTime = new GraphQLScalarType({
  name: "DateTime",
  serialize: (value) => (value as Date).toISOString(),
});
