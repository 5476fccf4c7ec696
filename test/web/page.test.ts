import { expect, test } from "@jest/globals";
import axe from "axe-core";
import { describeInBrowser, expectText, openPage } from "../harness/browser.ts";
import { createTempDirectory } from "../harness/cleanup.ts";
import { describePostgres, createPostgresDatabase } from "../harness/databases.ts";
import { apiKey, runDibs, serveDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import {
  deleteUser,
  enterUsername,
  getButton,
  getCheckResult,
  getDecidingStep,
  getUsernameInput,
  hasUser,
  openUnlockedPage,
  readProbeCounts,
  registerOnPage,
  registerUser,
} from "./livePage.ts";

async function focusByTab(page, target) {
  for (let pressCount = 0; pressCount < 12; pressCount++) {
    await page.keyboard.press("Tab");
    if (await target.evaluate((element) => element.matches(":focus-visible"))) return;
  }
  throw new Error(`12 presses of Tab did not focus ${target}`);
}

/** Opens the delete confirmation for the user "ada", using only the keyboard. */
async function openDeleteDialog(service) {
  await registerUser(service, "ada");
  const page = await openUnlockedPage(service);
  await focusByTab(page, getUsernameInput(page));
  await page.keyboard.type("ada");
  await expectText(getCheckResult(page), "That username is taken.");
  await focusByTab(page, getButton(page, "Delete"));
  await page.keyboard.press("Enter");
  await expectText(page.getByRole("dialog"), "Delete “ada”?");
  return page;
}

describeInBrowser("the live page", () => {
  test("never moves the Register button on a phone", async () => {
    const page = await openUnlockedPage(await serveDibs(), {
      viewport: { width: 390, height: 800 },
    });
    await enterUsername(page, "grace", "That username is free.");
    const initialBox = await getButton(page, "Register").boundingBox();
    for (const [username, message] of [
      ["admin", "reserved"],
      ["a!b", "Use only"],
    ]) {
      await enterUsername(page, username, message);
      expect(await getButton(page, "Register").boundingBox()).toEqual(initialBox);
    }
  });

  test.each([
    ["grace", "That username is free.", "Filter", "false"],
    ["admin", "reserved", "Policy", "true"],
    ["Ada", "That username is taken.", "Database", "true"],
  ])(
    "without the key, displays the result and the deciding step for %s",
    async (username, message, step, ariaInvalid) => {
      const service = await serveDibs();
      await registerUser(service, "ada");
      const page = await openPage(service.url);
      await enterUsername(page, username, message);
      await expectText(getDecidingStep(page), step);
      expect(await getUsernameInput(page).getAttribute("aria-invalid")).toBe(ariaInvalid);
    },
  );

  test("enters a suggestion when it is clicked", async () => {
    const service = await serveDibs();
    await registerUser(service, "ada");
    const page = await openPage(service.url);
    await enterUsername(page, "Ada", "That username is taken.");
    const button = page.getByRole("group", { name: "Still free" }).getByRole("button").first();
    const suggestion = await button.innerText();
    await button.click();
    await expectText(getCheckResult(page), "That username is free.");
    expect(await getUsernameInput(page).inputValue()).toBe(suggestion);
  });

  test("without the key, displays the key form and does not register on Enter", async () => {
    const service = await serveDibs();
    const page = await openPage(service.url);
    await enterUsername(page, "grace", "That username is free.");
    await getUsernameInput(page).press("Enter");
    await enterUsername(page, "admin", "reserved");
    expect(await getButton(page, "Register").count()).toBe(0);
    expect(await hasUser(service, "grace")).toBe(false);
    await expectText(page.locator("#unlock"), "DIBS_API_KEY");
  });

  test.each(["wrong", "ключ"])("rejects the key %s and removes it from the URL", async (key) => {
    const { url } = await serveDibs();
    const page = await openPage(`${url}/#key=${key}`);
    await expectText(page.locator("#key-error"), "Dibs did not accept that key.");
    expect(page.url()).toBe(`${url}/`);
  });

  test("reads a key that is added to the URL after loading", async () => {
    const { url } = await serveDibs();
    const page = await openPage(url);
    await page.goto(`${url}/#key=${apiKey}`);
    await page.waitForURL(`${url}/`);
    await getButton(page, "Register").waitFor();
  });

  test("keeps a typed key across a reload, but not in persistent storage", async () => {
    const page = await openPage((await serveDibs()).url);
    await page.getByLabel("API key").fill(apiKey);
    await page.keyboard.press("Enter");
    await getButton(page, "Register").waitFor();
    await page.reload();
    await getButton(page, "Register").waitFor();
    expect(JSON.stringify(await page.context().storageState())).not.toContain(apiKey);
  });

  test("stays locked after Forget key and a reload", async () => {
    const page = await openUnlockedPage(await serveDibs());
    await getButton(page, "Forget key").click();
    await page.reload();
    await getButton(page, "Unlock").waitFor();
  });

  test("displays zero counters for a free name", async () => {
    const page = await openUnlockedPage(await serveDibs());
    await enterUsername(page, "Grace", "That username is free.");
    await expectText(page.locator("#explanation"), "“grace”");
    expect(Math.max(...(await readProbeCounts(page)))).toBe(0);
  });

  test("marks the counters that a registration increments", async () => {
    const service = await serveDibs();
    const page = await openUnlockedPage(service);
    await registerOnPage(page, "Grace");
    await expectText(page.locator("#explanation"), "the database has it");
    const { data } = await service.graphql(`{ explain(username: "grace") { block } }`);
    const cells = await page.locator("#counter-grid span").allInnerTexts();
    expect(cells.map(Number)).toEqual(data.explain.block);
    const counts = await readProbeCounts(page);
    expect(counts).toEqual(data.explain.block.filter(Boolean));
    expect(await page.locator(".probe[data-change^='+']").count()).toBe(counts.length);
  });

  test("marks the counters that a delete decrements", async () => {
    const service = await serveDibs();
    const page = await openUnlockedPage(service);
    await registerOnPage(page, "Grace");
    await expectText(page.locator("#explanation"), "the database has it");
    const counts = await readProbeCounts(page);

    await getButton(page, "Delete").click();
    await expectText(getCheckResult(page), "Deleted “Grace”.");
    await expectText(page.locator("#explanation"), "nobody has it");
    expect(await readProbeCounts(page)).toEqual(counts.map(() => 0));
    expect(await page.locator(".probe[data-change^='−']").count()).toBe(counts.length);
    expect(await hasUser(service, "grace")).toBe(false);
  });

  test("updates the result when another client registers the name", async () => {
    const service = await serveDibs();
    const page = await openUnlockedPage(service);
    await enterUsername(page, "grace", "That username is free.");
    await expectText(page.locator("#explanation"), "“grace”");
    await registerUser(service, "grace");
    await expectText(page.locator("#explanation"), "the database has it");
    await expectText(getCheckResult(page), "That username is taken.");
  });

  test.each([
    ["registerUser", "ada", "That username is free.", "That username is taken."],
    ["deleteUser", "grace", "That username is taken.", "That username is free."],
  ])(
    "updates the result after a %s that precedes the first grid render",
    async (write, stored, before, after) => {
      const service = await serveDibs();
      await registerUser(service, stored);
      const page = await openUnlockedPage(service);
      const written = Promise.withResolvers();
      await page.route("**/graphql", async (route) => {
        if (route.request().postData().includes("explain")) await written.promise;
        await route.continue();
      });
      await enterUsername(page, "grace", before);
      await service.graphql(`mutation { ${write}(username: "grace") { __typename } }`);
      written.resolve();
      await expectText(getCheckResult(page), after);
    },
  );

  test("Escape cancels a delete and returns focus to the Delete button", async () => {
    const service = await serveDibs();
    const page = await openDeleteDialog(service);
    await page.keyboard.press("Escape");
    await page.locator("#delete:focus[aria-busy=false]").waitFor();
    expect(await hasUser(service, "ada")).toBe(true);
    await page.keyboard.press("Space");
    await page.getByRole("dialog").waitFor();
  });

  test("deletes by keyboard after confirmation", async () => {
    const service = await serveDibs();
    const page = await openDeleteDialog(service);
    await focusByTab(page, getButton(page, "Delete user"));
    await page.keyboard.press("Enter");
    await expectText(getCheckResult(page), "Deleted “ada”.");
    expect(await hasUser(service, "ada")).toBe(false);
  });

  test("registers by keyboard", async () => {
    const page = await openUnlockedPage(await serveDibs());
    await focusByTab(page, getUsernameInput(page));
    await page.keyboard.type("grace");
    await page.keyboard.press("Enter");
    await expectText(getCheckResult(page), "Registered “grace”.");
  });

  test("a delete retried after a lost response keeps the name's next owner", async () => {
    const service = await serveDibs();
    const page = await openUnlockedPage(service);
    await registerOnPage(page, "grace");
    await page.route("**/graphql", async (route) => {
      if (!route.request().postData().includes("deleteUser")) return route.continue();
      await route.fetch();
      await registerUser(service, "grace");
      await route.abort();
    });
    await getButton(page, "Delete").click();
    await page.locator("#delete[aria-busy=false]").waitFor();
    await page.unrouteAll({ behavior: "wait" });

    await getButton(page, "Delete").click();
    await expectText(getCheckResult(page), "That user was already deleted.");
    expect(await hasUser(service, "grace")).toBe(true);
  });

  test("a delete keeps a user who took the name while the dialog was open", async () => {
    const service = await serveDibs();
    await registerUser(service, "ada");
    const page = await openUnlockedPage(service);
    await enterUsername(page, "ada", "That username is taken.");
    await getButton(page, "Delete").click();
    await page.getByRole("dialog").waitFor();
    await deleteUser(service, "ada");
    await registerUser(service, "ada");

    await getButton(page, "Delete user").click();
    await expectText(getCheckResult(page), "That user was already deleted.");
    expect(await hasUser(service, "ada")).toBe(true);
  });

  test("finds a real false positive in the demo, and shows that it is free", async () => {
    const service = await serveDibs({}, { args: ["--demo"] });
    const page = await openUnlockedPage(service);
    await expectText(page.locator("#memory"), "100,000 keys");
    await getButton(page, "Find a false positive").click();
    await expectText(page.locator("#search-result"), "Found one");
    await expectText(page.locator("#explanation"), "That is a false positive");
    await expectText(getCheckResult(page), "That username is free.");
    await expectText(getDecidingStep(page), "Database");

    const username = await getUsernameInput(page).inputValue();
    const { data } = await service.graphql(
      `{ explain(username: "${username}") { mightExist exists } }`,
    );
    expect(data.explain).toEqual({ mightExist: true, exists: false });
  });

  test("stops the false-positive search on an empty filter, and counts its checks", async () => {
    const service = await serveDibs();
    const page = await openUnlockedPage(service);
    await getButton(page, "Find a false positive").click();
    await expectText(
      page.locator("#search-result"),
      "None in 2,000 names. The filter is too empty",
    );
    await expectText(page.locator("#no-lookup"), /100%\s*of 2,000 checks/);
    await expectText(
      page.locator("#false-positives"),
      /0%\s*expected at this fill; the target is 1%/,
    );
  });

  test("reconciles on request", async () => {
    const service = await serveDibs();
    const page = await openUnlockedPage(service);
    const getLastReconciliation = async () =>
      (await service.graphql("{ filter { lastReconciliation { finishedAt } } }")).data.filter;
    const before = await getLastReconciliation();
    await getButton(page, "Reconcile now").click();
    await page.locator("#reconcile[aria-busy=false]").waitFor();
    await expectText(page.locator("#reconciliation"), /Just now.*No drift/s);
    expect(await getLastReconciliation()).not.toEqual(before);
  });

  test("explains a look-alike, whose own counters are zero", async () => {
    const service = await serveDibs({ DIBS_LOOKALIKES: "refuse" });
    await registerUser(service, "lemon");
    const page = await openUnlockedPage(service);
    await getUsernameInput(page).fill("Iemon");
    await expectText(page.locator("#explanation"), /“iemon”.*its skeleton has counters too/);
    await expectText(getDecidingStep(page), "Not free");
    await expectText(page.locator("#memory"), "holds 2 keys");
  });

  test("keeps a stored name with markup in it as text", async () => {
    const markup = "<img src=x><b>bold</b>";
    const env = { DIBS_DATA_DIR: createTempDirectory() };
    await runDibs(["import", "-", "--allow-off-policy"], env, { input: `${markup}\n` });
    const page = await openUnlockedPage(await serveDibs(env));
    await getButton(page, markup).click();
    await expectText(getDecidingStep(page), "Policy");
    expect(await getUsernameInput(page).inputValue()).toBe(markup);
    expect(await page.locator("main img").count()).toBe(0);
  });

  test("reports that the filter is off, and still registers", async () => {
    const page = await openUnlockedPage(await serveDibs({ DIBS_FILTER: "off" }));
    await enterUsername(page, "grace", "That username is free.");
    await expectText(page.locator("#explanation"), "The filter is off");
    await expectText(page.locator("#step-filter"), "Not in use");
    expect(await getButton(page, "Find a false positive").isDisabled()).toBe(true);
    expect(await getButton(page, "Reconcile now").isDisabled()).toBe(true);
    await getButton(page, "Register").click();
    await expectText(getCheckResult(page), "Registered “grace”.");
  });

  test("reports an exceeded rate limit", async () => {
    const service = await serveDibs({ DIBS_RATE_LIMIT: "5" });
    const page = await openPage(service.url);
    await waitUntil(async () => {
      const response = await service.graphql(
        `{ usernameAvailable(username: "grace") { available } }`,
        {},
        { key: null },
      );
      return response.errors;
    });
    await enterUsername(page, "grace", "Too many checks");
    expect(await getUsernameInput(page).getAttribute("aria-invalid")).toBe("false");
  });

  test("reports an outage, and recovers automatically", async () => {
    const service = await serveDibs();
    const page = await openUnlockedPage(service);
    await service.stop();
    await enterUsername(page, "grace", "could not be checked");
    await expectText(page.locator("#outage"), "Dibs is not responding.");

    await serveDibs({ DIBS_PORT: new URL(service.url).port });
    await expectText(getCheckResult(page), "That username is free.");
    await page.locator("#outage").waitFor({ state: "hidden" });
  });

  test.each([
    ["light", 1280],
    ["dark", 320],
  ])("passes axe and fits the screen in %s at %i pixels", async (colorScheme, width) => {
    const service = await serveDibs();
    await registerUser(service, "ada");
    const viewport = { width, height: 800 };
    const page = await openUnlockedPage(service, {
      colorScheme,
      viewport,
      reducedMotion: "reduce",
    });
    await page.evaluate(axe.source);
    async function expectAccessible() {
      const { violations } = await page.evaluate("axe.run()");
      expect(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`)).toEqual([]);
      expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(width);
    }

    await enterUsername(page, "w".repeat(30), "That username is free.");
    await expectText(page.locator("#explanation"), "www");
    await expectAccessible();
    await enterUsername(page, "ada", "That username is taken.");
    await expectAccessible();
    await getButton(page, "Forget key").click();
    await expectAccessible();
  });

  test("is served with a policy that allows no inline script or style", async () => {
    const policy = (await fetch((await serveDibs()).url)).headers.get("content-security-policy");
    expect(policy).toMatch(/default-src '(none|self)'/);
    expect(policy).not.toContain("unsafe");
  });

  describePostgres("attached to an application's table", () => {
    test("displays the counter grid and no write buttons", async () => {
      const database = await createPostgresDatabase();
      await database.sql("CREATE TABLE people (handle text); INSERT INTO people VALUES ('Ada')");
      const env = { DIBS_DATABASE_URL: database.url };
      const attached = await runDibs(["attach", "--table", "people", "--column", "handle"], env);
      expect(attached).toMatchObject({ status: 0 });
      const page = await openUnlockedPage(await serveDibs(env));

      await enterUsername(page, "ada", "That username is taken.");
      await expectText(page.locator("#explanation"), "the database has it");
      await expectText(page.locator("#read-only"), "attached");
      expect(await getButton(page, "Register").count()).toBe(0);
      expect(await getButton(page, "Delete").count()).toBe(0);
    });
  });
});
