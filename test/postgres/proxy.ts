import { once } from "node:events";
import { connect, createServer } from "node:net";
import { registerCleanup } from "../harness/cleanup.ts";

/** A TCP proxy in front of the database, which can refuse connections or drop their data. */
export async function createFaultProxy(database) {
  const { hostname, port } = new URL(database.url);
  const sockets = new Set();
  let mode = "pass";
  let remainingBytes = Infinity;

  const server = createServer((client) => {
    if (mode === "refuse") return client.resetAndDestroy();
    const upstream = connect(Number(port || 5432), hostname);
    let isDroppingData = false;
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from.setNoDelay().on("error", () => {}));
      from.on("data", (bytes) => {
        isDroppingData ||= mode === "hang";
        if (isDroppingData) return;
        to.write(bytes.subarray(0, remainingBytes));
        if (bytes.length >= remainingBytes) mode = "hang";
        else remainingBytes -= bytes.length;
      });
      from.on("close", () => {
        sockets.delete(from);
        if (mode !== "hang") to.destroy();
      });
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");

  function refuse() {
    mode = "refuse";
    for (const socket of sockets) socket.destroy();
  }
  registerCleanup(() => (refuse(), server[Symbol.asyncDispose]()));
  const host = `127.0.0.1:${server.address().port}`;
  return {
    url: Object.assign(new URL(database.url), { host }).href,
    refuse,
    /** Drops all data without closing either socket. */
    hang: () => (mode = "hang"),
    hangAfter: (bytes) => (remainingBytes = bytes),
    pass: () => ([mode, remainingBytes] = ["pass", Infinity]),
  };
}
