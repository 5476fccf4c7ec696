// Writes the files that the library needs at run time as modules, because a bundler such as
// Next.js's moves code away from the files beside it.
import { globSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";

/** Git may check a file out with CRLF line endings, which would change a migration's checksum. */
function readText(path: string): string {
  return readFileSync(path, "utf8").replaceAll("\r\n", "\n");
}

function readMigrations(database: string): Record<string, string> {
  const paths = globSync(`prisma/${database}/migrations/*/migration.sql`).sort();
  return Object.fromEntries(paths.map((path) => [basename(dirname(path)), readText(path)]));
}

function writeModule(name: string, type: string, value: unknown): void {
  const source = `export const ${name}: ${type} = ${JSON.stringify(value, null, 2)};\n`;
  writeFileSync(`src/generated/${name}.ts`, source);
}

writeModule("sdl", "string", readText("src/graphql/schema.graphql"));
writeModule("migrations", 'Record<"sqlite" | "postgres", Record<string, string>>', {
  sqlite: readMigrations("sqlite"),
  postgres: readMigrations("postgres"),
});
