import http from "node:http";
import https from "node:https";
import { urlToHttpOptions } from "node:url";

export interface HttpResult {
  status: number;
  body: string;
}

export type HttpClient = ReturnType<typeof createHttpClient>;

const maxSockets = 64;
/** Below the idle timeout of common proxies, so that a request rarely meets a closing socket. */
const idleTimeoutMs = 30_000;

/** Keep-alive requests to the origin of `url`. `node:http` costs less per request than `fetch`. */
export function createHttpClient(url: URL, apiKey: string) {
  const { Agent, request } = url.protocol === "https:" ? https : http;
  const agent = new Agent({ keepAlive: true, maxSockets, timeout: idleTimeoutMs });
  const { hostname, port } = urlToHttpOptions(url);
  const headers = { authorization: `Bearer ${apiKey}`, "content-type": "application/json" };

  return {
    /** Sends a POST if there is a `body`, else a GET. `timeoutMs` includes waiting for a socket. */
    sendRequest(path: string, body: string | undefined, timeoutMs: number): Promise<HttpResult> {
      return new Promise((resolve, reject) => {
        const method = body === undefined ? "GET" : "POST";
        const outgoing = request({ agent, hostname, port, path, method, headers }, (response) => {
          let text = "";
          response.setEncoding("utf8");
          response.on("data", (chunk: string) => (text += chunk));
          response.on("error", rejectRequest);
          response.on("end", () => {
            clearTimeout(timer);
            resolve({ status: response.statusCode!, body: text });
          });
        });
        const timer = setTimeout(() => {
          rejectRequest(new DOMException("The request timed out.", "TimeoutError"));
          outgoing.destroy();
        }, timeoutMs);
        function rejectRequest(error: Error): void {
          clearTimeout(timer);
          reject(error);
        }
        outgoing.on("error", rejectRequest).end(body);
      });
    },
    closeConnections: () => agent.destroy(),
  };
}
