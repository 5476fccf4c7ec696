import { keyVersion, maxUsernameCodeUnits, normalizeUsername } from "../policy/normalization.ts";
import { confusableRule, type SkeletonRule } from "../policy/skeletonRule.ts";
import type { ComputedColumns } from "../storage/claimRepository.ts";
import type { SettingValues } from "../storage/settingsRepository.ts";

export type VersionSetting = "keyVersion" | "skeletonVersion";

/** Returns each outdated setting, with its value once every row that is not pending has been recomputed. */
export function getOutdatedVersions(
  values: SettingValues,
  rule: SkeletonRule | null,
): [name: VersionSetting, version: string][] {
  const versions: [VersionSetting, string][] = [["keyVersion", String(keyVersion)]];
  if (rule) versions.push(["skeletonVersion", rule.version]);
  return versions.filter(([name, version]) => values[name] !== version);
}

export function computeColumns(
  { id, username, key }: ComputedColumns,
  rule = confusableRule,
): ComputedColumns {
  // No valid name can match such a username, and its computed key could overflow an index entry.
  if (username.trim().length > maxUsernameCodeUnits) return { id, username, key, skeleton: null };
  const computedKey = normalizeUsername(username);
  return { id, username, key: computedKey, skeleton: rule.computeSkeleton(username, computedKey) };
}
