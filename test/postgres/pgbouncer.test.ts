import { expect, test } from "@jest/globals";
import { silentLog } from "../../src/log.ts";
import { attach, detach } from "../../src/storage/postgres/attach/commands.ts";
import { createPostgresDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { connect } from "./connect.ts";
import { checkConcurrentWrites } from "./history.ts";
import { pgBouncerPath, startPgBouncer } from "./pgbouncer.ts";

const isInstalled = pgBouncerPath && process.env.DIBS_TEST_POSTGRES_URL;

describeIfAvailable(isInstalled, "PgBouncer and PostgreSQL")(
  "PostgreSQL behind PgBouncer in transaction mode",
  () => {
    test("three instances start at once and stay consistent, leaking no session state", async () => {
      const database = await createPostgresDatabase();
      const pooled = await startPgBouncer(database);
      const instances = await Promise.all([1, 2, 3].map(() => openDibs(pooled)));
      await checkConcurrentWrites(database, instances);
      expect((await instances[0].users({ first: 3 })).nodes).toHaveLength(3);
      await Promise.all(instances.map((dibs) => dibs.close()));

      const sql = await connect(pooled);
      for (let connectionIndex = 0; connectionIndex < 4; connectionIndex++) {
        const sessionState = await sql(`
        SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
        UNION ALL SELECT name FROM pg_prepared_statements
        UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()`);
        expect(sessionState).toEqual([]);
      }
    });

    test("attach and detach work", async () => {
      const database = await createPostgresDatabase();
      await database.sql("CREATE TABLE users AS SELECT 'Grace' AS name");
      const { url } = await startPgBouncer(database);
      await attach({ url, table: "users", column: "name", log: silentLog });
      const dibs = await openDibs({ url });
      expect((await dibs.usernameAvailable("grace")).available).toBe(false);
      await detach({ url, useClaims: true, log: silentLog });
      expect((await dibs.usernameAvailable("grace")).available).toBe(true);
    });
  },
);
