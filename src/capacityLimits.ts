// Every bound on the work in flight. admission/ and http/ enforce them for the server. The file is
// below the layers because the registry's queues also bound library calls.

export const maxConnections = 10_000;
export const maxBodyBytes = 128 * 1024;
/** Each open static file holds a descriptor and about 200 KB of buffers. */
export const maxOpenFiles = 512;
/** For a request's headers and body together. */
export const receiveTimeoutMs = 10_000;
/** A connection whose client reads nothing of a pending response for this long is closed. */
export const maxStalledSeconds = 10;

/** Work beyond one of these fails with UNAVAILABLE, or its connection is closed. */
export const capacityLimits = {
  // The load shedder applies these four to anonymous and authenticated requests separately.
  requestCount: 4096,
  bodyBytes: 16 * 1024 * 1024,
  nameCount: 128_000,
  suggestionCount: 16_000,

  pipelinedRequestCount: 4096,
  pendingResponseBytes: 16 * 1024 * 1024,
  /** A destroyed socket retains its responses until the event-loop iteration ends. */
  closingResponseBytes: 4 * 1024 * 1024,

  taskQueue: { maxQueueSize: 1024, timeoutMs: 5_000 },
  lookupQueue: { maxBatchSize: 10_000, maxQueueSize: 20_000 },
  userQueue: { maxBatchSize: 500, maxQueueSize: 20_000 },
  writeQueue: { maxBatchSize: 1_000, maxQueueSize: 20_000, timeoutMs: 3_000 },
} as const;
