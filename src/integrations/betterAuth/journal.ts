// The username changes that Dibs may not have followed yet. They are stored in Better Auth's
// `verification` table, so that any instance can complete one that a crash or an outage interrupted.
import type { DBTransactionAdapter, Where } from "better-auth";

export interface UsernameChange {
  /** Identifies the account. A new account has no id until it is written. */
  selector: { field: "id" | "username"; value: string };
  /** The name that is held, if the account is getting a new one. */
  username?: string;
  /** The name that the account is losing. */
  previousUsername?: string | null;
  /** The `externalId` of the hold, with which it can be renewed without its token. */
  holder?: string;
  holdToken?: string | undefined;
}

export interface JournalEntry {
  id: string;
  /** The serialized `UsernameChange`. */
  value: string;
  createdAt: Date;
}

const model = "verification";
const identifier = "dibs-username-change";
/** Better Auth deletes expired rows, and an entry must outlast any outage. */
const retentionMs = 365 * 86_400_000;
const maxListedEntries = 1_000;
/** A younger entry may belong to a request that is still running. */
export const abandonedAfterMs = 60_000;

const isJournalRow: Where = { field: "identifier", value: identifier };

/** Compares the value too, because another row can reuse the id of one that was rolled back. */
const selectEntry = ({ id, value }: JournalEntry): Where[] => [
  isJournalRow,
  { field: "id", value: id },
  { field: "value", value },
];

export const parseEntry = (entry: JournalEntry): UsernameChange => JSON.parse(entry.value);

export const isAbandoned = (entry: JournalEntry): boolean =>
  Date.now() - +entry.createdAt > abandonedAfterMs;

export function addEntry(
  adapter: DBTransactionAdapter,
  { selector, ...fields }: UsernameChange,
): Promise<JournalEntry> {
  const now = new Date();
  const expiresAt = new Date(+now + retentionMs);
  const value = JSON.stringify({ selector, ...fields });
  const data = { identifier, value, expiresAt, createdAt: now, updatedAt: now };
  return adapter.create<typeof data, JournalEntry>({ model, data });
}

/** Returns the oldest entries. */
export function listEntries(
  adapter: DBTransactionAdapter,
  ...where: Where[]
): Promise<JournalEntry[]> {
  return adapter.findMany({
    model,
    where: [isJournalRow, ...where],
    sortBy: { field: "createdAt", direction: "asc" },
    limit: maxListedEntries,
  });
}

/** Returns the other entries with the selector of `entry`. */
export async function listRelatedEntries(
  adapter: DBTransactionAdapter,
  entry: JournalEntry,
): Promise<JournalEntry[]> {
  const prefix = JSON.stringify({ selector: parseEntry(entry).selector }).slice(0, -1);
  const entries = await listEntries(adapter, {
    field: "value",
    operator: "starts_with",
    value: prefix,
  });
  return entries.filter(({ id, value }) => id !== entry.id && value.startsWith(prefix));
}

export async function markAbandoned(
  adapter: DBTransactionAdapter,
  entry: JournalEntry,
): Promise<void> {
  const update = { createdAt: new Date(Date.now() - 2 * abandonedAfterMs) };
  await adapter.updateMany({ model, where: selectEntry(entry), update });
}

export async function removeEntry(
  adapter: DBTransactionAdapter,
  entry: JournalEntry,
): Promise<void> {
  await adapter.deleteMany({ model, where: selectEntry(entry) });
}
