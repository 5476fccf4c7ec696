import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { describeEachDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";

describeEachDatabase("migration checksums", (createDatabase) => {
  async function createWithChecksumOf(transformSql) {
    const database = await createDatabase();
    await (await openDibs(database)).close();
    const sql = readFileSync(
      `prisma/${database.kind}/migrations/0001_initial/migration.sql`,
      "utf8",
    );
    await database.sql(`
      UPDATE _prisma_migrations SET checksum = '${hash("sha256", transformSql(sql))}'
      WHERE migration_name = '0001_initial'`);
    return database;
  }

  test("start-up refuses a migration whose file differs from what was applied", async () => {
    const database = await createWithChecksumOf((sql) => `${sql}-- edited`);
    await expect(openDibs(database)).rejects.toThrow(/0001_initial was applied with checksum/);
  });

  test("start-up accepts a migration that was applied from a CRLF checkout", async () => {
    const database = await createWithChecksumOf((sql) => sql.replaceAll(/\r?\n/g, "\r\n"));
    expect(await (await openDibs(database)).isReady()).toBe(true);
  });
});
