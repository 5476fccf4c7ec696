import type { Server } from "node:http";
import type { Socket } from "node:net";
import type { PendingWriteLimit } from "../admission/pendingWriteLimit.ts";
import { maxStalledSeconds } from "../capacityLimits.ts";
import { getRateLimitKey } from "./clientAddress.ts";

function createConnectionState(socket: Socket) {
  return {
    /** Applies unless a trusted proxy forwards another address. */
    rateLimitKey: getRateLimitKey(socket.remoteAddress ?? "") ?? "unknown",
    inFlightRequestCount: 0,
    flushedBytes: 0,
    stalledSeconds: 0,
    idleSeconds: 0,
  };
}

export type ConnectionTracker = ReturnType<typeof createConnectionTracker>;

/** Closes idle and stalled connections. One periodic scan costs less than a timer per request. */
export function createConnectionTracker(
  server: Server,
  { dropConnection, untrackSocket }: PendingWriteLimit,
  keepAliveSeconds: number,
) {
  const connections = new Map<Socket, ReturnType<typeof createConnectionState>>();

  function closeTimedOutConnections(): void {
    for (const [socket, connection] of connections) {
      const flushedBytes = socket.bytesWritten - socket.writableLength;
      const isUnchanged = flushedBytes === connection.flushedBytes;
      const isStalled = isUnchanged && socket.writableLength > 0;
      const isIdle = isUnchanged && !isStalled && connection.inFlightRequestCount === 0;
      connection.flushedBytes = flushedBytes;
      connection.stalledSeconds = isStalled ? connection.stalledSeconds + 1 : 0;
      connection.idleSeconds = isIdle ? connection.idleSeconds + 1 : 0;
      if (connection.stalledSeconds >= maxStalledSeconds) dropConnection(socket);
      if (connection.idleSeconds > keepAliveSeconds) dropConnection(socket);
    }
  }

  server.on("connection", (socket) => {
    connections.set(socket, createConnectionState(socket));
    socket.on("close", () => {
      connections.delete(socket);
      untrackSocket(socket);
    });
  });
  server.once("listening", () => {
    const timer = setInterval(closeTimedOutConnections, 1000).unref();
    server.once("close", () => clearInterval(timer));
  });

  return {
    getConnection: (socket: Socket) => connections.get(socket) ?? createConnectionState(socket),

    /** Node treats a connection that has sent nothing as active, and browsers preconnect. */
    closeUnusedConnections(): void {
      for (const socket of connections.keys()) if (socket.bytesRead === 0) dropConnection(socket);
    },
  };
}
