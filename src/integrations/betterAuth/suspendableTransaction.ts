// A name that a hook sets is first seen inside a transaction. A call to Dibs there would occupy a
// connection that sign-ins need, on SQLite the only one, and its journal entry could be rolled back.
// A transaction that has only read is therefore ended before the call, and continues in a new one.
// If what it read has changed meanwhile, it starts over, and is then not suspended.
import { inspect } from "node:util";
import type { DBAdapter, DBTransactionAdapter } from "better-auth";
import { APIError } from "better-auth/api";

/** Undefined outside a transaction. */
export type Transaction = DBTransactionAdapter | undefined;

/** Runs `task` outside the transaction if possible, and otherwise passes it the transaction. */
export type Suspend = <Result>(
  task: (transaction: Transaction) => Promise<Result>,
) => Promise<Result>;

interface Suspension {
  /** Returns the function that delivers the task's outcome to the suspended caller. */
  runTask(): Promise<() => void>;
  abort: (error: Error) => void;
}

const readMethods = new Set(["findOne", "findMany", "count"]);

const serializeResult = (result: unknown): string =>
  inspect(result, { depth: null, maxArrayLength: null, maxStringLength: null });

/**
 * `run` receives a proxy for whichever transaction is current, and the first of them.
 * `hasConflict` reports a change that repeating the reads may not show.
 */
export async function runSuspendableTransaction<Result>(
  startTransaction: DBAdapter["transaction"],
  run: (
    proxy: DBTransactionAdapter,
    suspend: Suspend,
    first: DBTransactionAdapter,
  ) => Promise<Result>,
  hasConflict: () => boolean = () => false,
): Promise<Result> {
  let current = Promise.withResolvers<DBTransactionAdapter>();
  let nextSuspension = Promise.withResolvers<Suspension>();
  const readValidators: ((transaction: DBTransactionAdapter) => Promise<boolean>)[] = [];
  let hasWritten = false;
  let isSuspended = false;
  let result!: Promise<Result>;

  const suspend: Suspend = async (task) => {
    while (isSuspended) await current.promise;
    if (hasWritten) return task(await current.promise);
    isSuspended = true;
    current = Promise.withResolvers();
    return new Promise((resolve, abort) =>
      nextSuspension.resolve({
        async runTask() {
          const outcome = task(undefined);
          await Promise.allSettled([outcome]);
          return () => resolve(outcome);
        },
        abort,
      }),
    );
  };

  async function forwardCall(name: string, args: never): Promise<unknown> {
    const call = (transaction: DBTransactionAdapter) => transaction[name as "count"](args);
    hasWritten ||= !readMethods.has(name);
    const value = await call(await current.promise);
    if (hasWritten) return value;
    const expected = serializeResult(value);
    readValidators.push(
      async (transaction) => serializeResult(await call(transaction)) === expected,
    );
    return value;
  }

  function createProxy(first: DBTransactionAdapter): DBTransactionAdapter {
    const methods = Object.entries(first).filter(([, value]) => typeof value === "function");
    const forwarders = methods.map(([name]) => [name, (args: never) => forwardCall(name, args)]);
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

  async function areReadsValid(transaction: DBTransactionAdapter): Promise<boolean> {
    for (const isValid of readValidators) if (!(await isValid(transaction))) return false;
    return !hasConflict();
  }

  /** Every further call of the aborted run fails, so it cannot write. */
  async function restartRun(
    transaction: DBTransactionAdapter,
    { abort }: Suspension,
  ): Promise<undefined> {
    const error = new APIError("CONFLICT", { message: "The transaction is being restarted." });
    current.reject(error);
    abort(error);
    await Promise.allSettled([current.promise, result]);
    await (result = run(transaction, (task) => task(transaction), transaction));
    return undefined;
  }

  let suspension = await startTransaction((transaction) =>
    enterTransaction(
      transaction,
      () => (result = run(createProxy(transaction), suspend, transaction)),
    ),
  );
  while (suspension) {
    const suspended = suspension;
    const resume = await suspended.runTask();
    suspension = await startTransaction(async (transaction) => {
      // An adapter may retry its callback, but the writes cannot be repeated from here.
      if (!isSuspended) throw new Error("A transaction that waited for Dibs cannot be retried.");
      const canResume = await areReadsValid(transaction);
      return canResume ? enterTransaction(transaction, resume) : restartRun(transaction, suspended);
    });
  }
  return result;
}
