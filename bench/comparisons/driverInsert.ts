// Loads a list of names into one indexed table, in one transaction, without validation.
import { readFileSync } from "node:fs";
import Sqlite from "better-sqlite3";
import pg from "pg";
import { databaseUrl, sqlitePath, sqlitePragmas } from "./settings.ts";

const names = readFileSync(process.argv[2]!, "utf8").trimEnd().split("\n");
const columns = "username text NOT NULL, key text NOT NULL UNIQUE";

if (sqlitePath) {
  const connection = new Sqlite(sqlitePath).exec(sqlitePragmas.join(";"));
  // The cache holds the entire index, so that the transaction never spills dirty pages.
  connection.pragma("cache_size = -1048576");
  connection.exec(`BEGIN; CREATE TABLE users (id integer PRIMARY KEY, ${columns})`);
  const insert = connection.prepare("INSERT INTO users (username, key) VALUES (?, ?)");
  for (const name of names) insert.run(name, name);
  connection.exec("COMMIT").close();
} else {
  const client = new pg.Client(databaseUrl);
  await client.connect();
  await client.query(`BEGIN; CREATE TABLE users (id bigserial PRIMARY KEY, ${columns})`);
  const insert = "INSERT INTO users (username, key) SELECT name, name FROM unnest($1::text[]) name";
  for (let offset = 0; offset < names.length; offset += 10_000) {
    await client.query(insert, [names.slice(offset, offset + 10_000)]);
  }
  await client.query("COMMIT");
  await client.end();
}
