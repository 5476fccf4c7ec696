import { backfillClaims } from "../maintenance/backfill.ts";
import { type DatabaseOptions, openStore } from "../storage/open.ts";
import { createReadOnlyError } from "../storage/errors.ts";
import type { Store } from "../storage/store.ts";

/** Opens a database that keeps its own users, as import and export need. */
export async function openWritableStore(
  options: DatabaseOptions,
): Promise<Store & AsyncDisposable> {
  const store = await openStore(options);
  try {
    if ((await store.settings.read()).values.attached !== undefined) throw createReadOnlyError();
    // An import relies on the unique index, which needs current keys.
    await backfillClaims(store, null);
    return Object.assign(store, { [Symbol.asyncDispose]: () => store.close() });
  } catch (error) {
    await store.close();
    throw error;
  }
}
