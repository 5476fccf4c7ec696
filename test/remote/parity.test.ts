import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { connectDibs } from "../../src/remote/index.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { createSqliteDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { apiKey, startTestServer } from "../http/serve.ts";

const username = fc.oneof(
  { arbitrary: fc.constantFrom("ada", " ADA ", "grace", "linus", "admin", 'At":'), weight: 4 },
  { arbitrary: fc.string({ unit: "binary" }), weight: 1 },
);
const externalId = fc.constantFrom("a", "b", "c", "", null, undefined);
const id = fc.constantFrom("1", "2", "x", null, undefined);
const allowReserved = fc.constantFrom(true, false, null, undefined);
const expectedUsername = fc.constantFrom("ada", "grace", "", null, undefined, undefined);
const selector = fc.record({ id, externalId, username }, { requiredKeys: [] });

const call = fc.oneof(
  ...Object.entries({
    usernameAvailable: username,
    registerUser: fc.record({ username, externalId, allowReserved }),
    renameUser: fc.record({
      id,
      externalId,
      newUsername: username,
      allowReserved,
      expectedUsername,
    }),
    setUsername: fc.record({
      username,
      externalId: fc.constantFrom("a", "b", ""),
      allowReserved,
      expectedUsername,
      allowOffPolicy: allowReserved,
    }),
    releaseUsername: username,
    deleteUser: selector,
    user: selector,
    users: fc.record({ first: fc.constantFrom(-1, 0, 1, 1001, null), after: id }),
  }).map(([method, input]) => fc.record({ method: fc.constant(method), input })),
);

/** Omits the fields that depend on timing. */
async function getOutcome(dibs, { method, input }) {
  const outcome = await dibs[method](input).catch(({ name, code, message }) => ({
    error: { name, code, message },
  }));
  return JSON.stringify(outcome, (key, value) =>
    key === "createdAt" || key === "answeredBy" ? undefined : value,
  );
}

test("a random call sequence has the same outcomes through createDibs and connectDibs", async () => {
  const local = await openDibs(await createSqliteDatabase());
  const remote = connectDibs({
    url: (await startTestServer()).endpoint,
    apiKey,
    timeoutMs: 50_000,
  });
  registerCleanup(() => remote.close());
  for (const sample of await fc.sample(call, { seed: 1, numRuns: 400 })) {
    const [actual, expected] = [await getOutcome(remote, sample), await getOutcome(local, sample)];
    expect({ sample, outcome: JSON.parse(actual) }).toEqual({
      sample,
      outcome: JSON.parse(expected),
    });
  }
});
