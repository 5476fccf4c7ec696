import { expect, test } from "@jest/globals";
import { LoadShedder } from "../../src/admission/loadShedder.ts";
import { createArray } from "../http/serve.ts";

function exhaustNameCapacity() {
  const shedder = new LoadShedder();
  const permits = createArray(128, () => shedder.tryAcquirePermit(0));
  for (const permit of permits) permit.acquireNames(1000);
  return { shedder, permits };
}

test("at the in-flight name limit, a batch is shed but a single check is not", () => {
  const { shedder } = exhaustNameCapacity();
  expect(() => shedder.tryAcquirePermit(0).acquireNames(1)).not.toThrow();
  expect(() => shedder.tryAcquirePermit(0).acquireNames(2)).toThrow("overloaded");
});

test("disposing a permit twice releases its names once", () => {
  const { shedder, permits } = exhaustNameCapacity();
  permits[0][Symbol.dispose]();
  permits[0][Symbol.dispose]();
  expect(shedder.names.availableCount).toBe(1000);
});

test("at the in-flight suggestion limit, fewer suggestions are granted", () => {
  const shedder = new LoadShedder();
  const grantedCounts = createArray(7, () => shedder.tryAcquirePermit(0).acquireSuggestions(3000));
  expect(grantedCounts).toEqual([3000, 3000, 3000, 3000, 3000, 1000, 0]);
});

test("a disposed permit releases its suggestions and acquires no more", () => {
  const shedder = new LoadShedder();
  const permit = shedder.tryAcquirePermit(0);
  permit.acquireSuggestions(3000);
  permit[Symbol.dispose]();
  expect(permit.acquireSuggestions(3)).toBe(0);
  expect(shedder.suggestions.availableCount).toBe(16_000);
});
