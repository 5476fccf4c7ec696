import { createTaskQueue } from "../admission/taskQueue.ts";
import type { Dibs } from "../dibs.ts";
import { analyzeDocument } from "./documentLimits.ts";
import type { ReportError } from "./errorReporter.ts";
import { guardResolvers } from "./guardResolvers.ts";
import { createJitExecutor } from "./jitExecutor.ts";
import { type CachedDocument, createOperationCache } from "./operationCache.ts";
import { getQueryText, isCheapToRetain, parseRequest } from "./request.ts";
import type { ParsedRequest, PendingRequest } from "./request.ts";
import { createResolvers } from "./resolvers.ts";
import {
  createErrorResponse,
  createInternalErrorResponse,
  createOverloadResponse,
} from "./response.ts";
import { createTemplateExecutor } from "./templateExecutor.ts";

export type Api = Awaited<ReturnType<typeof startApi>>;

/** The request pipeline: parse, look up the operation cache, then execute compiled or in Apollo. */
export async function startApi(dibs: Dibs, apiKeyHint: string, reportError: ReportError) {
  // Not a static import: Apollo require()s lru-cache, which jest rejects until our import has run.
  const { createApolloExecutor } = await import("./apolloExecutor.ts");
  const resolvers = guardResolvers(createResolvers(dibs, apiKeyHint));
  const apollo = await createApolloExecutor(resolvers, reportError);
  const jit = createJitExecutor(apollo.schema, reportError);
  const templates = createTemplateExecutor(apollo.schema, jit);
  const cache = createOperationCache<CachedDocument>(128 * 1024);
  const requestCountByExecutor = { apollo: 0, compiled: 0 };
  // Separate queues, so that anonymous documents cannot displace authenticated ones.
  const enqueueAuthenticated = createTaskQueue();
  const enqueueAnonymous = createTaskQueue();

  function tryExecuteCompiled(request: PendingRequest, { params }: ParsedRequest): boolean {
    if (!params) return false;
    const cached = cache.get(params.query, request.context);
    const isExecuted =
      (cached && jit.tryExecute(cached, params, request)) || templates.tryExecute(params, request);
    if (isExecuted) requestCountByExecutor.compiled++;
    return isExecuted;
  }

  async function executeUncached(request: PendingRequest, parsed = parseRequest(request)!) {
    const query = getQueryText(request, parsed);
    const cached = cache.get(query, request.context);
    // Compiling at the first repetition keeps single-use documents cheap.
    const { params } = parsed;
    if (params && !templates.tryCompile(params, request.context) && cached) {
      jit.compile(cached, params);
    }
    if (tryExecuteCompiled(request, parsed)) return;

    requestCountByExecutor.apollo++;
    const analysis = cached ?? analyzeDocument(apollo.schema, query);
    if (analysis && "limitViolation" in analysis) {
      return request.respond(createErrorResponse(400, "BAD_USER_INPUT", analysis.limitViolation));
    }
    const { response, contentType } = await apollo.execute(request, parsed.body, {
      document: analysis?.document,
      isValidated: cached !== undefined,
    });
    if (analysis && contentType) {
      jit.cacheContentType(request, contentType);
      if (!cached) {
        cache.add(query, { ...analysis, compiledOperations: new Map() }, request.context);
        templates.addDocument(query, analysis, request.context);
      }
    }
    request.respond(response);
  }

  function enqueueRequest(request: PendingRequest, parsed: ParsedRequest | undefined): void {
    const enqueueTask = request.context.isAuthenticated ? enqueueAuthenticated : enqueueAnonymous;
    const reject = () => request.respond(createOverloadResponse());
    enqueueTask({
      reject,
      run() {
        if (!request.context.socket.writable) return reject();
        executeUncached(request, parsed).catch((error: unknown) =>
          request.respond(createInternalErrorResponse(error, reportError)),
        );
      },
    });
  }

  return {
    requestCountByExecutor,
    stop: apollo.stop,

    handleRequest(request: PendingRequest): void {
      const parsed = parseRequest(request);
      if (!parsed) {
        return request.respond(
          createErrorResponse(400, "BAD_REQUEST", "The body is not valid JSON."),
        );
      }
      try {
        if (tryExecuteCompiled(request, parsed)) return;
      } catch (error) {
        return request.respond(createInternalErrorResponse(error, reportError));
      }
      enqueueRequest(request, isCheapToRetain(request) ? parsed : undefined);
    },
  };
}
