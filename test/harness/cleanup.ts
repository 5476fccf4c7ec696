import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach } from "@jest/globals";

let cleanupStack = new AsyncDisposableStack();

/** Runs `callback` after the current test, in reverse registration order, even if another throws. */
export function registerCleanup(callback) {
  cleanupStack.defer(callback);
}

afterEach(() => {
  const currentStack = cleanupStack;
  cleanupStack = new AsyncDisposableStack();
  return currentStack.disposeAsync();
});

export function createTempDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "dibs-test-"));
  registerCleanup(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}
