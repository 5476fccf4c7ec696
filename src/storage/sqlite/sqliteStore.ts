import { statSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { getErrorMessage, SetupError } from "../../errors.ts";
import type { NewClaim, NewUser } from "../claimRepository.ts";
import { createUnavailableError } from "../errors.ts";
import type { Store } from "../store.ts";
import { createSettingsRepository } from "../settingsRepository.ts";
import { type Connections, openConnections } from "./connections.ts";
import { parseCursor } from "./feedReader.ts";
import { type DatabaseFile, hasMoved, createFileMovedError, prepareFile } from "./file.ts";
import { acquireWalGuard } from "./walGuard.ts";
import type { CallWriter } from "./writerClient.ts";

/** Short enough to close a replaced file's WAL before another process starts on the new file. */
const filePollIntervalMs = 50;

/** In the order that the writer's "rows" format requires. */
const userFields = ["username", "key", "skeleton", "externalId", "id", "createdAt"] as const;

export async function openSqliteStore(path: string, canMigrate = true): Promise<Store> {
  try {
    acquireWalGuard(path);
    await prepareFile(path, canMigrate);
    return createSqliteStore({ path, inode: statSync(path).ino });
  } catch (error) {
    if (error instanceof SetupError) throw error;
    // SQLite reports only "disk I/O error" when it cannot extend the wal-index (-shm) file.
    const isFull = (error as { code?: string }).code === "SQLITE_IOERR_SHMSIZE";
    const reason = isFull ? "the disk is full" : getErrorMessage(error);
    throw new SetupError(`Cannot open the database ${path}: ${reason}`, { cause: error });
  }
}

/** Closes its connections while the file is moved, and reopens them if it is moved back. */
function createSqliteStore(file: DatabaseFile): Store {
  let connections: Connections | undefined = openConnections(file);
  // Never reads. Keeping the file open prevents a new file from reusing its inode after deletion.
  const inodeHandle = new Sqlite(file.path, { readonly: true });
  let closePromise: Promise<unknown> | undefined;

  function closeConnections(): void {
    if (connections) closePromise = Promise.allSettled([closePromise, connections.close()]);
    connections = undefined;
  }

  /** A synchronous error of `operation` becomes UNAVAILABLE. A rejection propagates unchanged. */
  async function withConnections<Result>(
    operation: (connections: Connections) => Result | Promise<Result>,
  ): Promise<Result> {
    try {
      if (!inodeHandle.open) throw new Error("The store is closed.");
      if (hasMoved(file)) {
        closeConnections();
        throw createFileMovedError(file);
      }
      return operation((connections ??= openConnections(file)));
    } catch (error) {
      throw createUnavailableError(error);
    }
  }

  const call = ((method, ...args) =>
    withConnections<unknown>(({ writer }) => writer.call(method, ...args))) as CallWriter;
  const pollFile = () => void withConnections(() => {}).catch(() => {});
  const pollTimer = setInterval(pollFile, filePollIntervalMs).unref();

  return {
    keySource: {
      feed: {
        read: (cursor, maxRows) => withConnections(({ readFeed }) => readFeed(cursor, maxRows)),
        scan: (since, maxRows) => withConnections(({ scan }) => scan(since, maxRows)),
        repair: async () =>
          (await withConnections(({ needsRepair }) => needsRepair())) && call("repairFeed"),
        async prune(cursor, signal) {
          const { position, token } = parseCursor(cursor);
          while (!signal?.aborted && (await call("pruneFeed", position, token)));
        },
      },
      getFilterMode: () => "exact",
      findClaimedKeys: (keys, _names, namespaces) =>
        withConnections(({ findClaimedKeys }) => findClaimedKeys(keys, namespaces)),
    },
    claims: {
      findClaims: (selector, query) =>
        withConnections(({ findClaims }) => findClaims(selector, query)),
      commit: (changes) => call("commit", changes),
      async insertUsers(users) {
        // A tiebreaker depends on the rows before it, which a single INSERT cannot read.
        await (users.some((user) => user.allowedDuplicate)
          ? call("commit", { remove: [], add: users as NewClaim[] })
          : call("insertUsers", ...serializeUsers(users)));
      },
      addExternalIds(users) {
        const rows = users.map((user) => [user.id, user.username, user.namespace, user.externalId]);
        return call("addExternalIds", JSON.stringify(rows));
      },
      findUsers: (...args) => withConnections(({ userReader }) => userReader.findUsers(...args)),
      listUsers: (afterId, limit, namespace) => call("listUsers", afterId, limit, namespace),
      hasNamespaces: () => call("hasNamespaces"),
      listTemporaryIds: (afterId, limit) => call("listTemporaryIds", afterId, limit),
      readIdSequence: () => call("readIdSequence"),
      advanceIdSequence: (lastId) => call("advanceIdSequence", lastId),
      deleteExpired: (now, limit) => call("deleteExpired", now, limit),
      listComputed: (afterId, limit) => call("listComputed", afterId, limit),
      updateComputed: (rows) => call("updateComputed", rows),
    },
    policies: {
      readPolicyState: () => call("readPolicyState"),
      listPolicies: (query) => call("listPolicies", query),
      listPolicyNamespaces: () => call("listPolicyNamespaces"),
      writePolicies: (policies, version) => call("writePolicies", policies, version),
    },
    settings: createSettingsRepository(
      () => withConnections(({ readSettings }) => readSettings()),
      (name, value) => call("writeSetting", name, value),
    ),
    getPipelineDepth: () => 1,
    async close() {
      clearInterval(pollTimer);
      inodeHandle.close();
      closeConnections();
      await closePromise;
    },
  };
}

/** One JSON string reaches the writer thread and SQLite much faster than the equivalent rows. */
function serializeUsers(
  users: NewUser[],
): [json: string, format: "usernames" | "rows", namespace: string | null] {
  const namespace = users[0]?.namespace ?? "";
  if (users.some((user) => (user.namespace ?? "") !== namespace)) {
    const rows = users.map((user) => [
      ...userFields.map((field) => user[field]),
      user.namespace ?? "",
    ]);
    return [JSON.stringify(rows), "rows", null];
  }
  const hasOnlyUsernames = users.every(
    (user) => (user.skeleton ?? user.externalId ?? user.id ?? user.createdAt) === null,
  );
  if (hasOnlyUsernames) {
    const json = JSON.stringify(users.map((user) => user.username));
    // SQLite's lower() computes the correct key only for ASCII.
    if (Buffer.byteLength(json) === json.length) return [json, "usernames", namespace];
  }
  const rows = users.map((user) => userFields.map((field) => user[field]));
  return [JSON.stringify(rows), "rows", namespace];
}
