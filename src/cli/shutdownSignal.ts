const stopSignals = ["SIGTERM", "SIGINT", "SIGHUP"] as const;

/** Under npm, one Ctrl-C delivers SIGINT twice. */
const duplicateSignalWindowMs = 1_000;

/** Resolves with the first stop signal. A later signal terminates the process immediately. */
export function waitForShutdownSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    function removeHandlers(): void {
      for (const signal of stopSignals) process.off(signal, handleSignal);
    }
    function handleSignal(signal: NodeJS.Signals): void {
      resolve(signal);
      setTimeout(removeHandlers, duplicateSignalWindowMs).unref();
    }
    for (const signal of stopSignals) process.on(signal, handleSignal);
  });
}
