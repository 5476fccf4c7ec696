import { normalizeUsername } from "../../../policy/normalization.ts";
import { encodeFilterKey } from "../../keyCodec.ts";
import type { Cursor, FilterMode } from "../../keySource.ts";

/**
 * Returns the result of `dibs.get_filter_mode()`, stored as a cursor's last field. It holds for as long as
 * the cursor is valid, because the fingerprint covers every input of that function.
 */
export function getFilterMode(cursor: Cursor): FilterMode {
  return cursor.slice(cursor.lastIndexOf(" ") + 1) as FilterMode;
}

const notPrintableAscii = /[^ -~]/;

/** An attached table's trigger folds only ASCII, which keeps the application's writes cheap. */
function toKey(value: string): string {
  return notPrintableAscii.test(value) ? normalizeUsername(value) : value;
}

/** Converts feed entries in the format of `dibs.build_entry_sql`, unless `mode` is exact. */
export function toFilterKeys(entries: string[], mode: FilterMode): string[] {
  if (mode === "exact") return entries;
  return entries.map((entry) => {
    const separatorIndex = entry.indexOf("N");
    if (separatorIndex < 0) return toKey(entry);
    const namespace = entry.slice(separatorIndex + 1);
    return encodeFilterKey("key", toKey(entry.slice(0, separatorIndex)), namespace);
  });
}
