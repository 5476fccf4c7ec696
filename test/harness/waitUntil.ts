import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `condition` returns a truthy value, and returns that value. */
export async function waitUntil(condition, timeoutMs = 30_000) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const result = await condition();
    if (result) return result;
    if (Date.now() > deadline)
      throw new Error(`Timed out after ${timeoutMs} ms waiting for ${condition}`);
    await sleep(20);
  }
}
