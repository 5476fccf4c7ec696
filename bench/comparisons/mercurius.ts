import cors from "@fastify/cors";
import rateLimit from "@fastify/rate-limit";
import Sqlite from "better-sqlite3";
import fastify from "fastify";
import mercurius from "mercurius";
import pg from "pg";
import { browserOrigin } from "../workloads.ts";
import { createResolvers, type UserTable, typeDefs } from "./api.ts";
import { databaseUrl, host, port, sqlitePath, sqlitePragmas } from "./settings.ts";

function createSqliteTable(path: string): UserTable {
  const connection = new Sqlite(path).exec(sqlitePragmas.join(";"));
  const find = connection
    .prepare<[string], string>("SELECT value FROM json_each(?) JOIN claims ON claims.key = value")
    .pluck();
  const insert = connection.prepare("INSERT OR IGNORE INTO claims (username, key) VALUES (?, ?)");
  return {
    findKeys: (keys) => find.all(JSON.stringify(keys)),
    async insertUser(username, key) {
      const { changes, lastInsertRowid } = insert.run(username, key);
      return changes ? Number(lastInsertRowid) : undefined;
    },
  };
}

function createPostgresTable(): UserTable {
  const pool = new pg.Pool({ connectionString: databaseUrl, max: 10 });
  const find = { name: "find", text: "SELECT key FROM dibs.claims WHERE key = ANY($1)" };
  const insert = {
    name: "insert",
    text: "INSERT INTO dibs.claims (username, key) VALUES ($1, $2) ON CONFLICT (key, namespace, key_tiebreaker) DO NOTHING RETURNING id",
  };
  return {
    findKeys: async (keys) =>
      (await pool.query({ ...find, values: [keys] })).rows.map((row) => row.key),
    insertUser: async (...values) => (await pool.query({ ...insert, values })).rows[0]?.id,
  };
}

const resolvers = createResolvers(
  sqlitePath ? createSqliteTable(sqlitePath) : createPostgresTable(),
);

// `--public` adds the features that a public endpoint needs, configured as in Dibs.
const isPublic = process.argv.includes("--public");
const app = fastify({ trustProxy: isPublic && host });
if (isPublic) {
  await app.register(cors, { origin: [browserOrigin], exposedHeaders: "retry-after" });
  await app.register(rateLimit, {
    max: 1e12,
    timeWindow: 60_000,
    cache: 100_000,
    // Dibs does not send these headers either.
    addHeadersOnExceeding: {
      "x-ratelimit-limit": false,
      "x-ratelimit-remaining": false,
      "x-ratelimit-reset": false,
    },
  });
}
await app.register(mercurius, { schema: typeDefs, resolvers, jit: 1 }).listen({ host, port });
