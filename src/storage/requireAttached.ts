import { createUnavailableError } from "./errors.ts";
import type { KeySource } from "./keySource.ts";

/**
 * Wraps `keySource` so that no check uses the claims table. Each lookup and cursor identifies its
 * source, so a `detach --use-claims` takes effect at once and not at the next settings refresh.
 */
export function requireAttachedSource(keySource: KeySource): KeySource {
  return {
    feed: keySource.feed,
    getFilterMode(cursor) {
      const mode = keySource.getFilterMode(cursor);
      return mode === "exact" ? "bypass" : mode;
    },
    async findClaimedKeys(...args) {
      const claimed = await keySource.findClaimedKeys(...args);
      if (claimed.isAttached) return claimed;
      throw createUnavailableError(
        new Error("DIBS_REQUIRE_ATTACHED is set, but no table is attached. Run dibs attach."),
      );
    },
  };
}
