import type { IncomingMessage, Server, ServerResponse } from "node:http";
import { LoadShedder } from "../admission/loadShedder.ts";
import type { PendingWriteLimit } from "../admission/pendingWriteLimit.ts";
import { createRateLimiter } from "../admission/rateLimiter.ts";
import type { Api } from "../graphql/api.ts";
import type { AuditLog, KeyName } from "../graphql/auditLog.ts";
import { createOverloadResponse, createRateLimitResponse } from "../graphql/response.ts";
import type { HttpResponse } from "../graphql/response.ts";
import { type Authenticator, createCaller } from "./auth.ts";
import { readBody } from "./body.ts";
import type { ConnectionTracker } from "./connections.ts";
import type { Cors } from "./cors.ts";
import type { Metrics } from "./metrics.ts";

const jsonContentTypePattern = /^application\/json\s*(;|$)/i;

interface GraphqlHandlerDependencies {
  server: Server;
  api: Api;
  connections: ConnectionTracker;
  pendingWrites: PendingWriteLimit;
  cors: Cors;
  metrics: Metrics;
  rateLimit: number;
  authenticator: Authenticator;
  auditLog: AuditLog;
  findForwardedClient: (request: IncomingMessage) => string | undefined;
}

/** The hot path: callbacks rather than promises, and no optional response header. */
export function createGraphqlHandler(dependencies: GraphqlHandlerDependencies) {
  const { server, api, connections, pendingWrites, cors, metrics } = dependencies;
  const { rateLimit, authenticator, auditLog, findForwardedClient } = dependencies;
  const getRateLimitWindow = createRateLimiter(rateLimit);
  const authenticatedShedder = new LoadShedder();
  const anonymousShedder = new LoadShedder();

  function sendResponse(response: ServerResponse, { status, headers, body }: HttpResponse): void {
    const { origin } = response.req.headers;
    if (origin !== undefined) headers.push(...cors.getResponseHeaders(origin));
    if (response.req.method === "GET") headers.push("cache-control", "no-store");
    if (!server.listening) headers.push("connection", "close");
    if (status !== 204) headers.push("content-length", String(Buffer.byteLength(body)));
    response.writeHead(status, headers).end(body);
    pendingWrites.trackPendingWrite(response);
    metrics.countResponse(status);
  }

  function admitAndExecute(
    response: ServerResponse,
    shedder: LoadShedder,
    keyName: KeyName | undefined,
    search: string,
    json?: string,
  ): void {
    const { method = "", headers, socket } = response.req;
    const bodyBytes = (json?.length ?? 0) + search.length;
    const arrivedAtMs = performance.now();
    const connection = connections.getConnection(socket);
    const client = findForwardedClient(response.req) ?? connection.rateLimitKey;
    const isAuthenticated = keyName !== undefined;
    const isAdmin = authenticator.isAdminKey(keyName);
    const caller = createCaller(headers, keyName, client);
    if (!isAuthenticated && caller.hasAuthorizationHeader) {
      auditLog.logAuthenticationFailure(caller, "invalidKey", "/graphql");
    }

    const window = isAuthenticated ? undefined : getRateLimitWindow(client, arrivedAtMs);
    const rateLimitError = window?.tryConsumeRequest(bodyBytes);
    if (rateLimitError) return sendResponse(response, createRateLimitResponse(rateLimitError));
    const permit =
      pendingWrites.hasCapacity(socket, bodyBytes) && shedder.tryAcquirePermit(bodyBytes, window);
    if (!permit) return sendResponse(response, createOverloadResponse());

    const usage = {
      nameCharacterCount: 0,
      readCharacterCount: 0,
      updatedCharacterCount: 0,
      hasMutation: false,
    };
    connection.inFlightRequestCount++;
    api.handleRequest({
      method,
      headers,
      search,
      json,
      context: { isAuthenticated, isAdmin, caller, auditLog, permit, socket, usage },
      respond(result) {
        permit[Symbol.dispose]();
        connection.inFlightRequestCount--;
        const canSend = usage.hasMutation || pendingWrites.hasCapacity(socket, result.body.length);
        sendResponse(response, canSend ? result : createOverloadResponse());
        metrics.requestDuration.observe((performance.now() - arrivedAtMs) / 1000);
      },
    });
  }

  return (request: IncomingMessage, response: ServerResponse, search: string): void => {
    const { method, headers } = request;
    const keyName = authenticator.identifyKey(headers.authorization);
    const shedder = keyName ? authenticatedShedder : anonymousShedder;
    if (method === "POST" && jsonContentTypePattern.test(headers["content-type"] ?? "")) {
      return readBody(request, shedder, (body) =>
        typeof body === "string"
          ? admitAndExecute(response, shedder, keyName, search, body)
          : sendResponse(response, body),
      );
    }
    if (method === "OPTIONS") {
      const preflightHeaders = cors.getPreflightHeaders(headers);
      return sendResponse(response, { status: 204, headers: preflightHeaders, body: "" });
    }
    if (method === "GET" && cors.isCsrfSafeGet(headers)) {
      headers["apollo-require-preflight"] = "true";
    }
    admitAndExecute(response, shedder, keyName, search);
  };
}
