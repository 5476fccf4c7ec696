import { once } from "node:events";
import { createServer } from "node:http";
import type { IncomingMessage, Server, ServerResponse } from "node:http";
import { isIPv6 } from "node:net";
import type { AddressInfo } from "node:net";
import { createPendingWriteLimit } from "../admission/pendingWriteLimit.ts";
import { createPipelineLimit } from "../admission/pipelineLimit.ts";
import { maxConnections, receiveTimeoutMs } from "../capacityLimits.ts";
import { createSingleFlight } from "../concurrency/singleFlight.ts";
import type { ParsedOptions, serverOptions } from "../config/options.ts";
import type { Dibs } from "../dibs.ts";
import { getErrorMessage, SetupError } from "../errors.ts";
import { startApi } from "../graphql/api.ts";
import { createAuditLog } from "../graphql/auditLog.ts";
import { createErrorReporter } from "../graphql/errorReporter.ts";
import type { Log } from "../log.ts";
import { parseApiHeaders } from "./apiHeaders.ts";
import { createForwardedClientFinder } from "./clientAddress.ts";
import { createConnectionTracker } from "./connections.ts";
import { createCors } from "./cors.ts";
import { createGraphqlHandler } from "./graphqlRoute.ts";
import { createAuthenticator, createCaller, createKeyIdentifier } from "./auth.ts";
import { createMetrics } from "./metrics.ts";
import { playgroundPath, serveFile } from "./staticFiles.ts";
import { sendText } from "./text.ts";

const closeTimeoutMs = 10_000;

type ServerOptions = ParsedOptions<typeof serverOptions> & { apiKeyHint: string; log: Log };

export interface RunningServer {
  /** The origin, with no trailing slash. */
  url: string;
  /** Stops listening and finishes the requests in flight. It leaves `dibs` open. */
  close: () => Promise<void>;
}

export async function startServer(dibs: Dibs, options: ServerOptions): Promise<RunningServer> {
  const reportError = createErrorReporter(options.log);
  const findForwardedClient = createForwardedClientFinder(options.trustProxy, options.log);
  const auditLog = createAuditLog(options.log);
  const authenticator = createAuthenticator(options);
  const identifyMetricsKey = createKeyIdentifier({ metricsKey: options.metricsKey });
  const api = await startApi(dibs, options.apiKeyHint, reportError);
  // Pollers must not occupy the database connections that checks need.
  const isReady = createSingleFlight(() => dibs.isReady());
  const metrics = createMetrics(dibs, api, isReady);

  const server = createServer({
    headersTimeout: receiveTimeoutMs,
    requestTimeout: receiveTimeoutMs,
    connectionsCheckingInterval: 1000,
    // createConnectionTracker closes the idle ones.
    keepAliveTimeout: 0,
    // Node's own error responses, to this and to an Expect header, would queue past the pipeline limit.
    requireHostHeader: false,
  });
  server.maxConnections = maxConnections;
  const pendingWrites = createPendingWriteLimit();
  const connections = createConnectionTracker(server, pendingWrites, options.keepAliveSeconds);
  const admitRequest = createPipelineLimit(pendingWrites.dropConnection);
  const handleGraphql = createGraphqlHandler({
    server,
    api,
    metrics,
    connections,
    pendingWrites,
    rateLimit: options.rateLimit,
    authenticator,
    auditLog,
    cors: createCors(options.corsOrigins),
    findForwardedClient,
  });

  async function routeRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { url = "", method, headers } = request;
    const [path = ""] = url.split("?", 1);
    const sendNotFound = () => sendText(response, 404, "Not found. The API is at /graphql.");

    if (path === "/graphql" || path === "/graphql/") {
      if (method !== "GET" || !headers.accept?.includes("text/html")) {
        return handleGraphql(request, response, url.slice(path.length));
      }
      if (path === "/graphql/") {
        // The playground's asset URLs are relative.
        response.setHeader("location", `../graphql${url.slice(path.length)}`);
        return sendText(response, 307, "The playground is at /graphql.");
      }
      return serveFile(request, response, playgroundPath, sendNotFound);
    }
    const isPage = path === "/" || path.startsWith("/assets/");
    if (!isPage && !["/healthz", "/readyz", "/metrics"].includes(path)) return sendNotFound();
    if (method !== "GET" && method !== "HEAD") {
      response.setHeader("allow", "GET, HEAD");
      return sendText(response, 405, "This path accepts only GET. The API is at /graphql.");
    }
    if (isPage) return serveFile(request, response, path, sendNotFound);
    if (path === "/healthz") return sendText(response, 200, "ok");
    if (path === "/readyz") {
      const ready = (await isReady()) && server.listening;
      return ready ? sendText(response, 200, "ready") : sendText(response, 503, "not ready");
    }
    const { authorization } = headers;
    if (!authenticator.identifyKey(authorization) && !identifyMetricsKey(authorization)) {
      const client =
        findForwardedClient(request) ?? connections.getConnection(request.socket).rateLimitKey;
      const reason = authorization === undefined ? "missingKey" : "invalidKey";
      auditLog.logAuthenticationFailure(createCaller(headers, undefined, client), reason, path);
      response.setHeader("www-authenticate", "Bearer");
      return sendText(response, 401, 'Send the API key or the metrics key as "Bearer KEY".');
    }
    const { contentType, text } = await metrics.scrapeMetrics();
    response.writeHead(200, { "content-type": contentType }).end(text);
  }

  server.on("checkExpectation", (request, response) => {
    if (admitRequest(request, response))
      sendText(response, 417, "Only Expect: 100-continue is supported.");
  });
  server.on("request", (request, response) => {
    if (!admitRequest(request, response)) return;
    const isApiPost = request.method === "POST" && request.url === "/graphql";
    if (isApiPost) request.headers = parseApiHeaders(request);
    if (request.headers.host === undefined && request.httpVersion === "1.1") {
      return sendText(response, 400, "HTTP/1.1 needs a Host header.");
    }
    if (isApiPost) return handleGraphql(request, response, "");
    routeRequest(request, response).catch((error: unknown) => {
      const { message } = reportError(error);
      if (response.headersSent) response.destroy();
      else sendText(response, 500, message);
    });
  });

  const url = await listen(server, options);
  // Such as running out of file descriptors for new connections.
  server.on("error", reportError);

  async function close(): Promise<void> {
    const closed = once(server.close(), "close");
    connections.closeUnusedConnections();
    const idleTimer = setInterval(() => server.closeIdleConnections(), 50);
    const deadline = setTimeout(() => server.closeAllConnections(), closeTimeoutMs);
    await closed;
    clearInterval(idleTimer);
    clearTimeout(deadline);
    await api.stop();
  }
  let closePromise: Promise<void> | undefined;
  return { url, close: () => (closePromise ??= close()) };
}

async function listen(server: Server, { host, port }: ServerOptions): Promise<string> {
  try {
    await once(server.listen({ host, port, backlog: 4096 }), "listening");
  } catch (error) {
    throw new SetupError(
      (error as NodeJS.ErrnoException).code === "EADDRINUSE"
        ? `Port ${port} on ${host} is already in use. Stop what is using it, or set DIBS_PORT.`
        : `Cannot listen on ${host}, port ${port}: ${getErrorMessage(error)}`,
      { cause: error },
    );
  }
  return `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
}
