export { CountingBloomFilter } from "./countingBloomFilter.ts";
export type { Drift, FilterOptions, KeyCounters } from "./countingBloomFilter.ts";
export {
  computeCapacity,
  validateDimensions,
  expectedFalsePositiveRate,
  computeDimensions,
} from "./sizing.ts";
export type { CapacityRequirement, FilterDimensions } from "./sizing.ts";
