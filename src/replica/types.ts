export interface Reconciliation {
  finishedAt: Date;
  milliseconds: number;
  keys: number;
  /** The live filter compared with the rebuilt one, at the same cursor. */
  countersTooLow: number;
  countersTooHigh: number;
}

export interface FilterStatus {
  /** False while checks go to the database instead. */
  inUse: boolean;
  keys: number;
  capacity: number;
  counters: number;
  hashes: number;
  bytes: number;
  saturatedCounters: number;
  fill: number;
  targetFalsePositiveRate: number;
  expectedFalsePositiveRate: number;
  lastReconciliation: Reconciliation | null;
}

/** One of: `capacity` and/or `falsePositiveRate`; `counters` with `hashes`; `automatic`. */
export interface FilterSizeInput {
  capacity?: number | null | undefined;
  falsePositiveRate?: number | null | undefined;
  counters?: number | null | undefined;
  hashes?: number | null | undefined;
  automatic?: boolean | null | undefined;
}
