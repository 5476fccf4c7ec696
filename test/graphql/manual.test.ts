import { readFileSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { startTestServer, apiKeyHeaders } from "../http/serve.ts";

const page = readFileSync(new URL("../../docs/api.md", import.meta.url), "utf8");
const [check, hold, register] = page.matchAll(/```graphql(.+?)```/gs).map((match) => match[1]);

test("the manual's check runs without the key", async () => {
  const { post } = await startTestServer();
  const { refusal, suggestions } = (await post(check)).data.usernameAvailable;
  expect(refusal.code).toBe("RESERVED");
  expect(suggestions).toHaveLength(3);
});

test("the manual's sign-up excludes other accounts and is idempotent", async () => {
  const { post } = await startTestServer();
  const execute = async (query, variables) =>
    Object.values((await post(query, { username: "Ada", ...variables }, apiKeyHeaders)).data)[0];

  const { token } = (await execute(hold, {})).hold;
  expect((await execute(register, { token: "a guess", account: "other" })).user).toBeNull();
  const first = await execute(register, { token, account: "42" });
  expect(first).toMatchObject({ created: true, refusal: null });
  expect(await execute(register, { token, account: "42" })).toEqual({ ...first, created: false });
});
