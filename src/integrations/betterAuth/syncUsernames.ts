import {
  type Account,
  type AccountCopy,
  copyAccount,
  createAccountLoader,
  getStoredName,
  ignoreReadOnly,
  type PluginContext,
} from "./accounts.ts";
import type { User } from "../../registry/types.ts";

export interface SyncReport {
  registered: number;
  renamed: number;
  deleted: number;
  /** Accounts whose name Dibs could not store, because another account or a hold has it. */
  refused: number;
  /** The first 1,000 changes. `accountId` is empty for a user that had no `externalId`. */
  changes: AccountCopy[];
  /** The first 1,000 refusals. */
  refusals: AccountCopy[];
}

/** Also the number of concurrent calls to Dibs. */
const pageSize = 200;
const maxListedAccounts = 1_000;

type LinkedUser = User & { externalId: string };

const isLinkedUser = (user: User): user is LinkedUser => user.externalId !== null;

/** Makes the users in Dibs equal to the accounts, a page at a time, while both are in use. */
export async function syncUsernames(context: PluginContext): Promise<SyncReport> {
  const { dibs, auth } = context;
  const readAccount = createAccountLoader(auth.adapter);
  const report: SyncReport = {
    registered: 0,
    renamed: 0,
    deleted: 0,
    refused: 0,
    changes: [],
    refusals: [],
  };

  function addToReport(copy: AccountCopy): void {
    const { previousUsername, username, refusal } = copy;
    if (!refusal && previousUsername === username) return;
    if (refusal) report.refused++;
    else
      report[
        username === null ? "deleted" : previousUsername === null ? "registered" : "renamed"
      ]++;
    const list = refusal ? report.refusals : report.changes;
    if (list.length < maxListedAccounts) list.push(copy);
  }

  /** Reports only a change, since a refusal may yet be resolved. */
  async function copyAndReport(accountId: string, assumedUser?: User | null): Promise<AccountCopy> {
    const copy = await copyAccount(context, accountId, { assumedUser, readAccount });
    if (!copy.refusal) addToReport(copy);
    return copy;
  }

  /** False also if the type of the id column rejects the `externalId`, as `abc` for an integer. */
  const isOutdated = ({ externalId, username }: LinkedUser): Promise<boolean> =>
    readAccount(externalId).then(
      (account) => getStoredName(account) !== username,
      (error: unknown) => {
        auth.logger.warn(`Skipped the user ${username}.`, error);
        return false;
      },
    );

  /** Frees `username` unless its user's account has it. Returns the user if that needed a deletion. */
  async function evictOwner(username: string): Promise<User | null> {
    const owner = await dibs.user({ username });
    if (!owner) return null;
    if (isLinkedUser(owner)) {
      if (!(await isOutdated(owner)) || !(await copyAndReport(owner.externalId)).refusal)
        return null;
    }
    const { user } = await dibs.deleteUser({ id: owner.id, username: owner.username });
    if (user)
      addToReport({
        accountId: user.externalId ?? "",
        previousUsername: user.username,
        username: null,
        refusal: null,
      });
    return user;
  }

  /** Two accounts that swapped names block each other, so one user is deleted and registered again. */
  async function resolveConflict(
    accountId: string,
  ): Promise<{ copy: AccountCopy; evictedId?: string | null | undefined }> {
    let copy = await copyAndReport(accountId);
    const evictedUser = copy.refusal?.code === "TAKEN" ? await evictOwner(copy.username!) : null;
    if (copy.refusal?.code === "TAKEN") copy = await copyAndReport(accountId);
    if (copy.refusal?.code === "COOLING_DOWN") {
      await dibs.releaseUsername(copy.username!);
      copy = await copyAndReport(accountId);
    }
    return { copy, evictedId: evictedUser?.externalId };
  }

  async function updateUsers(): Promise<void> {
    let after: string | null = null;
    do {
      const { nodes, pageInfo } = await dibs.users({ first: pageSize, after });
      await Promise.all(
        nodes.filter(isLinkedUser).map(async (user) => {
          if (await isOutdated(user)) await copyAndReport(user.externalId, user);
        }),
      );
      after = pageInfo.hasNextPage ? pageInfo.endCursor : null;
    } while (after !== null);
  }

  async function addAccounts(): Promise<void> {
    let accounts: Account[] = [];
    do {
      accounts = await auth.adapter.findMany<Account>({
        model: "user",
        where: accounts.slice(-1).map(({ id }) => ({ field: "id", operator: "gt", value: id })),
        sortBy: { field: "id", direction: "asc" },
        limit: pageSize,
      });
      const copies = await Promise.all(
        accounts.filter(getStoredName).map(async (account) => {
          const user = await dibs.user({ externalId: account.id });
          return user?.username === getStoredName(account) ? null : copyAndReport(account.id, user);
        }),
      );
      for (const { accountId } of copies.filter((copy) => copy?.refusal) as AccountCopy[]) {
        let { copy, evictedId } = await resolveConflict(accountId);
        if (copy.refusal) addToReport(copy);
        while (evictedId) ({ evictedId } = await resolveConflict(evictedId));
      }
    } while (accounts.length === pageSize);
  }

  await updateUsers().then(addAccounts).catch(ignoreReadOnly);
  return report;
}
