import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { registerCleanup } from "../harness/cleanup.ts";
import { createPostgresDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { findPostgres, startPostgres } from "../harness/postgresServer.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { followFeed, openTestStore, scanKeys } from "../storage/helpers.ts";
import { connect, getInsertSql, runProgram } from "./connect.ts";

async function startDedicatedServer(binDirectory) {
  const server = await startPostgres({}, binDirectory);
  registerCleanup(server.remove);
  return server;
}

/** pg_dump refuses a server that is newer than itself. */
const startDumpableServer = () => startDedicatedServer(findPostgres("pg_dump"));

const otherHistoryResult = { resyncReason: "the database has restarted, or is another one" };
const runPsql = (url, script) => runProgram("psql", ["-X", "-v", "ON_ERROR_STOP=1", url], script);

/** Until the filter is active again, each check must be correct or fail. */
function waitUntilRebuilt(dibs, taken) {
  return waitUntil(async () => {
    const results = await dibs.usernamesAvailable([...taken, "nobody"]).catch((error) => {
      expect(error.code).toBe("UNAVAILABLE");
    });
    if (!results) return false;
    expect(results.filter((result) => result.available).map((result) => result.username)).toEqual([
      "nobody",
    ]);
    return results.at(-1).answeredBy === "FILTER";
  });
}

describeIfAvailable(findPostgres(), "PostgreSQL's server programs")(
  "PostgreSQL restarts, restores and copies",
  () => {
    test("COPY is in the feed", async () => {
      const database = await createPostgresDatabase();
      const read = await followFeed(await openTestStore(database));
      runPsql(
        database.url,
        "COPY dibs.claims (username, key) FROM STDIN;\nAda\tada\nBob\tbob\n\\.\n",
      );
      expect(await read()).toEqual({ added: ["ada", "bob"], removed: [] });
    });

    test.each(["fast", "immediate"])("a restart loses nothing (%s stop)", async (mode) => {
      const server = await startDedicatedServer();
      const dibs = await openDibs(server);
      await dibs.registerUser({ username: "before" });
      server.stop(mode);
      await expect(dibs.usernameAvailable("nobody")).rejects.toMatchObject({ code: "UNAVAILABLE" });
      server.start();
      runPsql(server.url, getInsertSql("afterwards"));
      await waitUntilRebuilt(dibs, ["before", "afterwards"]);
    });

    test("a backend's crash invalidates every cursor, although the server's start time is unchanged", async () => {
      const server = await startDedicatedServer();
      const store = await openTestStore(server);
      const dibs = await openDibs(server);
      await dibs.registerUser({ username: "before" });
      const crashingSql = await connect(server);
      // These transaction ids never reach the WAL, so they are reused after recovery.
      for (let n = 0; n < 30; n++)
        await crashingSql("BEGIN; SELECT pg_current_xact_id(); ROLLBACK");
      const read = await followFeed(store);
      await dibs.usernameAvailable("nobody");
      const backendInfoSql =
        "SELECT pg_backend_pid() AS pid, pg_postmaster_start_time()::TEXT AS started";
      const [before] = await crashingSql(backendInfoSql);

      process.kill(before.pid, "SIGKILL");
      const sql = await waitUntil(async () => {
        const newConnection = await connect(server).catch(() => undefined);
        const backendRows = await newConnection?.(
          `SELECT FROM pg_stat_activity WHERE pid = ${before.pid}`,
        ).catch(() => undefined);
        return backendRows?.length === 0 && newConnection;
      });
      expect((await sql(backendInfoSql))[0].started).toBe(before.started);
      const names = Array.from({ length: 30 }, (_, n) => `after${n}`);
      for (const name of names) await sql(getInsertSql(name));
      expect(await waitUntil(() => read().catch(() => undefined))).toEqual(otherHistoryResult);
      await waitUntilRebuilt(dibs, ["before", ...names]);
    });

    test("a dump's changes are never replayed when a younger server reaches their ids", async () => {
      const [older, younger] = [await startDumpableServer(), await startDumpableServer()];
      const original = await openTestStore(older);
      runPsql(older.url, "SELECT pg_current_xact_id();\n".repeat(300));
      runPsql(
        older.url,
        `${getInsertSql("ada", "bob")}; DELETE FROM dibs.claims WHERE key = 'bob'`,
      );
      const { cursor } = await scanKeys(original);
      runPsql(younger.url, runProgram("pg_dump", [older.url]));

      const restored = await openTestStore(younger);
      expect(await restored.keySource.feed.read(cursor, 100)).toEqual(otherHistoryResult);
      await restored.keySource.feed.repair();
      const read = await followFeed(restored);
      runPsql(younger.url, `${"SELECT pg_current_xact_id();\n".repeat(600)}${getInsertSql("cy")}`);
      expect(await read()).toEqual({ added: ["cy"], removed: [] });
      expect((await scanKeys(restored)).keys).toEqual(["ada", "cy"]);
    });

    test("a dump restored under a running instance makes a deleted name taken again", async () => {
      const database = await startDumpableServer();
      const dibs = await openDibs(database);
      await dibs.registerUser({ username: "grace" });
      const dump = runProgram("pg_dump", ["--clean", "--if-exists", "--schema=dibs", database.url]);
      await dibs.deleteUser({ username: "grace" });
      runProgram("psql", ["-X1", "-v", "ON_ERROR_STOP=1", "-f", "-", database.url], dump);
      await waitUntilRebuilt(dibs, ["grace"]);
      expect((await dibs.registerUser({ username: "linus" })).created).toBe(true);
    });

    test("a copy of the database invalidates cursors, although its transaction ids are equal", async () => {
      const server = await startDedicatedServer();
      const getDatabaseUrl = (pathname) => Object.assign(new URL(server.url), { pathname }).href;
      runPsql(server.url, "CREATE DATABASE original");
      const original = await openTestStore({ url: getDatabaseUrl("original") });
      const { cursor } = await scanKeys(original);
      await original.close();
      runPsql(server.url, "CREATE DATABASE copy TEMPLATE original");
      const copy = await openTestStore({ url: getDatabaseUrl("copy") });
      expect(await copy.keySource.feed.read(cursor, 100)).toEqual(otherHistoryResult);
    });

    test("a standby is refused", async () => {
      const server = await startDedicatedServer();
      const store = await openTestStore(server);
      server.stop();
      writeFileSync(join(server.directory, "data/standby.signal"), "");
      server.start();
      await expect(openTestStore(server)).rejects.toThrow(
        "it is a standby. Connect to the primary.",
      );
      await expect(store.keySource.findClaimedKeys(["ada"])).rejects.toMatchObject({
        code: "UNAVAILABLE",
        cause: { message: expect.stringContaining("standby") },
      });
    });
  },
);
