import { setImmediate } from "node:timers/promises";
import { capacityLimits } from "../capacityLimits.ts";

const { maxQueueSize, timeoutMs } = capacityLimits.taskQueue;

export interface QueuedTask {
  run(): void;
  /** Called instead of `run` if the queue is full or the task waited longer than `timeoutMs`. */
  reject(): void;
}

/** Runs one CPU-bound task per event-loop iteration, so that other requests are served in between. */
export function createTaskQueue() {
  const queue: { task: QueuedTask; deadlineMs: number }[] = [];

  async function drainQueue(): Promise<void> {
    while (queue.length > 0) {
      await setImmediate();
      const { task, deadlineMs } = queue.shift()!;
      if (performance.now() > deadlineMs) task.reject();
      else task.run();
    }
  }

  return function enqueueTask(task: QueuedTask): void {
    if (queue.length >= maxQueueSize) return task.reject();
    if (queue.push({ task, deadlineMs: performance.now() + timeoutMs }) === 1) void drainQueue();
  };
}
