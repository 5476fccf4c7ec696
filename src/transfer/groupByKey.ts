import { normalizeUsername } from "../policy/normalization.ts";
import type { ImportRow, ValidRow } from "../registry/importer.ts";
import { maxBlockLines } from "./lines.ts";

/** A small file keeps its order, and so its ids follow its lines. */
const orderedRowCount = 50_000;
const sampleStep = 25;
const rangeCount = 64;
/** The largest range holds about twice the average, which this makes one batch. */
const maxBufferedRows = (rangeCount * maxBlockLines) / 2;

const hasId = (row: ImportRow) => "id" in row && (row.id !== null || row.externalId !== null);

/** Returns the number of `bounds` that are at most `key`. */
function findRangeIndex(key: string, bounds: string[]): number {
  let [low, high] = [0, bounds.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key < bounds[middle]!) high = middle;
    else low = middle + 1;
  }
  return low;
}

/**
 * Regroups a long list so that each batch falls in one narrow range of keys. A commit rewrites every
 * index page that it touched, and in a large index scattered names touch a page each.
 *
 * Rows with one key stay in order, so the first spelling still wins. Rows with ids can conflict with
 * any other, so they flush the buffer and keep their input order.
 */
export async function* groupByKey(
  batches: AsyncIterable<ImportRow[]>,
): AsyncGenerator<ImportRow[]> {
  const sample: string[] = [];
  let bounds: string[] | undefined;
  const ranges = Array.from({ length: rangeCount }, (): ValidRow[] => []);
  let bufferedRowCount = 0;

  function* flushRanges(limit: number): Generator<ImportRow[]> {
    while (bufferedRowCount > limit) {
      const largestRange = ranges.reduce((largest, range) =>
        range.length > largest.length ? range : largest,
      );
      const rows = largestRange.splice(0, maxBlockLines);
      bufferedRowCount -= rows.length;
      yield rows;
    }
  }

  for await (const rows of batches) {
    if (rows.some(hasId)) {
      yield* flushRanges(0);
      yield rows;
    } else if (bounds) {
      const rejected = [];
      for (const row of rows) {
        if ("reason" in row) rejected.push(row);
        else ranges[findRangeIndex(normalizeUsername(row.username), bounds)]!.push(row);
      }
      bufferedRowCount += rows.length - rejected.length;
      if (rejected.length > 0) yield rejected;
      yield* flushRanges(maxBufferedRows);
    } else {
      for (const [index, row] of rows.entries()) {
        if (index % sampleStep === 0 && "username" in row)
          sample.push(normalizeUsername(row.username));
      }
      if (sample.length * sampleStep >= orderedRowCount) bounds = computeRangeBounds(sample.sort());
      yield rows;
    }
  }
  yield* flushRanges(0);
}

function computeRangeBounds(sorted: string[]): string[] {
  const getBound = (index: number) =>
    sorted[Math.floor(((index + 1) * sorted.length) / rangeCount)]!;
  return Array.from({ length: rangeCount - 1 }, (_, index) => getBound(index));
}
