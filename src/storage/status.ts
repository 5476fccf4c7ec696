import { type AppliedMigration, getPendingMigrations } from "./migrate.ts";
import type { SourceStatus } from "./postgres/attach/status.ts";
import type { SettingValues } from "./settingsRepository.ts";

/** A larger table's row count is estimated, so that the duration is independent of its size. */
export const maxExactRowCount = 100_000;

export interface RowCount {
  value: number;
  isEstimate: boolean;
}

export interface SchemaStatus {
  /** The name of the last applied migration. */
  version: string | null;
  pendingMigrations: string[];
}

export interface DatabaseContents {
  settings: SettingValues;
  /** `rowCount` is that of the whole table, whatever the predicate. Null if the source has a problem. */
  sources: (SourceStatus & { rowCount: RowCount | null })[];
  /** `claims` includes holds and cooldowns. */
  rowCounts: Record<"claims" | "holds" | "cooldowns" | "policies", RowCount>;
  feed: { rowCount: RowCount; sizeBytes: number | null; areTriggersValid: boolean };
}

export interface DatabaseStatus {
  /** `location` contains no credentials. */
  database: { kind: "sqlite" | "postgres"; version: string; location: string; sizeBytes: number };
  schema: SchemaStatus;
  /** Null while a migration is pending. */
  contents: DatabaseContents | null;
}

export function getSchemaStatus(
  kind: DatabaseStatus["database"]["kind"],
  applied: AppliedMigration[],
): SchemaStatus {
  const appliedNames = applied.map(({ name }) => name).toSorted();
  return {
    version: appliedNames.at(-1) ?? null,
    pendingMigrations: getPendingMigrations(kind, applied),
  };
}
