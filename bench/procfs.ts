import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";

const ticksPerSecond = Number(execFileSync("getconf", ["CLK_TCK"]));

/** Returns the CPU time of a process and its reaped children, with a resolution of one clock tick. */
export function getCpuSeconds(pid: number): number {
  // proc_pid_stat(5), fields 14 to 17: utime, stime, cutime and cstime.
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ").slice(13, 17);
  return fields.reduce((sum, field) => sum + Number(field), 0) / ticksPerSecond;
}

/** Returns the CPU time of a main thread with nanosecond resolution, or 0 if it has exited. */
export function getMainThreadCpuSeconds(pid: number): number {
  try {
    return Number.parseInt(readFileSync(`/proc/${pid}/schedstat`, "utf8")) / 1e9;
  } catch (error) {
    if (["ENOENT", "ESRCH"].includes((error as NodeJS.ErrnoException).code!)) return 0;
    throw error;
  }
}

export function getChildPids(pid: number): number[] {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8");
  return children.trim().split(" ").map(Number);
}

export function getResidentMb(pid: number): number {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return (Number(status.match(/VmRSS:\s*(\d+)/)![1]) * 1024) / 1e6;
}

export function countFileDescriptors(pid: number): number {
  return readdirSync(`/proc/${pid}/fd`).length;
}
