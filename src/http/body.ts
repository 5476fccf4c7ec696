import { isUtf8 } from "node:buffer";
import type { IncomingMessage } from "node:http";
import type { Permit } from "../admission/capacity.ts";
import type { LoadShedder } from "../admission/loadShedder.ts";
import { maxBodyBytes } from "../capacityLimits.ts";
import { createOverloadResponse, createErrorResponse } from "../graphql/response.ts";
import type { HttpResponse } from "../graphql/response.ts";

type OnBodyEnd = (body: string | HttpResponse) => void;

function createTooLargeResponse(): HttpResponse {
  const message = `A body may have at most ${maxBodyBytes} bytes.`;
  return createErrorResponse(413, "BAD_USER_INPUT", message);
}

function decodeBody(bytes: Buffer): string | HttpResponse {
  if (!isUtf8(bytes))
    return createErrorResponse(400, "BAD_REQUEST", "The body is not valid UTF-8.");
  const text = bytes.toString();
  // Windows tools put a byte-order mark before the files and requests that they write.
  return text.startsWith("\ufeff") ? text.slice(1) : text;
}

/** Passes the body's text or an error response to `onEnd`, unless the client disconnects first. */
export function readBody(request: IncomingMessage, shedder: LoadShedder, onEnd: OnBodyEnd): void {
  const declaredBytes = Number(request.headers["content-length"]);
  if (declaredBytes > maxBodyBytes) return onEnd(createTooLargeResponse());
  // The body usually arrives with the headers. Reading it directly avoids the stream's events.
  process.nextTick(() => {
    const isBuffered = declaredBytes > 0 && request.readableLength === declaredBytes;
    const bytes: Buffer | null = isBuffered ? request.read(declaredBytes) : null;
    if (bytes) onEnd(decodeBody(bytes));
    else streamBody(request, shedder, onEnd);
  });
}

function streamBody(request: IncomingMessage, shedder: LoadShedder, onEnd: OnBodyEnd): void {
  const declaredBytes = Number(request.headers["content-length"]);
  // One buffer rather than a list of chunks, which a client could make one byte each.
  let buffer: Buffer | undefined;
  let permit: Permit | undefined;
  let receivedBytes = 0;
  let isFinished = false;

  function releaseBuffer(): void {
    isFinished = true;
    permit?.[Symbol.dispose]();
    buffer = undefined;
  }

  function finishBody(body: string | HttpResponse): void {
    releaseBuffer();
    onEnd(body);
  }

  request.on("data", (chunk: Buffer) => {
    if (isFinished) return;
    if (chunk.length === declaredBytes) return finishBody(decodeBody(chunk));
    const requiredBytes = receivedBytes + chunk.length;
    if (requiredBytes > maxBodyBytes) return finishBody(createTooLargeResponse());
    if (!shedder.hasCapacity(requiredBytes)) return finishBody(createOverloadResponse());
    if (!permit) request.on("close", releaseBuffer);
    permit ??= shedder.bodyBytes.acquirePermit(0);
    if (buffer === undefined || requiredBytes > buffer.length) {
      const grownBuffer = Buffer.allocUnsafe(Math.min(2 * requiredBytes, maxBodyBytes));
      buffer?.copy(grownBuffer);
      permit.add(grownBuffer.length - permit.count);
      buffer = grownBuffer;
    }
    receivedBytes += chunk.copy(buffer, receivedBytes);
  });
  request.on("end", () => {
    if (!isFinished) finishBody(buffer ? decodeBody(buffer.subarray(0, receivedBytes)) : "");
  });
}
