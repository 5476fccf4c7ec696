import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { capacityLimits } from "../capacityLimits.ts";
import { Capacity, type Permit } from "./capacity.ts";

/**
 * Bounds the requests that are queued behind another on their connection. Node parses every request
 * of one read, which can be thousands, and only closing the socket stops it.
 */
export function createPipelineLimit(dropConnection: (socket: Socket) => void) {
  const queuedRequests = new Capacity(capacityLimits.pipelinedRequestCount);
  const permits = new WeakMap<Socket, Permit>();

  function acquireSocketPermit(socket: Socket): Permit {
    const permit = queuedRequests.acquirePermit(0);
    socket.once("close", () => permit[Symbol.dispose]());
    return permit;
  }

  /** Returns false if the connection was closed instead. */
  return function admitRequest({ socket }: IncomingMessage, response: ServerResponse): boolean {
    if (response.socket) return true;
    if (socket.destroyed) return false;
    const permit = permits.getOrInsertComputed(socket, acquireSocketPermit);
    // One may always queue: a browser can send a request between a file's last byte and `end()`.
    if (permit.count > 0 && queuedRequests.availableCount <= 0) {
      dropConnection(socket);
      return false;
    }
    permit.add(1);
    response.once("socket", () => socket.destroyed || permit.add(-1));
    return true;
  };
}
