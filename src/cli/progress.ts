/** One line on standard error: redrawn on a terminal, and appended periodically otherwise. */
export function createProgressLine() {
  const { stderr } = process;
  const intervalMs = stderr.isTTY ? 100 : 5_000;
  let nextUpdateAtMs = performance.now() + intervalMs;
  const eraseLineSequence = "\r\u001B[K";
  return {
    show(text: string): void {
      if (performance.now() < nextUpdateAtMs) return;
      nextUpdateAtMs = performance.now() + intervalMs;
      stderr.write(stderr.isTTY ? `${eraseLineSequence}${text}` : `${text}\n`);
    },
    clear(): void {
      if (stderr.isTTY) stderr.write(eraseLineSequence);
    },
  };
}
