import { readFileSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { normalizeUsername } from "../../src/policy/normalization.ts";
import { buildAttachScript } from "../../src/storage/postgres/attach/commands.ts";
import { describePostgres, createPostgresDatabase } from "../harness/databases.ts";
import { waitUntilFilterActive, getRefusalCode } from "../harness/library.ts";
import { createSeededRandom } from "../harness/random.ts";
import {
  attachTable,
  createAttachedDatabase,
  createDatabaseWith,
  detachTable,
  openWithFilter,
  toArraySql,
} from "./attachHelpers.ts";
import { openTestStore } from "../storage/helpers.ts";
import { connect, createRole, waitUntilBlockedOnLock } from "./connect.ts";

const buildCollationSql = (locale) =>
  `CREATE COLLATION insensitive (provider = icu, locale = '${locale}', deterministic = false)`;
const textSchema = "CREATE TABLE users (username TEXT UNIQUE)";
const citextSchema = "CREATE EXTENSION citext; CREATE TABLE users (username CITEXT UNIQUE)";
const collatedTable = "CREATE TABLE users (username TEXT COLLATE insensitive UNIQUE)";
const accentInsensitiveSchema = `${buildCollationSql("und-u-ks-level1")}; ${collatedTable}`;
const unaccentedSql = "translate(lower(username), 'áéíš', 'aeis')";
const tenantTable = "CREATE TABLE users (username VARCHAR(40), tenant_id INT DEFAULT 1)";
const tenantIndexSql = `CREATE UNIQUE INDEX ON users (tenant_id, ${unaccentedSql})`;

const insertUsernames = (database, usernames) =>
  database.sql(`INSERT INTO users SELECT unnest(${toArraySql(usernames)}) ON CONFLICT DO NOTHING`);

/** Inserts each username separately and rolls it back. Returns those that violate a constraint. */
async function listRejectedByInsert(database, usernames) {
  await database.sql(`
    CREATE OR REPLACE FUNCTION public.is_rejected(candidate TEXT) RETURNS BOOLEAN LANGUAGE plpgsql AS $$
    BEGIN
      INSERT INTO users VALUES (candidate);
      RAISE 'rollback';
    EXCEPTION WHEN unique_violation OR exclusion_violation THEN RETURN true; WHEN raise_exception THEN RETURN false;
    END $$`);
  const rows = await database.sql(
    `SELECT name FROM unnest(${toArraySql(usernames)}) AS name WHERE public.is_rejected(name)`,
  );
  return new Set(rows.map((row) => row.name));
}

const characterVariants = {
  a: ["A", "ａ", "Ａ", "á", "a\u0301"],
  e: ["E", "ｅ", "é", "È"],
  f: ["F", "ｆ", "ﬁ"],
  i: ["I", "İ", "ı", "ｉ", "i\u0307", "í"],
  k: ["K", "\u212a", "ｋ"],
  s: ["S", "ſ", "ß", "š"],
};
const paddings = ["", "", "", "", " ", "\t", "\u00a0", "\u3000"];

function generateCases(seed, caseCount) {
  const random = createSeededRandom(seed);
  return Array.from({ length: caseCount }, () => {
    const letters = Array.from({ length: 6 }, () => random.pick(Object.keys(characterVariants)));
    const varied = letters.map((letter) =>
      random.nextInt(4) === 0 ? random.pick(characterVariants[letter]) : letter,
    );
    return {
      stored: random.pick(paddings) + varied.join("") + random.pick(paddings),
      checked: letters
        .map((letter) => (random.nextInt(8) ? letter : letter.toUpperCase()))
        .join(""),
    };
  });
}

describePostgres("equality in an attached table", () => {
  test.each([
    ["İbrahim", "ibrahim", citextSchema],
    ["ｇｒａｃｅ", "grace", textSchema],
    ["\u212aelvin", "kelvin", citextSchema],
    ["grace\t", "grace", textSchema],
    ["grace\u00a0", "grace", textSchema],
    ["José", "jose", accentInsensitiveSchema],
  ])("stored %j makes %j taken until it is deleted", async (stored, checked, schemaSql) => {
    const database = await createAttachedDatabase(schemaSql);
    const dibs = await openWithFilter(database);
    await insertUsernames(database, [stored]);
    expect(await getRefusalCode(dibs, checked)).toBe("TAKEN");
    await database.sql("DELETE FROM users");
    expect(await getRefusalCode(dibs, checked)).toBeNull();
  });

  test.each(
    [
      ["text", textSchema],
      ["citext", citextSchema],
      ["an index on lower()", `${textSchema}; CREATE UNIQUE INDEX ON users (lower(username))`],
      ["an accent-insensitive collation", accentInsensitiveSchema],
      [
        "an accent-insensitive, case-sensitive collation",
        `${buildCollationSql("und-u-ks-level1-kc-true")}; ${collatedTable}`,
      ],
      [
        "an index that removes accents",
        `${textSchema}; CREATE UNIQUE INDEX ON users (${unaccentedSql})`,
      ],
      [
        "a collated column that is second in its index",
        `${buildCollationSql("und-u-ks-level1")};
         CREATE TABLE users (username TEXT COLLATE insensitive, tenant_id INT DEFAULT 1, UNIQUE (tenant_id, username))`,
      ],
      [
        "an expression that is first in a multicolumn index",
        `${tenantTable}; CREATE UNIQUE INDEX ON users (${unaccentedSql}, tenant_id)`,
      ],
      [
        "an expression that follows another column's expression",
        `${tenantTable}; CREATE UNIQUE INDEX ON users (coalesce(tenant_id, 0), ${unaccentedSql})`,
      ],
      [
        "a hash exclusion constraint",
        `${buildCollationSql("und-u-ks-level1")};
         CREATE TABLE users (username TEXT COLLATE insensitive, EXCLUDE USING hash (username WITH =))`,
      ],
      [
        "a unique generated column",
        `CREATE TABLE users (username TEXT, slug TEXT GENERATED ALWAYS AS (${unaccentedSql}) STORED UNIQUE)`,
      ],
      [
        "no dibs_fold index, as release 0.1.0 left it",
        citextSchema,
        "UPDATE dibs.sources SET has_fold_index = false; SELECT dibs.compile_sources()",
      ],
    ].map(([title, schemaSql, setupSql = "SELECT"]) => ({ title, schemaSql, setupSql })),
  )(
    "with $title, a name is taken exactly if INSERT rejects it or a row has its key",
    async ({ schemaSql, setupSql }) => {
      const cases = generateCases(7, 300);
      const database = await createAttachedDatabase(schemaSql);
      await database.sql(setupSql);
      const storedNames = cases.map((testCase) => testCase.stored);
      // The first third reaches the filter through the scan, the second through the feed.
      await insertUsernames(database, storedNames.slice(0, 100));
      const dibs = await openWithFilter(database);
      await insertUsernames(database, storedNames.slice(100, 200));

      const checkedNames = [
        ...new Map(cases.map(({ checked }) => [normalizeUsername(checked), checked])).values(),
      ];
      const rejectedNames = await listRejectedByInsert(database, checkedNames);
      const rows = await database.sql("SELECT username::TEXT FROM users");
      const storedKeys = new Set(rows.map((row) => normalizeUsername(row.username)));
      const results = await dibs.usernamesAvailable(checkedNames);
      expect(rejectedNames.size).toBeGreaterThan(0);
      expect(
        results
          .filter((result) => result.refusal?.code === "TAKEN")
          .map((result) => result.username),
      ).toEqual(
        checkedNames.filter(
          (name) => rejectedNames.has(name) || storedKeys.has(normalizeUsername(name)),
        ),
      );
    },
  );

  test("a unique index created after attach applies from the next check", async () => {
    const database = await createAttachedDatabase(textSchema);
    await insertUsernames(database, ["José"]);
    const dibs = await openWithFilter(database);
    expect(await dibs.usernameAvailable("jose")).toMatchObject({
      available: true,
      answeredBy: "FILTER",
    });
    await database.sql(`${buildCollationSql("und-u-ks-level1")};
      CREATE UNIQUE INDEX ON users (username COLLATE insensitive)`);
    expect(await getRefusalCode(dibs, "jose")).toBe("TAKEN");
  });

  test.each([
    [
      "an index on lower() and another column",
      `${tenantTable}; CREATE UNIQUE INDEX ON users (tenant_id, lower(username))`,
    ],
    [
      "an expression of another column",
      `${tenantTable}; CREATE UNIQUE INDEX ON users ((tenant_id || 'username'))`,
    ],
    [
      "a generated lower-case column",
      "CREATE TABLE users (username VARCHAR(40), slug TEXT GENERATED ALWAYS AS (lower(username)) STORED UNIQUE)",
    ],
  ])("with %s, the filter is used", async (_, schemaSql) => {
    const dibs = await openWithFilter(await createAttachedDatabase(schemaSql));
    expect(await dibs.usernameAvailable("grace")).toMatchObject({ answeredBy: "FILTER" });
  });

  test("an invalid unique index applies only once it is rebuilt", async () => {
    const database = await createAttachedDatabase(textSchema);
    await insertUsernames(database, ["José", "Josè"]);
    await expect(
      database.sql(
        "CREATE UNIQUE INDEX CONCURRENTLY unaccented ON users (translate(lower(username), 'éè', 'ee'))",
      ),
    ).rejects.toMatchObject({ code: "23505" });
    const dibs = await openWithFilter(database);
    expect(await dibs.usernameAvailable("jose")).toMatchObject({
      available: true,
      answeredBy: "FILTER",
    });
    // Unlike REINDEX CONCURRENTLY, this keeps the index's OID.
    await database.sql("DELETE FROM users WHERE username = 'Josè'; REINDEX INDEX unaccented");
    expect(await getRefusalCode(dibs, "jose")).toBe("TAKEN");
  });

  test.each([
    ["a table", tenantTable],
    [
      "a partitioned table",
      `${tenantTable} PARTITION BY LIST (tenant_id); CREATE TABLE other_users PARTITION OF users DEFAULT`,
    ],
  ])(
    "in %s, an equality that is second in its index is looked up without a scan",
    async (_, tableSql) => {
      const database = await createAttachedDatabase(`${tableSql}; ${tenantIndexSql};
      INSERT INTO users SELECT 'é' || n, n FROM generate_series(1, 2000) AS n; ANALYZE users`);
      const runSql = await connect(database);
      await runSql("BEGIN");
      const [{ claimed }] = await runSql("SELECT dibs.claimed_keys('{e400,free}') AS claimed");
      expect(claimed.matched).toEqual([1]);
      // The row has one entry in the dibs_fold index, and one in the equality's.
      expect(
        await runSql(`SELECT sum(pg_stat_get_xact_tuples_returned(oid))::INT AS "entryCount",
          max(relname) FILTER (WHERE pg_stat_get_xact_numscans(oid) > 0 AND relname !~ '^dibs_') AS "otherScan"
        FROM pg_class WHERE relnamespace = 'public'::REGNAMESPACE`),
      ).toEqual([{ entryCount: 2, otherScan: null }]);
    },
  );

  test("an equality without an index makes checks UNAVAILABLE until attach builds one", async () => {
    const database = await createAttachedDatabase(
      `${tenantTable}; INSERT INTO users VALUES ('José')`,
    );
    const dibs = await openWithFilter(database);
    await database.sql(tenantIndexSql);
    await expect(dibs.usernameAvailable("jose")).rejects.toMatchObject({
      code: "UNAVAILABLE",
      cause: { message: expect.stringContaining("Run dibs attach again") },
    });
    expect(
      await buildAttachScript({ url: database.url, table: "users", column: "username" }),
    ).toContain("CREATE INDEX CONCURRENTLY dibs_equal");
    await attachTable(database);
    expect(await getRefusalCode(dibs, "jose")).toBe("TAKEN");
  });

  test("detach drops the index that attach built for an equality", async () => {
    const database = await createDatabaseWith(`${tenantTable}; ${tenantIndexSql}`);
    const listIndexes = () =>
      database.sql("SELECT FROM pg_indexes WHERE indexname LIKE 'dibs_equal%'");
    await attachTable(database);
    expect(await listIndexes()).toHaveLength(1);
    await detachTable(database);
    expect(await listIndexes()).toHaveLength(0);
  });

  test("a lookup of a non-ASCII value uses the dibs_fold index", async () => {
    const database = await createAttachedDatabase(textSchema);
    await database.sql(
      `INSERT INTO users SELECT 'ｕ' || n FROM generate_series(1, 500) AS n; ANALYZE users`,
    );
    const runSql = await connect(database);
    await runSql("BEGIN; SELECT dibs.claimed_keys('{u400}')");
    expect(
      await runSql(`SELECT pg_stat_get_xact_tuples_returned(oid)::INT AS "entryCount"
        FROM pg_class WHERE relname LIKE 'dibs_fold_%'`),
    ).toEqual([{ entryCount: 1 }]);
  });

  test("a column replaced by a generated column keeps its names taken", async () => {
    const database = await createAttachedDatabase(
      "CREATE TABLE users (handle TEXT, username TEXT)",
    );
    const dibs = await openWithFilter(database);
    // Without a keyword the column is virtual, which PostgreSQL supports from version 18.
    const [{ keyword }] = await database.sql(`SELECT CASE
      WHEN current_setting('server_version_num')::INT >= 180000 THEN '' ELSE 'STORED' END AS keyword`);
    await database.sql(`ALTER TABLE users DROP username,
      ADD username TEXT GENERATED ALWAYS AS (lower(handle)) ${keyword}`);
    await getRefusalCode(dibs, "grace");
    await waitUntilFilterActive(dibs);
    await database.sql("INSERT INTO users (handle) VALUES ('Grace')");
    expect(await getRefusalCode(dibs, "grace")).toBe("TAKEN");
    expect(await getRefusalCode(dibs, "linus")).toBeNull();
  });
});

describePostgres("a table attached by release 0.1.0 that Dibs's role does not own", () => {
  async function restoreFixture() {
    const database = await createPostgresDatabase();
    const service = await createRole(database);
    const dump = readFileSync(
      new URL("../fixtures/release/0.1.0/postgresAttached.sql", import.meta.url),
      "utf8",
    );
    const databaseName = new URL(database.url).pathname.slice(1);
    await database.sql(`GRANT CREATE ON DATABASE ${databaseName} TO ${service.role};
      GRANT CREATE ON SCHEMA public TO ${service.role}`);
    await (
      await connect(service)
    )(dump);
    await database.sql(`ALTER TABLE public.accounts OWNER TO CURRENT_USER;
      GRANT SELECT ON public.accounts TO ${service.role}`);
    return { database, service };
  }

  test("has its non-ASCII values reported as taken", async () => {
    const { database, service } = await restoreFixture();
    const dibs = await openWithFilter(service);
    await database.sql("INSERT INTO public.accounts (handle) VALUES ('ｌｉｎｕｓ')");
    expect(await getRefusalCode(dibs, "ibrahim")).toBe("TAKEN");
    expect(await getRefusalCode(dibs, "linus")).toBe("TAKEN");
    expect(await dibs.usernameAvailable("jose")).toMatchObject({
      available: true,
      answeredBy: "FILTER",
    });
  });

  test("can be passed to attach --print before the schema is migrated", async () => {
    const { service } = await restoreFixture();
    expect(
      await buildAttachScript({ url: service.url, table: "accounts", column: "handle" }),
    ).toContain("CREATE INDEX CONCURRENTLY dibs_fold_");
  });

  test("accepts writes while the migration waits for an open transaction", async () => {
    const { database, service } = await restoreFixture();
    const runSql = await connect(database);
    await runSql("BEGIN; INSERT INTO public.accounts (handle) VALUES ('before')");
    const migration = openTestStore(service);
    await waitUntilBlockedOnLock(database);
    await database.sql(
      "SET lock_timeout = '5s'; INSERT INTO public.accounts (handle) VALUES ('during')",
    );
    await runSql("COMMIT");
    await migration;
    const dibs = await openWithFilter(service);
    expect(await getRefusalCode(dibs, "before")).toBe("TAKEN");
    expect(await getRefusalCode(dibs, "during")).toBe("TAKEN");
  });
});
