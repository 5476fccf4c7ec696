import { expect, test } from "@jest/globals";
import { connectDibs } from "../../src/remote/index.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { describePostgres, createPostgresDatabase } from "../harness/databases.ts";
import { getRefusalCode, openDibs } from "../harness/library.ts";
import { runDibs } from "../harness/service.ts";
import { apiKey, getErrorCode, startTestServer } from "../http/serve.ts";

test("the rules are public", async () => {
  const { post } = await startTestServer({}, { pattern: "[a-z]+" });
  expect((await post("{ policy { pattern minLength } }")).data.policy).toEqual({
    pattern: "[a-z]+",
    minLength: 3,
  });
});

test("the reserved entries need the key", async () => {
  const { post, dibs } = await startTestServer();
  await dibs.updatePolicy({ addReserved: ["acme"] });
  const response = await post("{ policy { reserved } }");
  expect(getErrorCode(response)).toBe("UNAUTHENTICATED");
  expect(response.text).not.toContain("acme");
});

test("connectDibs updates and reads a policy", async () => {
  const { endpoint, dibs } = await startTestServer();
  const remote = connectDibs({ url: endpoint, apiKey, timeoutMs: 50_000 });
  registerCleanup(() => remote.close());
  const input = { namespace: "a", maxLength: 9, addReserved: ["acme"] };
  expect(await remote.updatePolicy(input)).toMatchObject({ maxLength: 9, reserved: ["acme"] });
  expect(await remote.policy("a")).toEqual(await dibs.policy("a"));
});

test("a refusal has its reason and limit", async () => {
  const { post } = await startTestServer();
  const { data } = await post(`{ usernameAvailable(username: "a") { refusal { reason limit } } }`);
  expect(data.usernameAvailable.refusal).toEqual({ reason: "TOO_SHORT", limit: 3 });
});

describePostgres("an attached table", () => {
  test("is checked under the stored policy", async () => {
    const database = await createPostgresDatabase();
    await database.sql(
      "CREATE TABLE accounts (username TEXT); INSERT INTO accounts VALUES ('_why')",
    );
    await runDibs(["attach", "--table", "accounts", "--column", "username"], {
      DIBS_DATABASE_URL: database.url,
    });
    const dibs = await openDibs(database);
    await dibs.updatePolicy({ pattern: "[a-z_]+" });
    expect(await getRefusalCode(dibs, "_why")).toBe("TAKEN");
    expect(await getRefusalCode(dibs, "_who")).toBeNull();
  });
});
