import { freemem, totalmem } from "node:os";
import { DibsError, getErrorMessage } from "../errors.ts";
import {
  computeCapacity,
  validateDimensions,
  type FilterDimensions,
  computeDimensions,
} from "../filter/index.ts";
import type { FilterSizeInput } from "./types.ts";

/** The arguments of `reconfigureFilter` as stored JSON. "{}" selects automatic sizing. */
export type SerializedSizeConfig = string;

export const sizeSetting = "filterSize";
export const automaticSizeConfig: SerializedSizeConfig = "{}";

export interface SizingPlan extends FilterDimensions {
  sizeConfig: SerializedSizeConfig;
  capacity: number;
  targetFalsePositiveRate: number;
  /** The key count above which the filter is resized. Null when the size is fixed. */
  resizeThreshold: number | null;
}

const defaultFalsePositiveRate = 0.01;
const minAutomaticCapacity = 100_000;
/** The remaining capacity absorbs the keys inserted while the larger filter is built. */
const resizeLoadFactor = 0.8;

export function computeSizingPlan(sizeConfig: SerializedSizeConfig, keyCount: number): SizingPlan {
  const config: Partial<FilterDimensions & { capacity: number; falsePositiveRate: number }> =
    JSON.parse(sizeConfig);
  const {
    counters,
    hashes,
    capacity: minCapacity,
    falsePositiveRate = defaultFalsePositiveRate,
  } = config;
  const common = { sizeConfig, targetFalsePositiveRate: falsePositiveRate };
  if (counters !== undefined && hashes !== undefined) {
    const dimensions = validateDimensions({ counters, hashes });
    return {
      ...common,
      ...dimensions,
      capacity: computeCapacity(dimensions, falsePositiveRate),
      resizeThreshold: null,
    };
  }
  const capacity =
    minCapacity !== undefined && keyCount <= minCapacity * resizeLoadFactor
      ? minCapacity
      : Math.max(2 * keyCount, minCapacity ?? minAutomaticCapacity);
  const dimensions = computeDimensions({ capacity, falsePositiveRate });
  return { ...common, ...dimensions, capacity, resizeThreshold: capacity * resizeLoadFactor };
}

/**
 * In a container and on macOS, `process.availableMemory()` counts the disk cache as used, and a
 * large database soon fills all memory with that.
 */
function getFreeMemoryBytes(): number {
  const limit = Math.min(process.constrainedMemory() || Infinity, totalmem());
  const unused = limit - process.memoryUsage.rss();
  return process.platform === "darwin" ? unused : Math.min(unused, freemem());
}

export function assertMemoryAvailable(bytes: number, bytesToBeFreed = 0): void {
  const freeBytes = getFreeMemoryBytes() + bytesToBeFreed;
  if (bytes <= freeBytes) return;
  const [needed, free] = [bytes, freeBytes].map((amount) =>
    Math.ceil(amount / 1e6).toLocaleString("en"),
  );
  throw new RangeError(
    `A filter of that size needs ${needed} MB of memory, and ${free} MB is free.`,
  );
}

/** Throws BAD_USER_INPUT if `input` is ambiguous or exceeds this instance's free memory. */
export function validateSizeConfig(
  input: FilterSizeInput,
  keyCount: number,
  bytesInUse: number,
): SerializedSizeConfig {
  const { capacity, falsePositiveRate, counters, hashes } = input;
  const fields = Object.entries({ capacity, falsePositiveRate, counters, hashes }).filter(
    ([, value]) => value !== null && value !== undefined,
  );
  const fieldNames = fields.map(([name]) => name).join();
  const validFieldCombinations = input.automatic
    ? [""]
    : ["capacity", "falsePositiveRate", "capacity,falsePositiveRate", "counters,hashes"];
  try {
    if (!validFieldCombinations.includes(fieldNames)) {
      throw new RangeError(
        "Specify one of: capacity and/or falsePositiveRate; counters with hashes; automatic: true.",
      );
    }
    if (typeof capacity === "number" && !(Number.isSafeInteger(capacity) && capacity > 0)) {
      throw new RangeError(`capacity must be a positive integer, but was ${capacity}.`);
    }
    const sizeConfig = JSON.stringify(Object.fromEntries(fields));
    // Every later rebuild holds two filters of the new size, at half a byte per counter.
    assertMemoryAvailable(computeSizingPlan(sizeConfig, keyCount).counters, bytesInUse);
    return sizeConfig;
  } catch (error) {
    throw new DibsError("BAD_USER_INPUT", getErrorMessage(error));
  }
}
