/** Starts asynchronous tasks in order, with a bounded number in flight. */
export class Dispatcher {
  readonly #getConcurrency: () => number;
  readonly #queue: (() => Promise<unknown>)[] = [];
  #inFlightCount = 0;
  #isDispatchScheduled = false;

  /** `getConcurrency` may return a different limit for each task. */
  constructor(getConcurrency: () => number) {
    this.#getConcurrency = getConcurrency;
  }

  /**
   * Starts `task` after the event loop has polled for I/O, so that one task can serve every request
   * that has arrived. The task must not throw, and its rejection is ignored.
   */
  enqueue(task: () => Promise<unknown>): void {
    this.#queue.push(task);
    this.#scheduleDispatch();
  }

  #scheduleDispatch(): void {
    if (this.#isDispatchScheduled || this.#queue.length === 0) return;
    if (this.#inFlightCount >= this.#getConcurrency()) return;
    this.#isDispatchScheduled = true;
    setImmediate(this.#dispatch);
  }

  readonly #dispatch = (): void => {
    this.#isDispatchScheduled = false;
    this.#inFlightCount++;
    this.#queue.shift()!().then(this.#releaseSlot, this.#releaseSlot);
    this.#scheduleDispatch();
  };

  readonly #releaseSlot = (): void => {
    this.#inFlightCount--;
    this.#scheduleDispatch();
  };
}
