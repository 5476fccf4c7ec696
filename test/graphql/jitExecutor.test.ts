import { expect, jest, test } from "@jest/globals";
import { buildSchema } from "graphql";
import { analyzeDocument } from "../../src/graphql/documentLimits.ts";
import { createJitExecutor } from "../../src/graphql/jitExecutor.ts";

function executeCompiled(variables) {
  const schema = buildSchema("input Range { min: Int! } type Query { min(range: Range!): Int }");
  schema.getQueryType().getFields().min.resolve = (_, { range }) => range.min;
  const params = { query: "query($range: Range!) { min(range: $range) }", variables };
  const cached = { ...analyzeDocument(schema, params.query), compiledOperations: new Map() };
  const request = { method: "POST", headers: {}, respond: jest.fn() };
  const jit = createJitExecutor(schema, jest.fn());
  jit.cacheContentType(request, "application/json");
  jit.compile(cached, params);
  return { isExecuted: jit.tryExecute(cached, params, request), respond: request.respond };
}

test("a valid input object is executed by the compiled operation", () => {
  const { respond } = executeCompiled({ range: { min: 3 } });
  expect(respond).toHaveBeenCalledWith(expect.objectContaining({ body: '{"data":{"min":3}}' }));
});

test("an invalid input object is left to Apollo", () => {
  expect(executeCompiled({ range: { min: "x" } }).isExecuted).toBe(false);
});
