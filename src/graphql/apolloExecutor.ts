import { ApolloServer, HeaderMap } from "@apollo/server";
import type { ApolloServerPlugin } from "@apollo/server";
import {
  ApolloServerPluginCacheControlDisabled,
  ApolloServerPluginInlineTraceDisabled,
  ApolloServerPluginLandingPageDisabled,
  ApolloServerPluginSchemaReportingDisabled,
  ApolloServerPluginUsageReportingDisabled,
} from "@apollo/server/plugin/disabled";
import { GraphQLError, specifiedRules, validate } from "graphql";
import type { DocumentNode, FormattedExecutionResult, GraphQLFormattedError } from "graphql";
import type { GraphQLSchema } from "graphql";
import type { Resolvers } from "../generated/resolvers.ts";
import type { ReportError } from "./errorReporter.ts";
import type { Context } from "./guard.ts";
import { parseSearch, type PendingRequest } from "./request.ts";
import { createExecutionErrorResponse, formatFieldError } from "./response.ts";
import type { HttpResponse } from "./response.ts";
import { sdl } from "../generated/sdl.ts";

const maxErrors = 10;
const maxMessageLength = 600;

interface Execution {
  /** Undefined after a syntax error, which Apollo reports. */
  document: DocumentNode | undefined;
  isValidated: boolean;
  /** Set by the plugin if the operation was executed. */
  result?: FormattedExecutionResult;
}

type ApolloContext = Context & { execution: Execution };

/** Request errors quote the request, which can be long. */
function truncateMessage(error: GraphQLFormattedError): GraphQLFormattedError {
  return { ...error, message: error.message.slice(0, maxMessageLength) };
}

/** Supplies the parsed document. Apollo then neither parses nor validates, so this validates. */
const parsedDocumentPlugin: ApolloServerPlugin<ApolloContext> = {
  requestDidStart: async ({ contextValue: { execution } }) => ({
    async didResolveSource(requestContext) {
      Object.assign(requestContext, { document: execution.document });
    },
    async responseForOperation({ schema, document }) {
      if (execution.isValidated) return null;
      const errors = validate(schema, document, specifiedRules, { maxErrors }).map((error) =>
        truncateMessage({ ...error.toJSON(), extensions: { code: "GRAPHQL_VALIDATION_FAILED" } }),
      );
      if (errors.length === 0) return null;
      const http = { status: 400, headers: new HeaderMap() };
      return { http, body: { kind: "single", singleResult: { errors } } };
    },
    async willSendResponse({ response: { body } }) {
      if (body.kind !== "single" || body.singleResult.data === undefined) return;
      execution.result = body.singleResult;
    },
  }),
};

/** Executes every request that has no compiled operation, and reports malformed ones. */
export async function createApolloExecutor(resolvers: Resolvers, reportError: ReportError) {
  function formatError(formatted: GraphQLFormattedError, error: unknown): GraphQLFormattedError {
    if (!(error instanceof GraphQLError)) {
      const { message, code } = reportError(error);
      return { message, extensions: { code } };
    }
    const isRequestError = !error.path && formatted.extensions?.code !== "INTERNAL_SERVER_ERROR";
    return isRequestError ? truncateMessage(formatted) : formatFieldError(error, reportError);
  }

  const executableSchema = Promise.withResolvers<GraphQLSchema>();
  const apollo = new ApolloServer<ApolloContext>({
    typeDefs: sdl,
    resolvers,
    formatError,
    introspection: true,
    includeStacktraceInErrorResponses: false,
    csrfPrevention: true,
    persistedQueries: false,
    stopOnTerminationSignals: false,
    documentStore: null,
    executionOptions: { maxCoercionErrors: maxErrors },
    stringifyResult: (result) => JSON.stringify(result),
    logger: { debug() {}, info() {}, warn: reportError, error: reportError },
    plugins: [
      { serverWillStart: async ({ schema }) => executableSchema.resolve(schema) },
      parsedDocumentPlugin,
      ApolloServerPluginCacheControlDisabled(),
      ApolloServerPluginInlineTraceDisabled(),
      ApolloServerPluginLandingPageDisabled(),
      ApolloServerPluginSchemaReportingDisabled(),
      ApolloServerPluginUsageReportingDisabled(),
    ],
  });
  await apollo.start();

  /** Returns the negotiated `contentType` only if the document was valid and executed. */
  async function execute(
    { method, headers, search, context }: PendingRequest,
    body: unknown,
    execution: Execution,
  ): Promise<{ response: HttpResponse; contentType?: string }> {
    const headerMap = new HeaderMap();
    for (const [name, value] of Object.entries(headers)) headerMap.set(name, String(value));
    const output = await apollo.executeHTTPGraphQLRequest({
      httpGraphQLRequest: { method, search: String(parseSearch(search)), body, headers: headerMap },
      context: async () => ({ ...context, execution }),
    });
    if (output.body.kind !== "complete")
      throw new Error("Unexpected chunked response from Apollo.");

    const { status = 200 } = output;
    const response = { status, headers: [...output.headers].flat(), body: output.body.string };
    if (status !== 200) return { response };
    // Apollo rejects a persisted query with 200, but a response without `data` needs an error status.
    if (!execution.result) return { response: { ...response, status: 400 } };
    const contentType = output.headers.get("content-type")!;
    if (!execution.result.errors) return { response, contentType };
    return { response: createExecutionErrorResponse(execution.result, contentType), contentType };
  }

  return { schema: await executableSchema.promise, execute, stop: () => apollo.stop() };
}
