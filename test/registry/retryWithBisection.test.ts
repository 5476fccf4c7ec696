import { expect, jest, test } from "@jest/globals";
import { DibsError } from "../../src/errors.ts";
import { retryWithBisection } from "../../src/registry/retryWithBisection.ts";
import { WriteConflictError } from "../../src/storage/errors.ts";

test.each([new Error("constraint"), new WriteConflictError()])(
  "a persistent %s fails only its items, and the rest are written once, in order",
  async (error) => {
    const writtenItems = [];
    const failedItems = [];
    await retryWithBisection(
      [1, 2, 3, 4, 5, 6, 7],
      async (items) => {
        if (items.some((item) => item % 3 === 0)) throw error;
        writtenItems.push(...items);
      },
      (item) => failedItems.push(item),
    );
    expect(writtenItems).toEqual([1, 2, 4, 5, 7]);
    expect(failedItems).toEqual([3, 6]);
  },
);

test("a transient conflict retries the whole batch", async () => {
  const attemptWrite = jest.fn().mockRejectedValueOnce(new WriteConflictError());
  await retryWithBisection([1, 2], attemptWrite, jest.fn());
  expect(attemptWrite.mock.calls).toEqual([[[1, 2]], [[1, 2]]]);
});

test("a DibsError is rethrown without a retry", async () => {
  const error = new DibsError("UNAVAILABLE", "The database is not available.");
  const attemptWrite = jest.fn().mockRejectedValue(error);
  await expect(retryWithBisection([1, 2], attemptWrite, jest.fn())).rejects.toBe(error);
  expect(attemptWrite).toHaveBeenCalledTimes(1);
});
