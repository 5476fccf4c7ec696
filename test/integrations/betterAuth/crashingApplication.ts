// Signs up and renames an account, and is killed after the account write that precedes the
// `setUsername` call with the given number.
import Sqlite from "better-sqlite3";
import { connectDibs } from "../../../src/remote/index.ts";
import { createAuth } from "./createAuth.ts";

const [url, apiKey, databasePath, fatalCallNumber] = process.argv.slice(2);
const dibs = connectDibs({ url, apiKey });
let callCount = 0;

function setUsername(input) {
  if (++callCount === Number(fatalCallNumber)) process.kill(process.pid, "SIGKILL");
  return dibs.setUsername(input);
}

const { signUp, post } = await createAuth({ ...dibs, setUsername }, new Sqlite(databasePath));
const { cookie } = await signUp("marigold");
await post("/update-user", { username: "primrose" }, cookie);
