import { jest } from "@jest/globals";
import { createDibs } from "../../src/dibs.ts";
import { registerCleanup, createTempDirectory } from "./cleanup.ts";
import { waitUntil } from "./waitUntil.ts";

/** Opens an in-process Dibs, waits until it is ready, and closes it after the test. */
export async function openDibs(database, options = {}) {
  const logEntries = [];
  const appendEntry = (fields, msg) => logEntries.push({ ...fields, msg });
  const dibs = await createDibs({
    dataDir: createTempDirectory(),
    databaseUrl: database.url,
    log: { info: appendEntry, warn: appendEntry, error: appendEntry },
    ...options,
  });
  registerCleanup(() => dibs.close());
  await waitUntil(() => dibs.isReady());
  return Object.assign(dibs, { logEntries });
}

/** Returns the refusal's code, or null if `username` is available. */
export async function getRefusalCode(dibs, username, holdToken) {
  return (await dibs.usernameAvailable(username, holdToken)).refusal?.code ?? null;
}

export function waitUntilFilterActive(dibs) {
  return waitUntil(async () => {
    const status = await dibs.filter();
    return status?.inUse && status;
  });
}

/** Prevents queued writes from timing out on a busy machine. */
export function freezeQueueClock() {
  const now = jest.spyOn(performance, "now").mockReturnValue(performance.now());
  registerCleanup(() => now.mockRestore());
}
