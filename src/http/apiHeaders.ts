import type { IncomingHttpHeaders, IncomingMessage } from "node:http";

/** Every header that Dibs or Apollo reads from a POST to /graphql. Any other is invisible to them. */
export const apiHeaderNames = [
  "accept",
  "apollo-require-preflight",
  "authorization",
  "content-length",
  "content-type",
  "host",
  "origin",
  "x-apollo-operation-name",
  "x-forwarded-for",
  "x-request-id",
];

/** Most other headers are skipped by their length alone. */
const namesByLength: (string[] | undefined)[] = [];
for (const name of apiHeaderNames) (namesByLength[name.length] ??= []).push(name);

/** `request.headers` for `apiHeaderNames`. Node's getter also indexes a browser's dozen others. */
export function parseApiHeaders(request: IncomingMessage): IncomingHttpHeaders {
  const { rawHeaders } = request;
  const headers: IncomingHttpHeaders = {};
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const rawName = rawHeaders[index]!;
    const candidates = namesByLength[rawName.length];
    if (!candidates) continue;
    const lowerCaseName = rawName.toLowerCase();
    const name = candidates.find((candidate) => candidate === lowerCaseName);
    if (name === undefined) continue;
    // Node has a rule for each header that repeats.
    if (headers[name] !== undefined) return request.headers;
    headers[name] = rawHeaders[index + 1];
  }
  return headers;
}
