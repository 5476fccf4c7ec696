export const countersPerBlock = 128;
export const bytesPerBlock = 64;

/** 16 GiB, or about three billion keys at 1%. */
const maxCounters = 2 ** 35;
const maxHashes = 16;
const minFalsePositiveRate = 1e-9;

/** Filters are sized for this fraction of the requested rate, as a margin for random variation. */
const rateMargin = 0.94;

export interface FilterDimensions {
  /** 1 to 2³⁵, rounded up to a multiple of 128. Two counters take one byte. */
  readonly counters: number;
  /** The counters that each key probes, 1 to 16. */
  readonly hashes: number;
}

export interface CapacityRequirement {
  /** How many keys the filter holds before it exceeds `falsePositiveRate`. */
  readonly capacity: number;
  /** From 10⁻⁹ to below 1. */
  readonly falsePositiveRate: number;
}

export function validateInteger(name: string, value: number, min: number, max: number): void {
  if (Number.isInteger(value) && value >= min && value <= max) return;
  throw new RangeError(`${name} must be an integer from ${min} to ${max}, but is ${value}.`);
}

/** Validates the dimensions and rounds `counters` up to a multiple of the block size. */
export function validateDimensions({ counters, hashes }: FilterDimensions): FilterDimensions {
  validateInteger("counters", counters, 1, maxCounters);
  validateInteger("hashes", hashes, 1, maxHashes);
  return { counters: Math.ceil(counters / countersPerBlock) * countersPerBlock, hashes };
}

/**
 * The false-positive rate as a function of the mean number of keys in a block.
 *
 * Block loads are Poisson (Putze, Sanders and Singler, "Cache-, Hash- and Space-Efficient Bloom
 * Filters"). If one key misses i given counters with probability m, all of a block's keys miss them
 * with probability exp(-load × (1 - m)). Inclusion and exclusion over the counters that a lookup probes
 * then yields the entire Poisson sum exactly, in as many terms as there are hashes.
 */
function createRateModel(hashes: number): (load: number) => number {
  // subsets[i] is the mean number of ways to choose i of the distinct counters probed so far.
  const subsets = [1, ...Array.from({ length: hashes }, () => 0)];
  for (let probe = 0; probe < hashes; probe++) {
    for (let i = hashes; i > 0; i--) {
      const missed = subsets[i - 1]! * (1 - (i - 1) / countersPerBlock);
      subsets[i] = subsets[i]! * (1 - i / countersPerBlock) + missed;
    }
  }
  const terms = subsets.map((count, i) => ({
    weight: i % 2 === 0 ? count : -count,
    hit: 1 - (1 - i / countersPerBlock) ** hashes,
  }));
  return (load) => {
    // The weights add up to zero, so expm1 can replace exp and keep small rates precise.
    let rate = 0;
    for (const { weight, hit } of terms) rate += weight * Math.expm1(-load * hit);
    return Math.min(Math.max(rate, 0), 1);
  };
}

/** Returns the maximum mean number of keys per block, found by bisection. */
function findMaxLoad(hashes: number, falsePositiveRate: number): number {
  const isNumber = typeof falsePositiveRate === "number";
  if (!(isNumber && falsePositiveRate >= minFalsePositiveRate && falsePositiveRate < 1)) {
    throw new RangeError(
      `falsePositiveRate must be from ${minFalsePositiveRate} to below 1, but is ${falsePositiveRate}.`,
    );
  }
  const computeRate = createRateModel(hashes);
  let [low, high] = [0, 1024];
  while (high - low > high * 1e-6) {
    const middle = (low + high) / 2;
    if (computeRate(middle) <= falsePositiveRate * rateMargin) low = middle;
    else high = middle;
  }
  return low;
}

/** Returns the smallest dimensions that hold `capacity` keys within `falsePositiveRate`. */
export function computeDimensions({
  capacity,
  falsePositiveRate,
}: CapacityRequirement): FilterDimensions {
  validateInteger("capacity", capacity, 1, Number.MAX_SAFE_INTEGER);
  let hashes = 0;
  let load = 0;
  while (hashes < maxHashes) {
    const nextLoad = findMaxLoad(hashes + 1, falsePositiveRate);
    if (nextLoad <= load) break;
    load = nextLoad;
    hashes++;
  }
  const counters = Math.ceil(capacity / load) * countersPerBlock;
  if (counters > maxCounters) {
    throw new RangeError(
      `A capacity of ${capacity} at a rate of ${falsePositiveRate} needs ${counters} counters, but the maximum is ${maxCounters}.`,
    );
  }
  return { counters, hashes };
}

/** Returns the number of keys that fit within `falsePositiveRate`: the inverse of `computeDimensions`. */
export function computeCapacity(dimensions: FilterDimensions, falsePositiveRate: number): number {
  const { counters, hashes } = validateDimensions(dimensions);
  return Math.floor((counters / countersPerBlock) * findMaxLoad(hashes, falsePositiveRate));
}

/** Returns the false-positive rate of a filter of `dimensions` that contains `keyCount` keys. */
export function expectedFalsePositiveRate(dimensions: FilterDimensions, keyCount: number): number {
  const { counters, hashes } = validateDimensions(dimensions);
  if (!(Number.isFinite(keyCount) && keyCount >= 0)) {
    throw new RangeError(`keyCount must be a non-negative number, but is ${keyCount}.`);
  }
  return createRateModel(hashes)(keyCount / (counters / countersPerBlock));
}
