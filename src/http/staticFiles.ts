import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { fileURLToPath } from "node:url";
import sirv from "sirv";
import { Capacity } from "../admission/capacity.ts";
import { overloadedMessage } from "../admission/loadShedder.ts";
import { maxOpenFiles } from "../capacityLimits.ts";
import { sendText } from "./text.ts";

const openFiles = new Capacity(maxOpenFiles);

const strictPolicy = {
  "default-src": "'none'",
  "script-src": "'self'",
  "style-src": "'self'",
  "img-src": "'self' data:",
  "font-src": "'self'",
  "connect-src": "'self'",
  "base-uri": "'none'",
  "form-action": "'none'",
  "frame-ancestors": "'none'",
};

// Monaco writes style elements and attributes as it draws, and GraphiQL's fonts are data URLs.
const playgroundPolicy = {
  ...strictPolicy,
  "style-src": "'self' 'unsafe-inline'",
  "font-src": "'self' data:",
};

export const playgroundPath = "/playground.html";

const sendFile = sirv(fileURLToPath(new URL("../../dist/web/", import.meta.url)), {
  // Looks files up on each request, so the API starts whether or not the pages are built.
  dev: true,
  etag: true,
  gzip: true,
  setHeaders(response, path) {
    const policy = Object.entries(path === playgroundPath ? playgroundPolicy : strictPolicy);
    response.setHeader("content-security-policy", policy.map((rule) => rule.join(" ")).join("; "));
    response.setHeader("x-content-type-options", "nosniff");
    response.setHeader("referrer-policy", "no-referrer");
  },
});

/** Sends the file at `path` under dist/web. */
export async function serveFile(
  request: IncomingMessage,
  response: ServerResponse,
  path: string,
  sendNotFound: () => void,
): Promise<void> {
  // A pipelined request opens its file only after the preceding responses are sent.
  if (!response.socket) await once(response, "socket");
  if (request.socket.destroyed) return;
  if (openFiles.availableCount <= 0) {
    return sendText(response.setHeader("retry-after", "1"), 503, overloadedMessage);
  }
  request.url = path;
  // sirv throws on a backward range, and no page needs ranges.
  delete request.headers.range;

  // sirv only pipes: it neither closes the file of a cancelled download nor handles a read error.
  const { promise: sent, resolve, reject } = Promise.withResolvers<void>();
  response.once("close", resolve).once("pipe", (file) => {
    const permit = openFiles.acquirePermit(1);
    file.on("error", reject).once("close", () => permit[Symbol.dispose]());
    response.once("close", () => file.destroy());
  });
  sendFile(request, response, sendNotFound);
  await sent;
}
