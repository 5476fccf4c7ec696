import { openStore } from "../../src/storage/open.ts";
import { registerCleanup } from "../harness/cleanup.ts";

export async function openTestStore(database) {
  const store = await openStore({ databaseUrl: database.url });
  registerCleanup(() => store.close());
  return store;
}

export const createClaim = (username, fields = {}) => ({
  username,
  key: username.toLowerCase(),
  ...fields,
});

export const createUser = (username, fields = {}) =>
  createClaim(username, { skeleton: null, externalId: null, id: null, createdAt: null, ...fields });

export const addClaims = (store, ...add) => store.claims.commit({ remove: [], add });

export const findKeys = async (store, keys) =>
  (await store.keySource.findClaimedKeys(keys)).all.sort();

export const readScanKeys = async (scan) => (await Array.fromAsync(scan.batches())).flat().sort();

export async function scanKeys(store) {
  await using scan = await store.keySource.feed.scan(undefined, 1000);
  return { cursor: scan.cursor, keys: await readScanKeys(scan) };
}

/** Returns a function that reads the changes since its previous call, sorted. */
export async function followFeed(store) {
  let { cursor } = await scanKeys(store);
  return async (maxRows = 50_000) => {
    const result = await store.keySource.feed.read(cursor, maxRows);
    if ("resyncReason" in result) return result;
    cursor = result.cursor;
    return { added: result.added.sort(), removed: result.removed.sort() };
  };
}

export const noChanges = { added: [], removed: [] };

export const createAdditions = (...keys) => ({ added: keys, removed: [] });
