import { readFileSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { PrismaBetterSqlite3 } from "@prisma/adapter-better-sqlite3";
import { bindMigrationAwareSqlAdapterFactory } from "@prisma/driver-adapter-utils";
import { SchemaEngine } from "@prisma/schema-engine-wasm";
import Sqlite from "better-sqlite3";
import { openStore } from "../../src/storage/open.ts";
import { createSqliteDatabase } from "../harness/databases.ts";

function readSchema(database) {
  return readFileSync(new URL(`../../prisma/${database}/schema.prisma`, import.meta.url), "utf8");
}

/** The lines of each model in the client, without database-specific attributes. */
function readModels(database) {
  return readSchema(database)
    .match(/^model .*?^}/gms)
    .filter((model) => !model.includes("@@ignore"))
    .map((model) =>
      model
        .replaceAll(/@db\.\S+|@@schema\(.*\)/g, "")
        .replaceAll(/dbgenerated\(".*?"\)/g, "dbgenerated()")
        .replaceAll("length(CAST(username AS BLOB))", "octet_length(username)")
        .split("\n")
        .map((line) => line.trim().replaceAll(/ +/g, " "))
        .filter(Boolean),
    );
}

test("the two Prisma schemas have the same models", () => {
  expect(readModels("sqlite").map(([first]) => first)).toContain("model Claim {");
  expect(readModels("postgres")).toEqual(readModels("sqlite"));
});

/** The SQL with which Prisma's own engine would create this schema. */
async function generateSchemaSql(content) {
  const adapter = bindMigrationAwareSqlAdapterFactory(new PrismaBetterSqlite3({ url: ":memory:" }));
  const engine = await SchemaEngine.new({ datamodels: [["schema", content]] }, () => {}, adapter);
  const { stdout } = await engine.diff({
    from: { tag: "empty" },
    to: { tag: "schemaDatamodel", files: [{ path: "schema", content }] },
    script: true,
    exitCode: null,
    filters: { externalTables: [], externalEnums: [] },
  });
  return stdout;
}

function listColumnsAndIndexes(connection) {
  const lines = connection
    .prepare(
      `SELECT concat_ws(' ', t.name, c.name, c.type, c."notnull", c.dflt_value, c.pk)
       FROM sqlite_schema t, pragma_table_info(t.name) c
       WHERE t.type = 'table' AND t.name NOT IN ('_prisma_migrations', 'sqlite_sequence')
       UNION SELECT replace(sql, ' (', '(') FROM sqlite_schema WHERE type = 'index' AND sql NOT NULL`,
    )
    .pluck()
    .all();
  connection.close();
  // A 64-bit row id has to be spelled INTEGER.
  return lines.map((line) => line.replace(/BIGINT 1 1$/, "INTEGER 1 1"));
}

test("the SQLite migrations produce the Prisma schema", async () => {
  const { url, path } = await createSqliteDatabase();
  await (await openStore({ databaseUrl: url })).close();
  // SQLite requires parentheses around a computed default, and reports it without them.
  const schema = readSchema("sqlite").replaceAll(/dbgenerated\("(.*?)"\)/g, 'dbgenerated("($1)")');
  const fromSchema = new Sqlite(":memory:").exec(await generateSchemaSql(schema));
  const migrated = listColumnsAndIndexes(new Sqlite(path));
  expect(migrated).toContain("claims key TEXT 1 0");
  expect(migrated).toEqual(listColumnsAndIndexes(fromSchema));
});
