// A loopback TCP proxy that adds a fixed delay to each round trip.
// Usage: node bench/delayProxy.ts LISTEN_PORT UPSTREAM_PORT DELAY_MS
import { connect, createServer } from "node:net";

const host = "127.0.0.1";
const [listenPort, upstreamPort, delayMs] = process.argv.slice(2).map(Number) as [
  number,
  number,
  number,
];
const pollIntervalMs = 0.2;
const sleepCell = new Int32Array(new SharedArrayBuffer(4));
const queue: { dueAtMs: number; forward(): void }[] = [];

/** Sleeps in short intervals and polls for I/O between them, because timers round to 1 ms. */
function drainQueue(): void {
  Atomics.wait(sleepCell, 0, 0, Math.min(pollIntervalMs, queue[0]!.dueAtMs - performance.now()));
  while (queue[0] && queue[0].dueAtMs <= performance.now()) queue.shift()!.forward();
  if (queue.length > 0) setImmediate(drainQueue);
}

function enqueue(forward: () => void): void {
  if (queue.push({ dueAtMs: performance.now() + delayMs, forward }) === 1) setImmediate(drainQueue);
}

createServer({ noDelay: true }, (client) => {
  const upstream = connect({ host, port: upstreamPort, noDelay: true });
  client.on("data", (chunk) => enqueue(() => upstream.write(chunk)));
  client.on("close", () => enqueue(() => upstream.destroy()));
  client.on("error", () => client.destroy());
  upstream.on("error", () => client.destroy()).pipe(client);
}).listen(listenPort, host, () => console.log("Listening."));
