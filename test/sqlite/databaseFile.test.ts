import {
  chmodSync,
  copyFileSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "@jest/globals";
import Sqlite from "better-sqlite3";
import { loadOrCreateApiKey } from "../../src/cli/apiKey.ts";
import { registerCleanup, createTempDirectory } from "../harness/cleanup.ts";
import { createSqliteDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { insertName } from "../harness/rawSql.ts";
import { runDibs, serveDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";

async function createDatabaseWithUser(username) {
  const database = await createSqliteDatabase();
  const dibs = await openDibs(database);
  await dibs.registerUser({ username });
  await dibs.close();
  return database;
}

const getMode = (path) => (statSync(path).mode & 0o777).toString(8);

function getModes(directory) {
  return Object.fromEntries(
    readdirSync(directory).map((name) => [name, getMode(join(directory, name))]),
  );
}

describe("a file: URL with a query string", () => {
  const query = "?connection_limit=1";

  test("opens the file that its path names", async () => {
    const { url } = await createDatabaseWithUser("wren");
    const dibs = await openDibs({ url: url + query });
    expect(await dibs.usernameAvailable("wren")).toMatchObject({ available: false });
  });

  test("opens an existing file whose name includes the query string", async () => {
    const { url, path } = await createDatabaseWithUser("wren");
    renameSync(path, path + query);
    const dibs = await openDibs({ url: url + query });
    expect(await dibs.usernameAvailable("wren")).toMatchObject({ available: false });
  });

  test("is refused when both files exist", async () => {
    const { url, path } = await createDatabaseWithUser("wren");
    copyFileSync(path, path + query);
    await expect(openDibs({ url: url + query })).rejects.toThrow(
      `matches two files, "${path}" and "${path}${query}"`,
    );
  });
});

describe("another application's database", () => {
  const usersSql = "CREATE TABLE users (name TEXT); INSERT INTO users VALUES ('wren')";
  const prismaSql = `CREATE TABLE _prisma_migrations (migration_name TEXT);
    INSERT INTO _prisma_migrations VALUES ('0001_initial'); ${usersSql}`;

  test.each([
    ["with a rollback journal", usersSql],
    ["in WAL mode", `PRAGMA journal_mode = WAL; ${usersSql}`],
    ["with a Prisma migration of the same name", prismaSql],
  ])("%s is refused and not modified", async (_, sql) => {
    const database = await createSqliteDatabase();
    new Sqlite(database.path).exec(sql).close();
    chmodSync(database.path, 0o644);
    const originalBytes = readFileSync(database.path);
    await expect(openDibs(database)).rejects.toThrow(/is not a Dibs database .*users/);
    expect(readFileSync(database.path).equals(originalBytes)).toBe(true);
    expect(getModes(dirname(database.path))).toEqual({ "dibs.db": "644" });
  });

  test("with a WAL left by a crash is refused and not checkpointed", async () => {
    const [live, crashed] = [await createSqliteDatabase(), await createSqliteDatabase()];
    const connection = new Sqlite(live.path).exec(`PRAGMA journal_mode = WAL; ${usersSql}`);
    registerCleanup(() => connection.close());
    const suffixes = ["", "-wal"];
    for (const suffix of suffixes) copyFileSync(live.path + suffix, crashed.path + suffix);
    const readFiles = () => suffixes.map((suffix) => readFileSync(crashed.path + suffix, "hex"));
    const originalFiles = readFiles();
    await expect(openDibs(crashed)).rejects.toThrow("is not a Dibs database");
    expect(readFiles()).toEqual(originalFiles);
  });
});

describe("file permissions", () => {
  test("a new data directory and its files are private to their owner", async () => {
    const dataDir = join(createTempDirectory(), "data");
    await serveDibs({ DIBS_DATA_DIR: dataDir });
    expect(getMode(dataDir)).toBe("700");
    expect(getModes(dataDir)).toEqual({
      "dibs.db": "600",
      "dibs.db-owner": "600",
      "dibs.db-shm": "600",
      "dibs.db-wal": "600",
      "filter.snapshot": "600",
    });
  });

  test("a data directory created for the API key is private", () => {
    const dataDir = join(createTempDirectory(), "data");
    loadOrCreateApiKey(dataDir);
    expect(getMode(dataDir)).toBe("700");
  });

  test("a data directory created for the snapshot is private", async () => {
    const dataDir = join(createTempDirectory(), "data");
    await openDibs(await createSqliteDatabase(), { dataDir });
    expect(getMode(dataDir)).toBe("700");
  });

  test("existing files lose world access and keep group access", async () => {
    const database = await createSqliteDatabase();
    await openDibs(database);
    const directory = dirname(database.path);
    for (const name of readdirSync(directory)) chmodSync(join(directory, name), 0o664);
    await openDibs(database);
    expect(getModes(directory)).toEqual({
      "dibs.db": "660",
      "dibs.db-owner": "660",
      "dibs.db-shm": "660",
      "dibs.db-wal": "660",
    });
  });
});

describe("beside a running server, the database file without its WAL", () => {
  async function readKeysWithoutWal(database) {
    const copy = await createSqliteDatabase();
    copyFileSync(database.path, copy.path);
    // A copy taken during a checkpoint may not open.
    const rows = await copy.sql("SELECT key FROM claims ORDER BY key").catch(() => []);
    return rows.map((row) => row.key).join();
  }

  test("contains imported rows when the import exits", async () => {
    const database = await createSqliteDatabase();
    // An idle connection keeps the WAL open as a server does, and never checkpoints.
    await (await openDibs(database)).close();
    const connection = new Sqlite(database.path).exec("SELECT 1 FROM claims");
    registerCleanup(() => connection.close());
    const inputPath = join(createTempDirectory(), "names.txt");
    writeFileSync(inputPath, "wren\nfinch\n");
    const result = await runDibs(["import", inputPath], { DIBS_DATABASE_URL: database.url });
    expect(result).toMatchObject({ status: 0 });
    expect(await readKeysWithoutWal(database)).toBe("finch,wren");
  });

  test("receives rows written by direct SQL", async () => {
    const database = await createSqliteDatabase();
    await serveDibs({ DIBS_DATABASE_URL: database.url });
    // Two rounds, so that a single checkpoint at start-up cannot satisfy the test.
    await insertName(database, "wren");
    await waitUntil(async () => (await readKeysWithoutWal(database)) === "wren", 15_000);
    await insertName(database, "finch");
    await expect(
      waitUntil(async () => (await readKeysWithoutWal(database)) === "finch,wren", 15_000),
    ).resolves.toBe(true);
  });
});
