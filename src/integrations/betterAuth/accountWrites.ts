// The application's database hooks run after every plugin's, and an update hook is not told which
// account it updates. So the plugin's hook only marks a write, and it is observed at the adapter.
import type { DBAdapter, DBTransactionAdapter, Where } from "better-auth";
import { type Account, findAccount } from "./accounts.ts";
import { runSuspendableTransaction, type Suspend } from "./suspendableTransaction.ts";

export type AccountFields = { [Field in keyof Account]?: unknown };

/** Observes one transaction, or one write outside of any. To prevent a write, a method throws. */
export interface WriteObserver {
  beforeTransaction?(): Promise<void>;
  beforeCreate(data: AccountFields, suspend: Suspend): Promise<void>;
  /** Returns the fields to write. */
  beforeUpdate(account: Account, update: AccountFields, suspend: Suspend): Promise<AccountFields>;
  beforeDelete(account: Account, suspend: Suspend): Promise<void>;
  /** Called after the commit or the failure. */
  complete(): Promise<void>;
}

type Observe = <Result>(write: (observer: WriteObserver) => Promise<Result>) => Promise<Result>;

const marker = Symbol("dibs.observedWrite");

/** A `before` hook for creations and updates. */
export const markWrite = async () => ({ data: { [marker]: true } });

export const runWithoutTransaction: Suspend = (task) => task(undefined);

/** Returns undefined unless this is a write to an account that passed through the hooks. */
function removeMarker(model: string, data: object): AccountFields | undefined {
  const { [marker]: isMarked, ...fields } = data as Record<string | symbol, unknown>;
  return isMarked && model === "user" ? fields : undefined;
}

function wrapWrites(target: DBTransactionAdapter, suspend: Suspend, observe: Observe) {
  const wrapDelete =
    <Result>(deleteRows: (args: { model: string; where: Where[] }) => Promise<Result>) =>
    async (args: { model: string; where: Where[] }): Promise<Result> => {
      const isAccount = args.model === "user" && args.where?.[0]?.field === "id";
      const account = isAccount && (await findAccount(target, ...args.where));
      if (!account) return deleteRows(args);
      return observe(async (observer) => {
        await observer.beforeDelete(account, suspend);
        return deleteRows(args);
      });
    };

  return {
    create(args) {
      const data = removeMarker(args.model, args.data);
      if (!data) return target.create(args);
      return observe(async (observer) => {
        await observer.beforeCreate(data, suspend);
        return target.create({ ...args, data: data as typeof args.data });
      });
    },
    async update(args) {
      const fields = removeMarker(args.model, args.update);
      const hasName = fields?.username !== undefined || fields?.displayUsername !== undefined;
      const account = hasName && (await findAccount(target, ...args.where));
      if (!account) return target.update({ ...args, update: fields ?? args.update });
      return observe(async (observer) =>
        target.update({ ...args, update: await observer.beforeUpdate(account, fields, suspend) }),
      );
    },
    delete: wrapDelete((args) => target.delete(args)),
    deleteMany: wrapDelete((args) => target.deleteMany(args)),
  } satisfies Partial<DBTransactionAdapter>;
}

/**
 * Modifies `adapter`, because Better Auth finds its schema check by identity. Returns a factory of
 * `transaction` methods, for a caller that supplies its own observer.
 */
export function observeAccountWrites(adapter: DBAdapter, createObserver: () => WriteObserver) {
  const original = { ...adapter };
  // On SQLite, a hook that reads through its own driver can rely on sign-ups running one at a time.
  const isSerialized = (adapter.options?.type ?? adapter.options?.provider) === "sqlite";
  let writeCount = 0;

  const createObserve =
    (create: () => WriteObserver): Observe =>
    (write) => {
      const observer = create();
      return write(observer).finally(() => observer.complete());
    };

  const createTransactionMethod =
    (create: () => WriteObserver): DBAdapter["transaction"] =>
    (run) =>
      createObserve(create)(async (observer) => {
        await observer.beforeTransaction?.();
        const observe: Observe = (write) => write(observer).finally(() => writeCount++);
        let initialWriteCount = 0;
        return runSuspendableTransaction(
          original.transaction,
          (proxy, suspend, first) => {
            initialWriteCount = writeCount;
            // An adapter without transactions passes itself.
            return first === adapter
              ? run({ ...original, ...wrapWrites(original, runWithoutTransaction, observe) })
              : run({ ...proxy, ...wrapWrites(proxy, suspend, observe) });
          },
          () => isSerialized && writeCount !== initialWriteCount,
        );
      });

  Object.assign(
    adapter,
    wrapWrites(original, runWithoutTransaction, createObserve(createObserver)),
    {
      transaction: createTransactionMethod(createObserver),
    },
  );
  return createTransactionMethod;
}
