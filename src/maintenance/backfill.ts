import { parseSkeletonRule, type SkeletonRule } from "../policy/skeletonRule.ts";
import {
  computeColumns,
  getOutdatedVersions,
  type VersionSetting,
} from "../registry/computedColumns.ts";
import type { Store } from "../storage/store.ts";

const batchSize = 2_000;

type StopSignal = Pick<AbortSignal, "aborted">;

/** A process with no rule of its own must still store skeletons that the next one can use. */
async function readStoredRule({ settings }: Store): Promise<SkeletonRule> {
  const { skeletonVersion = "" } = (await settings.read()).values;
  return parseSkeletonRule(skeletonVersion.split("@")[0]!);
}

/**
 * Updates stored keys and skeletons in batches: every row if a version setting is outdated, then
 * the pending rows. It is resumable, and several instances may run it concurrently.
 * The caller must hold a lease on `rule`.
 */
export async function backfillClaims(
  store: Store,
  rule: SkeletonRule | null,
  signal?: StopSignal,
): Promise<void> {
  const { values } = await store.settings.read();
  for (const [name, version] of getOutdatedVersions(values, rule)) {
    await backfillTable(
      store,
      rule ?? (await readStoredRule(store)),
      name,
      version,
      values[name],
      signal,
    );
  }
  const scope = rule ? "skeletons" : "keys";
  while (!signal?.aborted) {
    const { pending = [] } = await store.claims.findClaims({}, { scope, limit: batchSize });
    if (pending.length === 0) return;
    const batchRule = rule ?? (await readStoredRule(store));
    const updatedCount = await store.claims.updateComputed(
      pending.map((row) => computeColumns(row, batchRule)),
    );
    if (updatedCount === 0 || pending.length < batchSize) return;
  }
}

/** Skips pending rows. Until the last batch, the setting's value is `version@lastId`. */
async function backfillTable(
  { claims, settings }: Store,
  rule: SkeletonRule,
  settingName: VersionSetting,
  version: string,
  storedValue: string | undefined,
  signal: StopSignal | undefined,
): Promise<void> {
  if (signal?.aborted) return;
  const [storedVersion, storedLastId] = storedValue?.split("@") ?? [];
  if (Number.parseInt(storedVersion ?? "") > Number.parseInt(version)) {
    throw new Error(`The database has ${settingName} ${storedVersion}; upgrade this instance.`);
  }
  const includesSkeletons = settingName === "skeletonVersion";
  let lastId = storedVersion === version ? Number(storedLastId) : 0;
  await settings.write(settingName, `${version}@${lastId}`);
  // Waits for any write that began before the setting existed, and so marks no row as pending.
  if (includesSkeletons) await claims.updateComputed([]);
  while (!signal?.aborted) {
    const rows = await claims.listComputed(lastId, batchSize);
    const updates = rows.flatMap((row) => {
      if (row.pending) return [];
      const computed = computeColumns(row, rule);
      const isOutdated =
        computed.key !== row.key || (includesSkeletons && computed.skeleton !== row.skeleton);
      return isOutdated ? [computed] : [];
    });
    // The next run resumes at this batch.
    if (updates.length > 0 && (await claims.updateComputed(updates)) < updates.length) {
      throw new Error(`Cannot recompute claims after id ${lastId}: a row is locked or renamed.`);
    }
    if (rows.length < batchSize) return settings.write(settingName, version);
    lastId = rows.at(-1)!.id;
    await settings.write(settingName, `${version}@${lastId}`);
  }
}
