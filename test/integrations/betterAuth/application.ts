import Sqlite from "better-sqlite3";
import pg from "pg";
import { registerCleanup } from "../../harness/cleanup.ts";
import { createPostgresDatabase, createSqliteDatabase } from "../../harness/databases.ts";
import { openDibs } from "../../harness/library.ts";
import { createAuth } from "./createAuth.ts";

/**
 * Better Auth beside an embedded Dibs. To inject faults into the plugin's calls, set
 * `faults.intercept` to a function of the method's name and the call.
 */
export async function createApplication(authOptions = {}, dibsOptions = {}) {
  const dibsDatabase = await createSqliteDatabase();
  const dibs = await openDibs(dibsDatabase, dibsOptions);
  const faults = { intercept: undefined };
  const faultyDibs = new Proxy(dibs, {
    get:
      (_, method) =>
      (...args) => {
        const call = () => dibs[method](...args);
        return faults.intercept ? faults.intercept(method, call) : call();
      },
  });
  const { database = new Sqlite(":memory:"), ...options } =
    typeof authOptions === "function" ? authOptions(faultyDibs) : authOptions;
  return { dibs, dibsDatabase, faults, ...(await createAuth(faultyDibs, database, options)) };
}

export async function createPool() {
  const { url } = await createPostgresDatabase();
  const pool = new pg.Pool({ connectionString: url }).on("error", () => {});
  registerCleanup(() => pool.end());
  return { url, pool };
}

export async function listJournal(auth) {
  const where = [{ field: "identifier", value: "dibs-username-change" }];
  return (await auth.$context).adapter.findMany({ model: "verification", where });
}

/** Returns the names by account id, in Dibs and in Better Auth. */
export async function readNames({ dibs, auth }) {
  const { nodes } = await dibs.users({ first: 1_000 });
  const accounts = await (await auth.$context).adapter.findMany({ model: "user", limit: 1_000 });
  const named = accounts.filter((account) => account.username);
  return {
    inDibs: Object.fromEntries(nodes.map((user) => [user.externalId, user.username])),
    inAuth: Object.fromEntries(named.map((account) => [account.id, account.username])),
  };
}

/** A `user.create.before` hook that derives the username from the profile's name. */
export const namingHooks = {
  user: {
    create: {
      before: async (user) => ({ data: { ...user, username: user.username ?? user.name } }),
    },
  },
};
