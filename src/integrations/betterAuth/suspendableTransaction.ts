// A name that a hook sets is first seen inside a transaction. A call to Dibs there would occupy a
// connection that sign-ins need, on SQLite the only one, and its journal entry could be rolled back.
// A transaction that has only read is therefore ended before the call, and continues in a new one.
import type { DBAdapter, DBTransactionAdapter } from "better-auth";

/** Undefined outside a transaction. */
export type Transaction = DBTransactionAdapter | undefined;

/** Runs `task` outside the transaction if possible, and otherwise passes it the transaction. */
export type Suspend = <Result>(
  task: (transaction: Transaction) => Promise<Result>,
) => Promise<Result>;

/** Runs a task, and returns the function that delivers its outcome to the suspended caller. */
type Suspension = () => Promise<() => void>;

const readMethods = new Set<string | symbol>(["findOne", "findMany", "count"]);

/** `run` receives a proxy for whichever transaction is current, and the first of them. */
export async function runSuspendableTransaction<Result>(
  startTransaction: DBAdapter["transaction"],
  run: (
    proxy: DBTransactionAdapter,
    suspend: Suspend,
    first: DBTransactionAdapter,
  ) => Promise<Result>,
): Promise<Result> {
  let current = Promise.withResolvers<DBTransactionAdapter>();
  let nextSuspension = Promise.withResolvers<Suspension>();
  let hasWritten = false;
  let isSuspended = false;
  let result!: Promise<Result>;

  const suspend: Suspend = async (task) => {
    while (isSuspended) await current.promise;
    if (hasWritten) return task(await current.promise);
    isSuspended = true;
    current = Promise.withResolvers();
    return new Promise((resolve) =>
      nextSuspension.resolve(async () => {
        const outcome = task(undefined);
        await Promise.allSettled([outcome]);
        return () => resolve(outcome);
      }),
    );
  };

  function createProxy(first: DBTransactionAdapter): DBTransactionAdapter {
    const methods = Object.entries(first).filter(([, value]) => typeof value === "function");
    const forwarders = methods.map(([name]) => [
      name,
      async (args: never) => {
        hasWritten ||= !readMethods.has(name);
        return (await current.promise)[name as "count"](args);
      },
    ]);
    return { ...first, ...Object.fromEntries(forwarders) };
  }

  function enterTransaction(transaction: DBTransactionAdapter, proceed: () => void) {
    if (!isSuspended) current = Promise.withResolvers();
    isSuspended = false;
    current.resolve(transaction);
    nextSuspension = Promise.withResolvers();
    proceed();
    return Promise.race([nextSuspension.promise, result.then(() => undefined)]);
  }

  let suspension = await startTransaction((transaction) =>
    enterTransaction(
      transaction,
      () => (result = run(createProxy(transaction), suspend, transaction)),
    ),
  );
  while (suspension) {
    const resume = await suspension();
    suspension = await startTransaction(async (transaction) => {
      // An adapter may retry its callback, but the writes cannot be repeated from here.
      if (!isSuspended) throw new Error("A transaction that waited for Dibs cannot be retried.");
      return enterTransaction(transaction, resume);
    });
  }
  return result;
}
