import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { apiHeaderNames, parseApiHeaders } from "../../src/http/apiHeaders.ts";
import { registerCleanup } from "../harness/cleanup.ts";

test("the API's headers equal Node's, in any letter case and with repetitions", async () => {
  const server = createServer({ requireHostHeader: false }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const socket = connect(server.address().port, "127.0.0.1").resume();
  registerCleanup(() => server.close());
  registerCleanup(() => socket.destroy());

  // Node rejects a request whose Content-Length repeats or is not a number.
  const names = apiHeaderNames.filter((name) => name !== "content-length");
  const line = fc.tuple(
    fc.mixedCase(fc.constantFrom(...names, "cookie", "accept-language")),
    fc.constantFrom(":\r\n", ": a\r\n", ": b, c \r\n"),
  );
  const selectApiHeaders = (headers) => apiHeaderNames.map((name) => [name, headers[name]]);
  for (const lines of await fc.sample(fc.array(line), { seed: 20270107, numRuns: 300 })) {
    socket.write(`POST / HTTP/1.1\r\nContent-Length: 0\r\n${lines.flat().join("")}\r\n`);
    const [request, response] = await once(server, "request");
    const actual = selectApiHeaders(parseApiHeaders(request));
    expect(actual).toEqual(selectApiHeaders(request.headers));
    response.end();
  }
});
