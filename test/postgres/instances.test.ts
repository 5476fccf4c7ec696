import { globSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { describePostgres, createPostgresDatabase } from "../harness/databases.ts";
import { freezeQueueClock, openDibs } from "../harness/library.ts";
import { runDibs, serveDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { openTestStore } from "../storage/helpers.ts";
import { connect, createRole, getInsertSql, setDefault } from "./connect.ts";
import { checkConcurrentWrites } from "./history.ts";
import { createFaultProxy } from "./proxy.ts";

describePostgres("instances on one PostgreSQL database", () => {
  test.each(["read committed", "serializable"])(
    "three instances and direct SQL stay consistent under %s",
    async (isolation) => {
      const database = await createPostgresDatabase();
      await setDefault(database, `default_transaction_isolation = '${isolation}'`);
      const instances = await Promise.all([1, 2, 3].map(() => openDibs(database)));
      await setDefault(database, "default_transaction_isolation = 'read committed'");
      const longTransactionSql = await connect(database);
      await longTransactionSql(`BEGIN; ${getInsertSql("uncommitted")}`);
      await checkConcurrentWrites(database, instances);
    },
  );

  test("can start concurrently on an empty database, with no superuser", async () => {
    const database = await createPostgresDatabase();
    const dibs = await createRole(database);
    await database.sql(
      `GRANT CREATE ON DATABASE ${new URL(database.url).pathname.slice(1)} TO ${dibs.role}`,
    );
    const stores = await Promise.all(Array.from({ length: 8 }, () => openTestStore(dibs)));
    expect(await stores[0].keySource.feed.repair()).toBe(false);
    expect(await database.sql("SELECT FROM dibs._prisma_migrations")).toHaveLength(
      globSync("prisma/postgres/migrations/*/migration.sql").length,
    );
    const schemas = await database.sql(`
      SELECT relnamespace::REGNAMESPACE AS name FROM pg_class WHERE relowner = '${dibs.role}'::REGROLE
      UNION SELECT pronamespace::REGNAMESPACE FROM pg_proc WHERE proowner = '${dibs.role}'::REGROLE`);
    expect(schemas.map((schema) => schema.name).sort()).toEqual(["dibs", "pg_toast"]);
  });

  test("a role that owns only a pre-created schema is sufficient, and direct SQL needs only the table", async () => {
    const database = await createPostgresDatabase();
    const [owner, writer] = [await createRole(database), await createRole(database)];
    await expect(openTestStore(owner)).rejects.toThrow(
      /^Cannot use the database: permission denied/,
    );
    await database.sql(`CREATE SCHEMA dibs AUTHORIZATION ${owner.role}`);
    const dibs = await openDibs(owner);
    await database.sql(`GRANT USAGE ON SCHEMA dibs TO ${writer.role};
      GRANT ALL ON claims, claims_id_seq TO ${writer.role}`);
    await (
      await connect(writer)
    )(getInsertSql("grace"));
    expect((await dibs.usernameAvailable("grace")).available).toBe(false);
    expect(await dibs.reconcile()).toMatchObject({ keys: 1, countersTooLow: 0 });
  });

  test("pruning works after a FOR ALL TABLES publication is created", async () => {
    const database = await createPostgresDatabase();
    const store = await openTestStore(database);
    await database.sql("CREATE PUBLICATION everything FOR ALL TABLES");
    await database.sql(getInsertSql("grace"));
    await using scan = await store.keySource.feed.scan(undefined, 1);
    await store.keySource.feed.prune(scan.cursor);
    expect(await database.sql("SELECT FROM changes")).toEqual([]);
  });

  test("a failing write does not fail the rest of its group commit", async () => {
    const database = await createPostgresDatabase();
    const dibs = await openDibs(database);
    await database.sql("ALTER TABLE claims ADD CHECK (key <> 'name7')");
    await (
      await connect(database)
    )(`BEGIN; ${getInsertSql("name23")}`);
    freezeQueueClock();
    const results = await Promise.allSettled(
      Array.from({ length: 32 }, (_, n) => dibs.registerUser({ username: `name${n}` })),
    );
    expect(results.flatMap((result, n) => (result.value?.created ? [] : [n]))).toEqual([7, 23]);
    expect(await database.sql("SELECT FROM claims")).toHaveLength(30);
  });

  test("a process that is stopped under load blocks no other, and is consistent after SIGCONT", async () => {
    const database = await createPostgresDatabase();
    const paused = await serveDibs({ DIBS_DATABASE_URL: database.url });
    const dibs = await openDibs(database);
    const writes = Array.from({ length: 100 }, (_, n) =>
      paused.graphql(`mutation { registerUser(username: "load${n}") { created } }`),
    );
    expect((await Promise.race(writes)).data.registerUser.created).toBe(true);
    paused.child.kill("SIGSTOP");
    expect((await dibs.registerUser({ username: "grace" })).created).toBe(true);
    paused.child.kill("SIGCONT");
    await Promise.all(writes);
    const { data } = await waitUntil(async () => {
      const response = await paused.graphql(
        `{ usernameAvailable(username: "grace") { available } }`,
      );
      return response.data && response;
    });
    expect(data.usernameAvailable.available).toBe(false);
  });

  const withPassword = (url, fields) =>
    Object.assign(new URL(url), { password: new URL(url).password || "hunter2", ...fields });

  test.each([
    [
      "a refused connection",
      async (database) => {
        const proxy = await createFaultProxy(database);
        proxy.refuse();
        return withPassword(proxy.url);
      },
      /Cannot connect to PostgreSQL: \S/,
    ],
    [
      "a missing database",
      (database) => withPassword(database.url, { pathname: "missing" }),
      /database "missing" does not exist/,
    ],
    [
      "an unsupported DateStyle",
      async (database) => {
        await setDefault(database, "DateStyle = 'German'");
        return withPassword(database.url);
      },
      /SET DateStyle = ISO/,
    ],
    [
      "an invalid URL",
      () => ({ href: "postgresql://dibs:hunter2@127.0.0.1:port/dibs", password: "hunter2" }),
      /Invalid URL/,
    ],
  ])(
    "%s exits 1 with a one-line error that omits the password",
    async (_, createUrl, expectedError) => {
      const url = await createUrl(await createPostgresDatabase());
      const env = { DIBS_DATABASE_URL: url.href, DIBS_API_KEY: "k".repeat(32), DIBS_PORT: "0" };
      const { status, stderr } = await runDibs(["serve"], env);
      expect(stderr.trim().split("\n")).toEqual([expect.stringMatching(expectedError)]);
      expect(stderr).not.toContain(`:${url.password}`);
      expect(status).toBe(1);
    },
  );
});
