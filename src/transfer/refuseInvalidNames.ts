import { SetupError } from "../errors.ts";
import type { Policy } from "../policy/policy.ts";
import type { ImportRow } from "../registry/importer.ts";

const sampleSize = 1_000;
const maxInvalidFraction = 0.9;

/**
 * Throws before the first usable row is passed on if nearly all of the first names are malformed,
 * which means the wrong file or column. A row with a dibsId comes from Dibs, so it counts as valid.
 */
export async function* refuseInvalidNames(
  batches: AsyncIterable<ImportRow[]>,
  getPolicy: (namespace: string) => Policy,
): AsyncGenerator<ImportRow[]> {
  let isSampled = false;
  for await (const rows of batches) {
    if (!isSampled) {
      const sample = rows.filter((row) => "username" in row).slice(0, sampleSize);
      const refusals = sample
        .flatMap(
          ({ id, username, namespace }) =>
            (id === null && getPolicy(namespace).validateUsername(username).refusal) || [],
        )
        .filter(({ code }) => code === "INVALID" || code === "TOO_LONG");
      isSampled = sample.length > 0;
      // The values are not shown: they may be password hashes.
      if (isSampled && refusals.length >= sample.length * maxInvalidFraction) {
        throw new SetupError(
          `${refusals.length} of the first ${sample.length} names are invalid ` +
            `(${JSON.stringify(refusals[0]!.message)}), so no user was stored. Check the file, ` +
            "--column, --alphabet and --pattern, or store them as they are with --allow-off-policy.",
        );
      }
    }
    yield rows;
  }
}
