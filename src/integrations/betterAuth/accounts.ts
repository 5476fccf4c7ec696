import type { AuthContext, DBTransactionAdapter, Where } from "better-auth";
import DataLoader from "dataloader";
import type { NamespaceMethods } from "../../dibs.ts";
import { DibsError } from "../../errors.ts";
import type { Refusal } from "../../policy/refusal.ts";
import type { User } from "../../registry/types.ts";

/** The result of `createDibs` or `connectDibs`, or of their `namespace` method. */
export type DibsMethods = Omit<
  NamespaceMethods,
  "explain" | "policy" | "updatePolicy" | "registerUser" | "renameUser"
>;

/** The two systems that the plugin keeps equal. */
export interface PluginContext {
  dibs: DibsMethods;
  auth: AuthContext;
}

/** A row of Better Auth's `user` table. */
export interface Account {
  id: string;
  email: string;
  username?: string | null | undefined;
  displayUsername?: string | null | undefined;
}

export interface AccountCopy {
  accountId: string;
  /** The name that Dibs had for the account. */
  previousUsername: string | null;
  /** The account's name, which Dibs now has unless there is a refusal. */
  username: string | null;
  refusal: Refusal | null;
}

type ReadAccount = (id: string) => Promise<Account | null>;

interface CopyOptions {
  holdToken?: string | undefined;
  /** Saves the first read from Dibs. */
  assumedUser?: User | null | undefined;
  readAccount?: ReadAccount;
}

const maxCopyAttempts = 10;

export function findAccount(adapter: DBTransactionAdapter, ...where: Where[]) {
  return adapter.findOne<Account>({ model: "user", where });
}

/** Reads the accounts that are requested together in one query. An id that fails it fails only its own read. */
export function createAccountLoader(adapter: DBTransactionAdapter): ReadAccount {
  async function readAccounts(ids: readonly string[]): Promise<(Account | null | Error)[]> {
    try {
      const where: Where[] = [{ field: "id", operator: "in", value: [...ids] }];
      const accounts = await adapter.findMany<Account>({ model: "user", where, limit: ids.length });
      const accountById = new Map(accounts.map((account) => [account.id, account]));
      return ids.map((id) => accountById.get(id) ?? null);
    } catch (cause) {
      if (ids.length === 1) return [new Error(`Could not read account ${ids[0]}.`, { cause })];
      return (await Promise.all(ids.map((id) => readAccounts([id])))).flat();
    }
  }
  const loader = new DataLoader(readAccounts, { cache: false, batchScheduleFn: setImmediate });
  return (id) => loader.load(id);
}

export function getStoredName(account: Account | null | undefined): string | null {
  return account?.username?.trim() || null;
}

export function isSameName(first: string, second: string | null | undefined): boolean {
  return first.toLowerCase() === second?.toLowerCase();
}

/** An attached Dibs reads the accounts itself, and rejects the operations on users. */
export function ignoreReadOnly(error: DibsError): undefined {
  if (error.code !== "READ_ONLY") throw error;
  return undefined;
}

/**
 * Makes the account's user in Dibs equal to the account. Each write is conditional on what Dibs had
 * before the account was read, so a slow copy cannot overwrite a later one.
 */
export async function copyAccount(
  { dibs, auth }: PluginContext,
  accountId: string,
  {
    holdToken,
    assumedUser,
    readAccount = (value) => findAccount(auth.adapter, { field: "id", value }),
  }: CopyOptions = {},
): Promise<AccountCopy> {
  const externalId = accountId;
  let user = assumedUser === undefined ? await dibs.user({ externalId }) : assumedUser;
  const previousUsername = user?.username ?? null;
  for (let attempt = 0; attempt < maxCopyAttempts; attempt++) {
    const username = getStoredName(await readAccount(accountId));
    const copy = { accountId, previousUsername, username, refusal: null };
    const expectedUsername = user?.username ?? "";
    if ((username ?? "") === expectedUsername) return copy;

    const { refusal, user: writtenUser } = await (username === null
      ? dibs.deleteUser({ externalId, username: expectedUsername })
      : dibs.setUsername({
          externalId,
          username,
          expectedUsername,
          holdToken,
          allowOffPolicy: true,
        }));
    if (!refusal) user = username === null ? null : writtenUser;
    else if (refusal.code === "USERNAME_CHANGED" || refusal.code === "NOT_FOUND")
      user = await dibs.user({ externalId });
    else return { ...copy, refusal };
  }
  throw new DibsError(
    "UNAVAILABLE",
    `The name of account ${accountId} changed during each of ${maxCopyAttempts} attempts to copy it.`,
  );
}
