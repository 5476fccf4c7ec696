// The username changes that Dibs may not have followed yet. They are stored in Better Auth's
// `verification` table, so that any instance can complete one that a crash or an outage interrupted.
import type { DBTransactionAdapter, Where } from "better-auth";

export interface UsernameChange {
  /** Identifies the account. A new account has no id until it is written. */
  selector: { field: "id" | "username"; value: string };
  /** The name that is held, if the account is getting a new one. */
  username?: string;
  /** The `externalId` of the hold, with which it can be renewed without its token. */
  holder?: string;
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

const toWhere = (fields: Record<string, string>): Where[] =>
  Object.entries({ identifier, ...fields }).map(([field, value]) => ({ field, value }));

export function addEntry(
  adapter: DBTransactionAdapter,
  change: UsernameChange,
): Promise<JournalEntry> {
  const now = new Date();
  const expiresAt = new Date(+now + retentionMs);
  const value = JSON.stringify(change);
  const data = { identifier, value, expiresAt, createdAt: now, updatedAt: now };
  return adapter.create<typeof data, JournalEntry>({ model, data });
}

/** The oldest entries, of all changes or of those equal to `change`. */
export function listEntries(
  adapter: DBTransactionAdapter,
  change?: UsernameChange,
): Promise<JournalEntry[]> {
  return adapter.findMany({
    model,
    where: toWhere(change ? { value: JSON.stringify(change) } : {}),
    sortBy: { field: "createdAt", direction: "asc" },
    limit: maxListedEntries,
  });
}

/** Compares the value too, because another row can reuse the id of one that was rolled back. */
export async function removeEntry(
  adapter: DBTransactionAdapter,
  { id, value }: JournalEntry,
): Promise<void> {
  await adapter.deleteMany({ model, where: toWhere({ id, value }) });
}
