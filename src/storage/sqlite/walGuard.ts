import { existsSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";

// SQLite pairs a database with its WAL by name only, and would replay the WAL onto a replacement
// file. To prevent that corruption, an owner file records which database the WAL belongs to.

/** The file identities of the WAL (`log`) and its database (`owner`). The keys are persisted. */
type WalOwnerRecord = Record<"log" | "owner", string>;

/** The birth time distinguishes a file from a later one that reuses its inode. */
function getFileIdentity(path: string): string | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats && `${stats.ino} ${stats.birthtimeMs}`;
}

/** Call before opening the database at `path`. Throws if the WAL belongs to another file. */
export function acquireWalGuard(path: string) {
  // SQLite keeps the WAL beside a symbolic link's target.
  const target = existsSync(path) ? realpathSync(path) : path;
  const [walPath, ownerPath] = [`${target}-wal`, `${target}-owner`];

  function readOwner(): string | undefined {
    try {
      const record = JSON.parse(readFileSync(ownerPath, "utf8")) as WalOwnerRecord;
      return record.log === getFileIdentity(walPath) ? record.owner : undefined;
    } catch {
      return undefined;
    }
  }

  // Read the record first: an instance that starts concurrently may be creating both files.
  const initialOwner = readOwner();
  const owner = getFileIdentity(target);
  if (initialOwner !== undefined && initialOwner !== owner) {
    throw new Error(
      `${walPath} belongs to a file that was moved, deleted or replaced. Restore that file, ` +
        `or if this is a copy of it, delete ${ownerPath}. To discard its latest writes instead, ` +
        "stop every instance and delete the -wal and -shm files.",
    );
  }
  const ownsWal = (): boolean => (readOwner() ?? owner) === owner;

  return {
    ownsWal,

    /** Call after a connection's first read, which creates the WAL. */
    recordOwner(): void {
      const log = getFileIdentity(walPath);
      if (!log || !owner || readOwner() === owner) return;
      try {
        const record: WalOwnerRecord = { log, owner };
        writeFileSync(ownerPath, JSON.stringify(record), { mode: statSync(target).mode & 0o660 });
      } catch {
        // A full disk must not prevent checks.
      }
    },

    /** Call after closing. The owner file remains while the WAL has commits or may receive more. */
    release(): void {
      const wal = statSync(walPath, { throwIfNoEntry: false });
      if (!wal || (wal.size === 0 && getFileIdentity(target) !== owner && ownsWal()))
        rmSync(ownerPath, { force: true });
    },
  };
}
