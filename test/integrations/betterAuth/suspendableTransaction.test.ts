import { expect, test } from "@jest/globals";
import { runSuspendableTransaction } from "../../../src/integrations/betterAuth/suspendableTransaction.ts";

/** Records the statements. The transactions with the numbers in `retriedNumbers` run twice. */
function createRecorder(retriedNumbers = []) {
  const events = [];
  let transactionCount = 0;
  const record = (event) => async () => void events.push(event);
  async function startTransaction(run) {
    const number = ++transactionCount;
    const adapter = { findOne: record(`read ${number}`), create: record(`write ${number}`) };
    if (retriedNumbers.includes(number)) await run(adapter);
    const result = await run(adapter);
    events.push(`commit ${number}`);
    return result;
  }
  const task = async (transaction) => void events.push(transaction ? "inside" : "outside");
  return { events, task, run: (body) => runSuspendableTransaction(startTransaction, body) };
}

test("a transaction is suspended only until its first write", async () => {
  const { events, task, run } = createRecorder();
  const result = await run(async (adapter, suspend) => {
    await adapter.findOne();
    await Promise.all([suspend(task), suspend(task)]);
    await adapter.create();
    await suspend(task);
    await adapter.create();
    return "result";
  });
  expect(result).toBe("result");
  expect(events.join(", ")).toBe(
    "read 1, commit 1, outside, read 2, commit 2, outside, read 3, write 3, inside, write 3, commit 3",
  );
});

test("an adapter can retry a transaction that was not suspended", async () => {
  const { events, run } = createRecorder([1]);
  await run((adapter) => adapter.create());
  expect(events).toEqual(["write 1", "write 1", "commit 1"]);
});

test("the retry of a resumed transaction fails instead of committing nothing", async () => {
  const { task, run } = createRecorder([2]);
  await expect(run((adapter, suspend) => suspend(task).then(adapter.create))).rejects.toThrow(
    "cannot be retried",
  );
});

test("a transaction starts over if a value that it read changes while it is suspended", async () => {
  let credits = 1;
  const adapter = {
    findOne: async () => ({ credits }),
    update: async (value) => (credits = value),
  };
  const remainingCredits = await runSuspendableTransaction(
    (run) => run(adapter),
    async (proxy, suspend) => {
      const row = await proxy.findOne();
      await suspend(async (transaction) => (credits += transaction ? 0 : 10));
      return proxy.update(row.credits - 1);
    },
  );
  expect(remainingCredits).toBe(10);
});
