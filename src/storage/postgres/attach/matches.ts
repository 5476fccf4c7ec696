import { normalizeUsername } from "../../../policy/normalization.ts";
import { encodeFilterKey } from "../../keyCodec.ts";
import type { ClaimedKeys } from "../../keySource.ts";

/** The result of `dibs.find_in_sources`. Its indexes into the requested keys start at 1. */
export interface AttachedMatches {
  matched: number[];
  /** Stored values that may have the requested key. SQL cannot compute the key of non-ASCII text. */
  candidates: [index: number, value: string][];
}

export function toClaimedKeys(
  { matched, candidates }: AttachedMatches,
  keys: string[],
  namespaces: readonly string[] | undefined,
): ClaimedKeys {
  const indexes = new Set(matched);
  for (const [index, value] of candidates) {
    if (normalizeUsername(value) === keys[index - 1]) indexes.add(index);
  }
  const all = Array.from(indexes, (index) =>
    encodeFilterKey("key", keys[index - 1]!, namespaces?.[index - 1] ?? ""),
  );
  return { all, temporary: [], isAttached: true };
}
