/** A bounded resource. Only permits change `usedCount`. */
export class Capacity {
  usedCount = 0;
  readonly #limit: number;

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Negative when overcommitted. */
  get availableCount(): number {
    return this.#limit - this.usedCount;
  }

  /** Always succeeds: the caller decides from `availableCount` whether to reject instead. */
  acquirePermit(count: number): Permit {
    return new Permit(this, count);
  }
}

/** Holds `count` units of a capacity until it is disposed. Disposal is idempotent. */
export class Permit implements Disposable {
  count = 0;
  isDisposed = false;
  readonly #capacity: Capacity;

  constructor(capacity: Capacity, count: number) {
    this.#capacity = capacity;
    this.add(count);
  }

  add(count: number): void {
    if (this.isDisposed) return;
    this.count += count;
    this.#capacity.usedCount += count;
  }

  [Symbol.dispose](): void {
    this.add(-this.count);
    this.isDisposed = true;
  }
}
