// Measures the cost of HTTP and JSON parsing, without GraphQL or a database.
import { createServer, type ServerResponse } from "node:http";
import { host, port } from "./settings.ts";

const responseBody = JSON.stringify({ data: { usernameAvailable: { available: true } } });
const headers = { "content-type": "application/json", "content-length": responseBody.length };
const pendingResponses: ServerResponse[] = [];

function flushResponses(): void {
  for (const response of pendingResponses.splice(0))
    response.writeHead(200, headers).end(responseBody);
}

createServer((request, response) => {
  let body = "";
  request.on("data", (chunk) => (body += chunk));
  request.on("end", () => {
    JSON.parse(body);
    if (pendingResponses.push(response) === 1) setImmediate(flushResponses);
  });
}).listen(port, host);
