import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";

/**
 * Names are indexed: stored ones from 0, free ones from `firstFree`, and those that a run adds from
 * `firstNew`. Multiplying modulo a prime scatters all three kinds over the whole index.
 */
export const numbering = {
  multiplier: 2_654_435,
  prime: 4_294_967_291,
  firstFree: 1e9,
  firstNew: 2e9,
};

export const asciiPrefix = "user";

export function getNameAt(index: number, prefix = asciiPrefix): string {
  return prefix + ((index * numbering.multiplier) % numbering.prime);
}

/** `getNameAt` in SQL. */
export const nameSql = `'${asciiPrefix}' || (i * ${numbering.multiplier} % ${numbering.prime})`;

let nextNewIndex = numbering.firstNew;

/** Allocates `count` unused name indexes, and returns the first. */
export function allocateNameIndexes(count: number): number {
  return (nextNewIndex += count) - count;
}

export const createNewName = (): string => getNameAt(allocateNameIndexes(1));

export async function writeNames(
  path: string,
  firstIndex: number,
  count: number,
  prefix?: string,
): Promise<string> {
  await pipeline(function* () {
    for (let writtenCount = 0; writtenCount < count; writtenCount += 10_000) {
      const length = Math.min(10_000, count - writtenCount);
      yield Array.from(
        { length },
        (_, i) => `${getNameAt(firstIndex + writtenCount + i, prefix)}\n`,
      ).join("");
    }
  }, createWriteStream(path));
  return path;
}
