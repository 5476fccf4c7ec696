import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { measureSeconds } from "./measure.ts";

// Each running child process has an exit listener.
process.setMaxListeners(50);

export const serverCorePrefix = ["taskset", "-c", "0"];
export const loadCorePrefix = ["taskset", "-c", "1"];

/** The built command, as users run it. */
export const dibsCommand = [process.execPath, join(import.meta.dirname, "../dist/cli/main.js")];

export function getComparisonCommand(name: string): string[] {
  return [process.execPath, join(import.meta.dirname, "comparisons", `${name}.ts`)];
}

export interface RunningProcess extends AsyncDisposable {
  child: ChildProcess;
  /** Resolves to the tail of standard output. Rejects on a nonzero exit status, unless disposed of. */
  finished: Promise<string>;
}

/** Starts a program with only PATH and `env` as its environment. Disposal terminates it. */
export function startProcess([program, ...args]: string[], env: object = {}): RunningProcess {
  const child = spawn(program!, args, {
    cwd: tmpdir(),
    env: { PATH: process.env.PATH, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const outputTails = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name]
      .setEncoding("utf8")
      .on("data", (text) => (outputTails[name] = (outputTails[name] + text).slice(-2000)));
  }
  // A graceful shutdown would write a snapshot into a deleted directory.
  const kill = () => child.kill("SIGKILL");
  process.on("exit", kill);
  let isStopping = false;
  const finished = once(child, "close").then(([status]) => {
    process.off("exit", kill);
    if (status !== 0 && !isStopping)
      throw new Error(`${args.join(" ")} failed:\n${outputTails.stderr}`);
    return outputTails.stdout;
  });
  return {
    child,
    finished,
    async [Symbol.asyncDispose]() {
      isStopping = true;
      child.kill();
      await Promise.allSettled([finished]);
    },
  };
}

export function measureCommandSeconds(url: string, args: string[]): Promise<number> {
  return measureSeconds(
    () => startProcess([...dibsCommand, ...args], { DIBS_DATABASE_URL: url }).finished,
  );
}
