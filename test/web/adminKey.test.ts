import { expect, test } from "@jest/globals";
import { describeInBrowser } from "../harness/browser.ts";
import { serveDibs } from "../harness/service.ts";
import { hasUser, openUnlockedPage, registerOnPage } from "./livePage.ts";

describeInBrowser("the live page of a server with an admin key", () => {
  test("accepts the API key, which cannot list users", async () => {
    const service = await serveDibs({ DIBS_ADMIN_KEY: "the-admin-key-of-the-tests" });
    await registerOnPage(await openUnlockedPage(service), "marigold");
    expect(await hasUser(service, "marigold")).toBe(true);
  });
});
