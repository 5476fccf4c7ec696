import { once } from "node:events";
import { connect, createServer } from "node:net";
import { registerCleanup } from "../harness/cleanup.ts";

/** Calls `onStatement` with the SQL of each Query or Parse message in a client's byte stream. */
function createStatementParser(onStatement) {
  let buffer = Buffer.alloc(0);
  return (bytes) => {
    buffer = Buffer.concat([buffer, bytes]);
    while (buffer.length >= 5) {
      // Start-up messages have no type byte, and the first byte of their length is 0.
      const headerOffset = buffer[0] === 0 ? 0 : 1;
      const length = headerOffset + buffer.readUInt32BE(headerOffset);
      if (buffer.length < length) return;
      const type = String.fromCharCode(buffer[0]);
      const strings = buffer.toString("utf8", 5, length).split("\0");
      if (type === "Q" || type === "P") onStatement(strings[type === "Q" ? 0 : 1]);
      buffer = buffer.subarray(length);
    }
  };
}

/** A TCP proxy that records statements, and delays or withholds their responses. */
export async function createLatencyProxy(database, delayMs) {
  const { hostname, port } = new URL(database.url);
  const statements = [];
  const sockets = new Set();
  const withheldWrites = [];
  let roundIndex = 0;
  let isPaused = false;

  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: hostname, port: Number(port || 5432), noDelay: true });
    let statementRoundIndex;
    const parseStatements = createStatementParser((sql) => {
      statements.push(sql);
      statementRoundIndex = roundIndex;
    });
    client.on("data", parseStatements).pipe(upstream);
    upstream.on("data", (bytes) => {
      const write = () => setTimeout(() => client.write(bytes), delayMs);
      if (isPaused && statementRoundIndex === roundIndex) withheldWrites.push(write);
      else write();
    });
    for (const [socket, peer] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket.on("error", () => {}).on("close", () => peer.destroy()));
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  registerCleanup(() => {
    for (const socket of sockets) socket.destroy();
    return server[Symbol.asyncDispose]();
  });

  function startRound(shouldPause) {
    roundIndex++;
    isPaused = shouldPause;
    for (const write of withheldWrites.splice(0)) write();
  }
  const host = `127.0.0.1:${server.address().port}`;
  return {
    url: Object.assign(new URL(database.url), { host }).href,
    statements,
    countStatements: (text) => statements.filter((sql) => sql.includes(text)).length,
    /** Forwards the responses to earlier statements, forgets those, and withholds later responses. */
    pause() {
      startRound(true);
      statements.length = 0;
    },
    resume: () => startRound(false),
  };
}
