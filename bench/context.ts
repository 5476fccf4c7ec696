import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

// The parent of all temporary directories, so that an interrupted run deletes them too.
const rootDirectory = mkdtempDisposableSync(join(tmpdir(), "dibs-bench-"));
process.on("exit", () => rootDirectory.remove());

export interface BenchmarkOptions {
  seconds: number;
  runs: number;
  names: number;
  largeNames: number;
  /** The length in seconds of the mixed and soak suites, which have different defaults. */
  duration?: number;
  /** The selected workloads and servers. Undefined selects all. */
  workloads?: string[];
  servers?: string[];
  /** The output directory for CPU profiles of Dibs. */
  profile?: string;
}

/** The options, and a stack that disposes of the processes, databases and directories added to it. */
export type Context = BenchmarkOptions & AsyncDisposableStack;

export function openContext(options: BenchmarkOptions): Context {
  return Object.assign(new AsyncDisposableStack(), options);
}

export function isWorkloadSelected(context: Context, name: string): boolean {
  return context.workloads?.includes(name) ?? true;
}

export function createTempDirectory(context: Context): string {
  return context.use(mkdtempDisposableSync(join(rootDirectory.path, "directory-"))).path;
}
