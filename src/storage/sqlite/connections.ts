import Sqlite from "better-sqlite3";
import { createCachedFeedReader } from "./feedReader.ts";
import { type DatabaseFile, hasMoved } from "./file.ts";
import { prepareClaimLookup, prepareKeyLookup } from "./lookups.ts";
import { openScan } from "./scan.ts";
import { needsRepair } from "./triggers.ts";
import { createUserReader } from "./userReader.ts";
import { acquireWalGuard } from "./walGuard.ts";
import { createWriterClient } from "./writerClient.ts";

export type Connections = ReturnType<typeof openConnections>;

/** This thread only reads: `reader` serves checks, and `scanner` holds a scan's long snapshot. */
export function openConnections(file: DatabaseFile) {
  const walGuard = acquireWalGuard(file.path);
  using cleanupOnError = new DisposableStack();
  function openReader(cacheKiB: number): Sqlite.Database {
    const connection = new Sqlite(file.path, { fileMustExist: true, timeout: 100 });
    cleanupOnError.defer(() => void connection.close());
    return connection.exec(`PRAGMA query_only = ON; PRAGMA cache_size = -${cacheKiB}`);
  }
  const [reader, scanner] = [openReader(262_144), openReader(2_048)];
  const settings = reader.prepare<[], [string, string]>("SELECT name, value FROM settings").raw();
  const queries = {
    findClaimedKeys: prepareKeyLookup(reader),
    findClaims: prepareClaimLookup(reader),
    readFeed: createCachedFeedReader(reader),
    readSettings: () => ({ values: Object.fromEntries(settings.all()), now: Date.now() }),
    needsRepair: () => needsRepair(reader),
    scan: openScan.bind(undefined, scanner),
  };
  walGuard.recordOwner();
  cleanupOnError.move();
  const writer = createWriterClient(file);
  const userReader = createUserReader(file.path);

  async function close(): Promise<void> {
    scanner.close();
    await userReader.close();
    await writer.close();
    try {
      // The WAL keeps its path when the file moves. Its commits must reach the moved file, and
      // must not be replayed onto the next file at that path.
      if (hasMoved(file) && walGuard.ownsWal())
        reader.exec("PRAGMA busy_timeout = 2000; PRAGMA wal_checkpoint(TRUNCATE)");
    } finally {
      reader.close();
    }
    walGuard.release();
  }

  return { ...queries, userReader, writer, close };
}
