import { once } from "node:events";
import { createServer } from "node:http";
import { expect, test } from "@jest/globals";
import { smallBodyBytes } from "../../src/admission/loadShedder.ts";
import { createPendingWriteLimit } from "../../src/admission/pendingWriteLimit.ts";
import { startApi } from "../../src/graphql/api.ts";
import { createAuditLog } from "../../src/graphql/auditLog.ts";
import { createErrorReporter } from "../../src/graphql/errorReporter.ts";
import { createConnectionTracker } from "../../src/http/connections.ts";
import { createCors } from "../../src/http/cors.ts";
import { createGraphqlHandler } from "../../src/http/graphqlRoute.ts";
import { createMetrics } from "../../src/http/metrics.ts";
import { silentLog } from "../../src/log.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { createSqliteDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { createArray } from "./serve.ts";

/** Real memory pressure lasts one event-loop iteration, too short to test. This simulation is permanent. */
async function serveUnderMemoryPressure() {
  const dibs = await openDibs(await createSqliteDatabase());
  const api = await startApi(dibs, "", createErrorReporter(console));
  const server = createServer();
  const pendingWrites = createPendingWriteLimit();
  const route = createGraphqlHandler({
    server,
    api,
    connections: createConnectionTracker(server, pendingWrites, 620),
    pendingWrites: { ...pendingWrites, hasCapacity: (_, bytes) => bytes <= smallBodyBytes },
    rateLimit: 1,
    cors: createCors(undefined),
    metrics: createMetrics(dibs, api),
    authenticator: { identifyKey: () => "apiKey", isAdminKey: () => true },
    auditLog: createAuditLog(silentLog),
    findForwardedClient: () => undefined,
  });
  server.on("request", (request, response) => route(request, response, ""));
  await once(server.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => Promise.all([once(server.close(), "close"), api.stop()]));

  return (query, variables = {}) =>
    fetch(`http://127.0.0.1:${server.address().port}`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ query, variables }),
    });
}

// The first request runs in Apollo, and the later ones compiled.
const rounds = ["first", "second", "third"];

test("under memory pressure, both executors shed a large query response", async () => {
  const post = await serveUnderMemoryPressure();
  const names = createArray(200, (n) => `name${n}`);
  const batch =
    "query($names: [String!]!) { usernamesAvailable(usernames: $names) { username available } }";
  for (const round of rounds) {
    const { status } = await post(batch, { names });
    expect({ round, status }).toEqual({ round, status: 503 });
  }
});

test("under memory pressure, both executors send a large mutation response", async () => {
  const post = await serveUnderMemoryPressure();
  const holds = `mutation(${createArray(40, (n) => `$n${n}: String!`).join()}) {
    ${createArray(40, (n) => `h${n}: holdUsername(username: $n${n}) { ...Held }`).join()}
  } fragment Held on HoldUsernameResult { hold { username token expiresAt } }`;

  for (const round of rounds) {
    const response = await post(
      holds,
      Object.fromEntries(createArray(40, (n) => [`n${n}`, round + n])),
    );
    const text = await response.text();
    expect(text.match(/"token":/g)).toHaveLength(40);
    expect(text.length).toBeGreaterThan(smallBodyBytes);
  }
});
