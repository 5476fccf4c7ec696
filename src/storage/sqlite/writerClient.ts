import { Worker } from "node:worker_threads";
import { createBirpc } from "birpc";
import { WriteConflictError, createUnavailableError } from "../errors.ts";
import type { DatabaseFile } from "./file.ts";
import type { Writer } from "./writer.ts";
import type { WriterThread } from "./writerThread.ts";

export type CallWriter = <Method extends keyof Writer>(
  method: Method,
  ...args: Parameters<Writer[Method]>
) => ReturnType<Writer[Method]>;

/** Runs the writer in a worker thread, so that checks never wait for an fsync or a lock. */
export function createWriterClient(file: DatabaseFile) {
  let thread: ReturnType<typeof startThread> | undefined;
  let inFlightCount = 0;

  async function callWriter(method: keyof Writer, ...args: unknown[]): Promise<unknown> {
    if (!thread || thread.rpc.$closed) thread = startThread(file);
    const { worker, rpc } = thread;
    // Only a call in flight keeps the process alive.
    if (inFlightCount++ === 0) worker.ref();
    try {
      return await rpc.execute(method, args, Date.now());
    } catch (error) {
      const { cause: errorKind, message } = error as Error;
      if (errorKind === "conflict") throw new WriteConflictError();
      throw errorKind === "invalidRow" ? new Error(message) : createUnavailableError(error);
    } finally {
      if (--inFlightCount === 0) worker.unref();
    }
  }

  async function close(): Promise<void> {
    if (thread && !thread.rpc.$closed) await callWriter("close").catch(() => {});
    await thread?.worker.terminate();
  }

  return { call: callWriter as CallWriter, close };
}

function startThread(file: DatabaseFile) {
  // Bundlers detect a worker only by this literal form. The path is valid from src and from dist.
  // The host's flags, such as --input-type, may be invalid for a worker.
  const worker = new Worker(
    new URL("../../../dist/storage/sqlite/writerThread.js", import.meta.url),
    { workerData: file, execArgv: [] },
  );
  const rpc = createBirpc<WriterThread>(
    {},
    {
      post: (message) => worker.postMessage(message),
      on: (listener) => worker.on("message", listener),
      // A call that has started may commit, so only the writer can time it out.
      timeout: -1,
    },
  );
  worker.on("error", (error: Error) => rpc.$close(error));
  worker.on("exit", () => rpc.$close(new Error("The writer thread exited.")));
  return { worker, rpc };
}
