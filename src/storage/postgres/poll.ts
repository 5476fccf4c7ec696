import type { Cursor } from "../keySource.ts";
import { type MaintenanceHints, type SettingRows, unknownHints } from "../settingsRepository.ts";
import type { ReadExecutor } from "./connections.ts";
import { type FeedRow, toChangeFeedResult } from "./scan.ts";

export const settingsSql = `
  SELECT coalesce(json_object_agg(name, value), '{}') AS values,
    floor(date_part('epoch', clock_timestamp()) * 1000) AS now
  FROM dibs.settings`;

type HintsJson = Omit<MaintenanceHints, "equivalentCursor"> & { feedRead: FeedRow["read"] };

/** Reads the settings and the maintenance hints with one statement. */
export async function pollDatabase(
  read: ReadExecutor,
  cursor: Cursor | undefined,
  includesSkeletons: boolean,
): Promise<SettingRows & { hints: MaintenanceHints }> {
  const [row] = await read<SettingRows & { hints: HintsJson | null }>({
    text: `SELECT *, dibs.get_maintenance_hints($1, $2) AS hints FROM (${settingsSql}) AS settings`,
    values: [cursor, includesSkeletons],
  });
  const { hints, ...settingRows } = row!;
  if (!hints) return { ...settingRows, hints: unknownHints };
  const { feedRead, ...flags } = hints;
  const result =
    cursor === undefined ? undefined : toChangeFeedResult([{ read: feedRead }], cursor);
  const equivalentCursor = result && "cursor" in result ? result.cursor : undefined;
  return { ...settingRows, hints: { ...flags, equivalentCursor } };
}
