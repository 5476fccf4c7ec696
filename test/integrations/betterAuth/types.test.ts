import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { createAuthClient } from "better-auth/client";
import { usernameClient } from "better-auth/client/plugins";
import { dibsClient } from "../../../src/integrations/betterAuth/client.ts";
import { createApplication } from "./application.ts";

test("the server's and the client's types have refusal and suggestions", () => {
  const flags =
    "--ignoreConfig --noEmit --strict --skipLibCheck --allowImportingTsExtensions --module nodenext --target esnext --types node";
  const args = [
    "node_modules/typescript/bin/tsc",
    ...flags.split(" "),
    join(import.meta.dirname, "types.mts"),
  ];
  const { status, stdout } = spawnSync(process.execPath, args, { encoding: "utf8" });
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
}, 180_000);

test("a client with dibsClient receives the refusal", async () => {
  const { auth } = await createApplication();
  const client = createAuthClient({
    baseURL: "http://localhost",
    plugins: [usernameClient(), dibsClient()],
    fetchOptions: { customFetchImpl: (url, init) => auth.handler(new Request(url, init)) },
  });
  const { data } = await client.isUsernameAvailable({ username: "admin" });
  expect(data.refusal.code).toBe("RESERVED");
});
