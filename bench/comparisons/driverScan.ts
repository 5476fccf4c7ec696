// Reads every key of an SQLite file into JavaScript, and nothing more.
import Sqlite from "better-sqlite3";
import { sqlitePath } from "./settings.ts";

const selectPage = new Sqlite(sqlitePath!)
  .prepare("SELECT key FROM claims WHERE id > @after AND id <= @after + 1000")
  .pluck();
let after = 0;
while (selectPage.all({ after }).length > 0) after += 1000;
