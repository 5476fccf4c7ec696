import { findPostgres, startPostgres } from "./postgresServer.ts";

/** Starts one PostgreSQL server that all test files share. */
export default async function startSharedPostgres() {
  if (process.env.DIBS_TEST_POSTGRES_URL || !findPostgres()) return;
  // Jest runs a worker for each core, and one test can hold 35 connections.
  const server = await startPostgres({ max_connections: 500 });
  process.env.DIBS_TEST_POSTGRES_URL = server.url;
  process.on("exit", server.remove);
}
