import { expect, test } from "@jest/globals";
import { describeInBrowser, expectText, openPage } from "../harness/browser.ts";
import { apiKey, serveDibs } from "../harness/service.ts";
import { blockStorage } from "./livePage.ts";

const getKeyStatus = (page) => page.locator("#key-status");
const getTabs = (page) => page.locator(".graphiql-tab-button");

/** Runs the example in the tab of that name, and returns the response body. */
async function runExample(page, name) {
  // GraphiQL does not load a tab that is selected before its editor has started.
  await page.locator(".graphiql-query-editor .view-lines").waitFor();
  await getTabs(page).filter({ hasText: name }).click();
  await expectText(page.locator(".graphiql-query-editor .view-lines"), new RegExp(`${name}\\s\\{`));
  const [response] = await Promise.all([
    page.waitForResponse((candidate) => candidate.request().postData()?.includes(`${name} {`)),
    page.getByRole("button", { name: "Run operation" }).click(),
  ]);
  return response.json();
}

const getResultPane = (page) => page.locator(".result-window .view-lines");

describeInBrowser("the playground", () => {
  test("checks, registers, deletes and checks again with the key from its link", async () => {
    const { url } = await serveDibs();
    const page = await openPage(`${url}/graphql#key=${apiKey}`);

    for (const [name, expectedText] of [
      ["Check", /"available":\strue/],
      ["Register", /"created":\strue/],
      ["Check", /"code":\s"TAKEN"/],
      ["Delete", /"deleteUser".*"ada_example"/],
      ["Check", /"available":\strue/],
    ]) {
      await runExample(page, name);
      await expectText(getResultPane(page), expectedText);
    }
  });

  test("keeps the key out of the URL, the DOM and persistent storage", async () => {
    const { url } = await serveDibs();
    const page = await openPage(`${url}/graphql#key=${apiKey}`);
    expect((await runExample(page, "Register")).data.registerUser.created).toBe(true);
    expect(page.url()).toBe(`${url}/graphql`);
    expect(JSON.stringify(await page.context().storageState())).not.toContain(apiKey);
    expect(await page.content()).not.toContain(apiKey);
  });

  test("a repeated Delete keeps the name's next owner", async () => {
    const service = await serveDibs();
    const page = await openPage(`${service.url}/graphql#key=${apiKey}`);
    await runExample(page, "Register");
    await runExample(page, "Delete");
    await service.graphql(`mutation { registerUser(username: "ada_example") { created } }`);

    expect((await runExample(page, "Delete")).data.deleteUser.refusal.code).toBe("NOT_FOUND");
    const { data } = await service.graphql(`{ user(username: "ada_example") { id } }`);
    expect(data.user).not.toBeNull();
  });

  test("runs every example without an error or a refusal, and leaves no user behind", async () => {
    const service = await serveDibs();
    const page = await openPage(`${service.url}/#key=${apiKey}`);
    await page.getByRole("link", { name: "Playground" }).click();

    await getTabs(page).first().waitFor();
    const names = await getTabs(page).allInnerTexts();
    expect(names.length).toBeGreaterThan(3);
    for (const name of names) {
      const { data, errors } = await runExample(page, name);
      expect(errors).toBeUndefined();
      for (const field of Object.values(data)) expect(field.refusal).toBeFalsy();
    }
    const { data } = await service.graphql("{ users { nodes { id } } }");
    expect(data.users.nodes).toEqual([]);
  });

  test("without the key, runs checks but not mutations", async () => {
    const page = await openPage(`${(await serveDibs()).url}/graphql`);
    expect((await runExample(page, "Check")).data.usernameAvailable.available).toBe(true);
    expect((await runExample(page, "Register")).errors[0].extensions.code).toBe("UNAUTHENTICATED");
  });

  test("reads a percent-encoded key that is added to the URL after loading", async () => {
    const key = "a+key/with=signs&more-of-them";
    const { url } = await serveDibs({ DIBS_API_KEY: key });
    const page = await openPage(`${url}/graphql`);
    await getTabs(page).first().waitFor();
    await page.goto(`${url}/graphql#key=${encodeURIComponent(key)}`);
    await page.waitForURL(`${url}/graphql`);
    expect((await runExample(page, "Register")).data.registerUser.created).toBe(true);
  });

  test("tells a user without the key to use the key field, which authorizes a mutation", async () => {
    const page = await openPage(`${(await serveDibs()).url}/graphql`);
    await expectText(getKeyStatus(page), "No key");
    expect((await runExample(page, "Register")).errors[0].message).toContain('"API key" field');
    await page.getByLabel("API key").fill(apiKey);
    await page.keyboard.press("Enter");
    await expectText(getKeyStatus(page), "Key loaded.");
    expect((await runExample(page, "Register")).data.registerUser.created).toBe(true);
  });

  test("reports a rejected key", async () => {
    const page = await openPage(`${(await serveDibs()).url}/graphql#key=wrong`);
    await expectText(getKeyStatus(page), "Dibs did not accept that key.");
  });

  test("Clear data discards the key", async () => {
    const page = await openPage(`${(await serveDibs()).url}/graphql#key=${apiKey}`);
    await expectText(getKeyStatus(page), "Key loaded.");
    await page.getByRole("button", { name: /settings/i }).click();
    await page.getByRole("button", { name: /Clear data/ }).click();
    await page.keyboard.press("Escape");
    await expectText(getKeyStatus(page), "No key");
    expect((await runExample(page, "Register")).errors[0].extensions.code).toBe("UNAUTHENTICATED");
  });

  test("displays Connection error for a network error, but not for a GraphQL error", async () => {
    const service = await serveDibs();
    const page = await openPage(`${service.url}/graphql`);
    const statusBar = page.locator(".graphiql-status-bar");
    await runExample(page, "Register");
    await expectText(getResultPane(page), "errors");
    await expectText(statusBar, "Connected");
    await page.route("**/graphql", (route) => route.abort());
    await page.getByRole("button", { name: "Run operation" }).click();
    await expectText(statusBar, "Connection error");
  });

  test("runs a Count argument that the Query Builder wrote", async () => {
    const page = await openPage(`${(await serveDibs()).url}/graphql#key=${apiKey}`);
    const editor = page.locator(".graphiql-query-editor .view-lines");
    await editor.click();
    await page.keyboard.press("ControlOrMeta+A");
    await page.keyboard.insertText("mutation Check { reconfigureFilter { capacity } }");
    await page.getByRole("button", { name: /Query Builder/i }).click();
    await page.getByRole("textbox", { name: "capacity" }).fill("250000");
    await expectText(editor, "250000");
    const { data } = await runExample(page, "Check");
    expect(data.reconfigureFilter.capacity).toBeGreaterThanOrEqual(250_000);
  });

  test("displays every example tab at 1280 pixels", async () => {
    const viewport = { width: 1280, height: 720 };
    const page = await openPage(`${(await serveDibs()).url}/graphql`, { viewport });
    await page.locator(".graphiql-query-editor .view-lines").waitFor();
    const hiddenTabs = await getTabs(page).evaluateAll((tabs) =>
      tabs
        .filter((tab) => {
          const { right, top, height } = tab.getBoundingClientRect();
          return !tab.parentElement.contains(
            document.elementFromPoint(right - 2, top + height / 2),
          );
        })
        .map((tab) => tab.textContent),
    );
    expect(hiddenTabs).toEqual([]);
  });

  test("runs a mutation when storage is blocked", async () => {
    const { url } = await serveDibs();
    const page = await openPage(url);
    await blockStorage(page);
    await page.goto(`${url}/graphql#key=${apiKey}`);
    expect((await runExample(page, "Register")).data.registerUser.created).toBe(true);
  });

  test("completes field names from the schema, in its worker", async () => {
    const { url } = await serveDibs();
    const page = await openPage(`${url}/graphql`);
    await page.locator(".graphiql-query-editor .view-lines").click();
    await page.keyboard.press("ControlOrMeta+A");
    await page.keyboard.type("{ checkC");
    await page.keyboard.press("Control+Space");
    await expectText(page.locator(".suggest-widget"), "checkCounts");
  });
});
