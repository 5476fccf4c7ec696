import { pino } from "pino";
import { escapeJsonControlCharacters } from "./terminal.ts";

const maxBufferedBytes = 1024 * 1024;
const flushTimeoutMs = 1_000;

function formatDropWarning(droppedLineCount: number): string {
  const entry = { level: pino.levels.values.warn, time: Date.now(), droppedLineCount };
  return `${JSON.stringify({ ...entry, msg: "log lines were dropped" })}\n`;
}

/**
 * Standard error as a pino destination that drops the lines it cannot write. pino's own destination
 * retries forever on a full disk or pipe, which blocks the event loop and the signal handlers.
 */
export function openLogDestination(
  redactSecrets: (text: string) => string,
): Disposable & { write(line: string): void } {
  const { stderr } = process;
  stderr.on("error", () => {});
  let pendingLines: string[] = [];
  let droppedLineCount = 0;

  function flushLines(): void {
    const lines = pendingLines;
    pendingLines = [];
    if (stderr.writableLength >= maxBufferedBytes) {
      droppedLineCount += lines.length;
      return;
    }
    if (droppedLineCount > 0) lines.unshift(formatDropWarning(droppedLineCount));
    droppedLineCount = 0;
    stderr.write(escapeJsonControlCharacters(redactSecrets(lines.join(""))));
  }

  return {
    write(line) {
      // The audit lines of a group commit share one system call, which precedes their responses.
      if (pendingLines.push(line) === 1) queueMicrotask(flushLines);
    },
    [Symbol.dispose]() {
      // A pending write to a blocked pipe would keep the process alive.
      setTimeout(() => stderr.writableLength > 0 && process.exit(), flushTimeoutMs).unref();
    },
  };
}
