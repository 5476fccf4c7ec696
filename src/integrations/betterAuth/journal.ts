// Pending username changes, stored in Better Auth's `verification` table so that any instance can
// complete a change that a crash interrupted.
import { type AuthContext, getCurrentAdapter } from "better-auth";

export interface Account {
  id: string;
  email: string;
  username?: string | null | undefined;
}

/** A write to an account that Dibs has not followed yet. */
export interface UsernameChange {
  /** Identifies the account. A new account has no id yet. */
  selector: { field: keyof Account; value: string };
  /** Omitted if the account is losing its name. */
  username?: string | undefined;
  holdToken?: string | undefined;
}

export interface JournalEntry extends UsernameChange {
  id: string;
  createdAtMs: number;
}

export interface Journal {
  /** Joins the caller's transaction, if there is one. */
  add(change: UsernameChange): Promise<JournalEntry>;
  /** The oldest entries. */
  list(): Promise<JournalEntry[]>;
  remove(entry: JournalEntry): Promise<void>;
}

interface VerificationRow {
  id: string;
  value: string;
  createdAt: Date;
}

const model = "verification";
const identifier = "dibs-username-change";
/** Better Auth deletes expired rows, and an entry must outlast any outage. */
const retentionMs = 365 * 86_400_000;
const maxListedEntries = 1_000;

function toEntry({ id, value, createdAt }: VerificationRow): JournalEntry {
  return { ...JSON.parse(value), id, createdAtMs: +createdAt };
}

export function createJournal(adapter: AuthContext["adapter"]): Journal {
  return {
    async add(change) {
      const now = new Date();
      const expiresAt = new Date(+now + retentionMs);
      const value = JSON.stringify(change);
      const data = { identifier, value, expiresAt, createdAt: now, updatedAt: now };
      const transaction = await getCurrentAdapter(adapter);
      return toEntry(await transaction.create<typeof data, VerificationRow>({ model, data }));
    },
    async list() {
      const rows = await adapter.findMany<VerificationRow>({
        model,
        where: [{ field: "identifier", value: identifier }],
        sortBy: { field: "createdAt", direction: "asc" },
        limit: maxListedEntries,
      });
      return rows.map(toEntry);
    },
    remove: ({ id }) => adapter.delete({ model, where: [{ field: "id", value: id }] }),
  };
}
