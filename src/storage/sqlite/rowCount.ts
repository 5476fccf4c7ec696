import type { Database } from "better-sqlite3";
import { maxExactRowCount, type RowCount } from "../status.ts";

const bisectionCount = 128;
const sampleSize = 500;

interface IdRange {
  firstId: number;
  lastId: number;
}

interface SampledRange extends IdRange {
  estimate: number;
  /** The number of ids after the sample. 0 if `estimate` is exact. */
  unsampledWidth: number;
}

/** SQLite stores no row count, so that of a large table is extrapolated from the density of its ids. */
export function countRows(connection: Database, table: string): RowCount {
  const rangeSql = `FROM ${table} WHERE rowid BETWEEN @firstId AND @lastId`;
  const selectSample = connection.prepare<
    IdRange & { limit: number },
    IdRange & { rowCount: number; lastSampledId: number }
  >(
    `SELECT count(*) AS rowCount, min(id) AS firstId, max(id) AS lastSampledId,
       (SELECT max(rowid) ${rangeSql}) AS lastId
     FROM (SELECT rowid AS id ${rangeSql} ORDER BY 1 LIMIT @limit)`,
  );

  /** Narrows `range`, which must contain a row, to the ids that exist. */
  function sampleRange(range: IdRange): SampledRange {
    const sample = selectSample.get({ ...range, limit: sampleSize })!;
    const { rowCount, firstId, lastId, lastSampledId } = sample;
    const estimate = (rowCount * (lastId - firstId + 1)) / (lastSampledId - firstId + 1);
    return { firstId, lastId, estimate, unsampledWidth: lastId - lastSampledId };
  }

  const allIds = { firstId: 0, lastId: Number.MAX_SAFE_INTEGER };
  const { rowCount } = selectSample.get({ ...allIds, limit: maxExactRowCount + 1 })!;
  if (rowCount <= maxExactRowCount) return { value: rowCount, isEstimate: false };

  // Imported ids can have any distribution. Bisecting the largest estimate corrects an
  // overestimate, and bisecting the widest range finds a dense cluster.
  const ranges = [sampleRange(allIds)];
  for (let index = 0; index < bisectionCount; index++) {
    const sortKey = index % 2 === 0 ? "estimate" : "unsampledWidth";
    const { firstId, lastId } = ranges.sort((a, b) => a[sortKey] - b[sortKey]).pop()!;
    const middleId = firstId + Math.floor((lastId - firstId) / 2);
    ranges.push(
      sampleRange({ firstId, lastId: middleId }),
      sampleRange({ firstId: middleId + 1, lastId }),
    );
  }
  const estimate = ranges.reduce((sum, range) => sum + range.estimate, 0);
  return { value: Math.max(rowCount, Math.round(estimate)), isEstimate: true };
}
