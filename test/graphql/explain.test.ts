import { expect, test } from "@jest/globals";
import { serveDibs } from "../harness/service.ts";

const explainQuery = `{
  explain(username: "Iemon") { mightExist skeleton { mightExist } refusal { code } }
  checkCounts { total }
}`;

test("explain returns the skeleton's counters and the refusal of a look-alike", async () => {
  const service = await serveDibs({ DIBS_LOOKALIKES: "refuse" });
  await service.graphql(`mutation { registerUser(username: "lemon") { created } }`);
  expect((await service.graphql(explainQuery)).data.explain).toEqual({
    mightExist: false,
    skeleton: { mightExist: true },
    refusal: { code: "LOOKALIKE" },
  });
});

test("explain returns no skeleton if look-alikes are allowed", async () => {
  const service = await serveDibs({ DIBS_LOOKALIKES: "allow" });
  expect((await service.graphql(explainQuery)).data.explain.skeleton).toBeNull();
});

test("explain does not count as a check", async () => {
  const service = await serveDibs();
  await service.graphql(explainQuery);
  expect((await service.graphql(explainQuery)).data.checkCounts.total).toBe(0);
});
