import { chmodSync, mkdirSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** Creates an empty file unless `path` exists. SQLite copies its mode to the -wal and -shm files. */
export function createPrivateFile(path: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  try {
    // Never open an existing database: closing any descriptor releases this process's POSIX locks.
    writeFileSync(path, "", { flag: "wx", mode: 0o600 });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
}

/** Clears the "other" permission bits. The group bits remain, so that operators can share access. */
export function revokeWorldAccess(path: string): void {
  const target = realpathSync(path);
  for (const suffix of ["", "-wal", "-shm", "-owner"]) {
    try {
      const { mode } = statSync(target + suffix);
      if (mode & 0o007) chmodSync(target + suffix, mode & 0o7770);
    } catch {
      // The file does not exist, or its mode is for another user or the file system to decide.
    }
  }
}
