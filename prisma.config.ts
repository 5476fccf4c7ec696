// Points `npx prisma studio` and `npx prisma migrate status` at the database that Dibs would use.
// The build loads this file before src/generated exists, so it imports nothing from src.
import { resolve } from "node:path";
import { defineConfig } from "prisma/config";

const { DIBS_DATABASE_URL, DIBS_DATA_DIR } = process.env;
const url = DIBS_DATABASE_URL || `file:${resolve(DIBS_DATA_DIR || "data", "dibs.db")}`;
const database = url.startsWith("postgres") ? "postgres" : "sqlite";

const prismaUrls = {
  // The migration history is in the schema dibs.
  postgres: `${url}${url.includes("?") ? "&" : "?"}schema=dibs`,
  // Studio rejects a URL without "://".
  sqlite: `file://${resolve(url.replace(/^file:/, ""))}`,
};

export default defineConfig({
  schema: `prisma/${database}/schema.prisma`,
  migrations: { path: `prisma/${database}/migrations` },
  datasource: { url: prismaUrls[database] },
});
