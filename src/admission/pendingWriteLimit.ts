import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { capacityLimits } from "../capacityLimits.ts";
import { Capacity, type Permit } from "./capacity.ts";
import { smallBodyBytes } from "./loadShedder.ts";

export type PendingWriteLimit = ReturnType<typeof createPendingWriteLimit>;

/** Bounds the memory of responses that clients have not read, by closing the oldest connections. */
export function createPendingWriteLimit() {
  const pendingBytes = new Capacity(capacityLimits.pendingResponseBytes);
  const closingBytes = new Capacity(capacityLimits.closingResponseBytes);
  /** Ordered by the age of the pending write. */
  const permits = new Map<Socket, Permit>();

  function untrackSocket(socket: Socket): void {
    permits.get(socket)?.[Symbol.dispose]();
    permits.delete(socket);
  }

  function dropConnection(socket: Socket): void {
    const permit = closingBytes.acquirePermit(permits.get(socket)?.count ?? 0);
    untrackSocket(socket);
    socket.destroy().once("close", () => permit[Symbol.dispose]());
  }

  return {
    untrackSocket,
    dropConnection,

    /** For a request body or a response body. */
    hasCapacity(socket: Socket, bodyBytes: number): boolean {
      return bodyBytes <= smallBodyBytes || (!socket.destroyed && closingBytes.availableCount >= 0);
    },

    /** Call after `response.end()`. */
    trackPendingWrite(response: ServerResponse): void {
      const bytes = response.writableLength;
      const { socket } = response.req;
      if (bytes === 0 || socket.destroyed) return;
      for (const oldestSocket of permits.keys()) {
        if (pendingBytes.availableCount >= 0) break;
        dropConnection(oldestSocket);
      }
      if (socket.destroyed) return;
      const permit = permits.getOrInsertComputed(socket, () => pendingBytes.acquirePermit(0));
      permit.add(bytes);
      response.on("finish", () => {
        permit.add(-bytes);
        if (permit.count === 0) untrackSocket(socket);
      });
    },
  };
}
