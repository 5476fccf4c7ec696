import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { describeEachDatabase } from "../harness/databases.ts";
import { runDibs } from "../harness/service.ts";

const getFixturePath = (name) => join(import.meta.dirname, "../fixtures/release/0.1.0", name);

const runImport = (database, input, ...flags) =>
  runDibs(
    ["import", "-", "--json", ...flags],
    { DIBS_DATABASE_URL: database.url, DIBS_ALPHABET: "unicode", DIBS_LOOKALIKES: "allow" },
    { input },
  );

async function readContents(database) {
  return {
    migrations: await database.sql("SELECT * FROM _prisma_migrations ORDER BY migration_name"),
    claims: await database.sql("SELECT * FROM claims ORDER BY id"),
    settings: await database.sql("SELECT * FROM settings ORDER BY name"),
  };
}

describeEachDatabase("a dry run", (createDatabase) => {
  async function createReleaseDatabase() {
    const database = await createDatabase();
    if (database.kind === "sqlite") copyFileSync(getFixturePath("sqlite.db"), database.path);
    else await database.sql(readFileSync(getFixturePath("postgres.sql"), "utf8"));
    return database;
  }

  test("refuses a database of release 0.1.0 and does not migrate it", async () => {
    const database = await createReleaseDatabase();
    const before = await readContents(database);
    const { status, stderr } = await runImport(database, "newcomer\n", "--dry-run");
    expect(stderr).toMatch(/needs the migrations .* run dibs serve/);
    expect(status).toBe(1);
    expect(await readContents(database)).toEqual(before);
  });

  test("finds a pending row by its computed key without storing that key", async () => {
    const database = await createReleaseDatabase();
    await runImport(database, "newcomer\n");
    await database.sql("INSERT INTO claims (username, key) VALUES ('Ömer', 'Ömer')");
    const before = await readContents(database);
    const { stdout } = await runImport(database, "Ömer\n", "--dry-run");
    expect(JSON.parse(stdout)).toMatchObject({ imported: 0, existing: 1 });
    expect(await readContents(database)).toEqual(before);
  });
});
