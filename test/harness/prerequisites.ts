import { describe } from "@jest/globals";

/** Returns `describe`, or a variant that skips if `prerequisite` is missing. Throws instead in CI. */
export function describeIfAvailable(isAvailable, prerequisite) {
  if (isAvailable) return describe;
  if (process.env.CI) throw new Error(`These tests need ${prerequisite}, and CI skips nothing.`);
  return (name, tests) => {
    process.stderr.write(`Skipped "${name}": it needs ${prerequisite}.\n`);
    describe.skip(name, tests);
  };
}
