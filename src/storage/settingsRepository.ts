import type { Cursor } from "./keySource.ts";

export const attachedSetting = "attached";
export const skeletonVersionSetting = "skeletonVersion";
export const lookalikeLeasePrefix = "refusingLookalikes:";
export const skeletonLeasePrefix = "usingSkeletons:";

export type LookalikeLeaseName =
  `${typeof lookalikeLeasePrefix | typeof skeletonLeasePrefix}${string}`;

export const isLeaseName = (name: string): name is LookalikeLeaseName =>
  name.startsWith(lookalikeLeasePrefix) || name.startsWith(skeletonLeasePrefix);

/** The settings that all instances on a database share. Times are on the database's clock. */
export interface SettingValues {
  /** The attached column. It is "" after a detach or a failed attach, when there is no source. */
  attached?: string;
  /** The serialized size configuration. */
  filterSize?: string;
  /** `version`, or `version@lastId` while rows are being recomputed. */
  keyVersion?: string;
  /** Like `keyVersion`. While it exists, a row written without a skeleton is pending. */
  skeletonVersion?: string;
  /** Changes with every write to the policies table. */
  policyVersion?: string;
  /** Each cursor was current no later than its `recordedAtMs`. */
  feedCheckpoints?: { cursor: Cursor; recordedAtMs: number }[];
  /** The interval starts when a reconciliation ends, or else at the first start-up. */
  reconciliation?: { intervalStartMs: number; lastReport: object | null };
  /** When one process's lease on a skeleton rule expires, in milliseconds since 1970. */
  [leaseName: LookalikeLeaseName]: number;
}

export interface Settings {
  values: SettingValues;
  /** The database's clock. */
  now: number;
}

/** Which periodic tasks have work. */
export interface MaintenanceHints {
  mayHaveExpiredClaims: boolean;
  mayHavePendingRows: boolean;
  /** A current cursor, if the feed has no change since the cursor that was passed. */
  equivalentCursor: Cursor | undefined;
}

export const unknownHints: MaintenanceHints = {
  mayHaveExpiredClaims: true,
  mayHavePendingRows: true,
  equivalentCursor: undefined,
};

export type SettingRows = { values: Record<string, string>; now: number };

type Poll<Result> = (
  cursor: Cursor | undefined,
  includesSkeletons: boolean,
) => Promise<Result & { hints: MaintenanceHints }>;

export interface SettingsRepository {
  read(): Promise<Settings>;
  /** `read`, plus the hints. Pending ASCII rows count only if `includesSkeletons`. */
  poll: Poll<Settings>;
  /** Null deletes the setting. */
  write<Name extends keyof SettingValues>(
    name: Name,
    value: NonNullable<SettingValues[Name]> | null,
  ): Promise<void>;
}

function isJsonSetting(name: string): boolean {
  return name === "feedCheckpoints" || name === "reconciliation" || isLeaseName(name);
}

export function parseSettingValues(textsByName: Record<string, string>): SettingValues {
  const entries = Object.entries(textsByName).map(([name, text]) => [
    name,
    isJsonSetting(name) ? JSON.parse(text) : text,
  ]);
  return Object.fromEntries(entries);
}

function parseSettings({ values, now }: SettingRows): Settings {
  const entries = Object.entries(values).map(([name, text]) => [
    name,
    isJsonSetting(name) ? JSON.parse(text) : text,
  ]);
  return { values: Object.fromEntries(entries), now };
}

/**
 * Converts between `SettingValues` and the text rows of a database's settings table. An embedded
 * database needs no `pollRows`, since its tasks' own queries cost no round trip.
 */
export function createSettingsRepository(
  readRows: () => Promise<SettingRows>,
  writeRow: (name: string, value: string | null) => Promise<void>,
  pollRows: Poll<SettingRows> = async () => ({ ...(await readRows()), hints: unknownHints }),
): SettingsRepository {
  return {
    read: async () => parseSettings(await readRows()),
    async poll(cursor, includesSkeletons) {
      const { hints, ...rows } = await pollRows(cursor, includesSkeletons);
      return { ...parseSettings(rows), hints };
    },
    write: (name, value) =>
      writeRow(name, value === null || typeof value === "string" ? value : JSON.stringify(value)),
  };
}
