// The live page with concurrent clients, outages and restrictive browsers.
import { expect, test } from "@jest/globals";
import { describeInBrowser, expectText, openPage } from "../harness/browser.ts";
import { apiKey, serveDibs } from "../harness/service.ts";
import {
  blockStorage,
  deleteUser,
  enterUsername,
  getButton,
  getCheckResult,
  getDecidingStep,
  getUsernameInput,
  hasUser,
  interceptOperation,
  openUnlockedPage,
  readProbeCounts,
  registerOnPage,
  registerUser,
} from "./livePage.ts";

const phone = { viewport: { width: 375, height: 740 }, reducedMotion: "reduce" };
const getWriteNotice = (page) => page.locator("#write-notice");

/** Runs in the page. Returns the lowest WCAG contrast ratio of a counter at any level. */
function measureCounterContrast() {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  function getLuminance(color) {
    context.fillStyle = color;
    context.fillRect(0, 0, 1, 1);
    const [red, green, blue] = Array.from(context.getImageData(0, 0, 1, 1).data, (byte) =>
      byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  }
  const cell = document.querySelector("#counter-grid span");
  const ratios = ["", "probe"].flatMap((className) =>
    [0, 1, 2, 3].map((level) => {
      cell.className = className;
      cell.dataset.level = String(level);
      const { color, backgroundColor } = getComputedStyle(cell);
      const ratio = getLuminance(color) / getLuminance(backgroundColor);
      return Math.max(ratio, 1 / ratio);
    }),
  );
  return Math.min(...ratios);
}

describeInBrowser("the live page", () => {
  test("registers once on a double click", async () => {
    const page = await openUnlockedPage(await serveDibs());
    await enterUsername(page, "grace", "That username is free.");
    // The second click arrives after the registration and before the result of the next check.
    await interceptOperation(page, "CheckUsername(", () => {});
    let registrationCount = 0;
    await interceptOperation(page, "RegisterUser", (route) => {
      registrationCount++;
      return route.continue();
    });
    await getButton(page, "Register").click();
    await expectText(getCheckResult(page), "Registered “grace”.");
    await getButton(page, "Register").click({ force: true });
    await page.locator("#register[aria-busy=false]").waitFor();
    expect(registrationCount).toBe(1);
    await expectText(getCheckResult(page), "Registered “grace”.");
  });

  test("keeps focus in the key field after a wrong key", async () => {
    const page = await openPage((await serveDibs()).url);
    await page.getByLabel("API key").fill("wrong");
    await getButton(page, "Unlock").click();
    await expectText(page.locator("#key-error"), "Dibs did not accept that key.");
    await page.keyboard.insertText(apiKey);
    expect(await getUsernameInput(page).inputValue()).toBe("");
    await page.keyboard.press("Enter");
    await page.locator("#username:focus").waitFor();
  });

  test("confirms a delete of a name that this tab registered and another user now has", async () => {
    const service = await serveDibs();
    const page = await openUnlockedPage(service);
    await registerOnPage(page, "grace");
    await deleteUser(service, "grace");
    await registerUser(service, "grace");
    await getButton(page, "Delete").click();
    await expectText(page.getByRole("dialog"), "Delete “grace”?");
    expect(await hasUser(service, "grace")).toBe(true);
  });

  test("clears the previous name's steps while a check is pending", async () => {
    const page = await openUnlockedPage(await serveDibs());
    await enterUsername(page, "grace", "That username is free.");
    await expectText(getDecidingStep(page), "Definitely free");
    await interceptOperation(page, "CheckUsername(", () => {});
    await enterUsername(page, "ada", "Checking…");
    expect(await getDecidingStep(page).count()).toBe(0);
  });

  test.each([
    ["succeeded", true, "“grace” is now registered."],
    ["failed", false, "“grace” was not registered. Try again."],
  ])("reports after an outage that a registration %s", async (_, isDelivered, expected) => {
    const page = await openUnlockedPage(await serveDibs());
    await enterUsername(page, "grace", "That username is free.");
    await interceptOperation(page, "RegisterUser", async (route) => {
      if (isDelivered) await route.fetch();
      await route.abort();
    });
    await getButton(page, "Register").click();
    await expectText(getWriteNotice(page), expected);
    expect(await page.getByText("not responding").count()).toBe(0);
  });

  test.each([
    ["Reconcile now", "#reconcile-error"],
    ["Find a false positive", "#search-result"],
  ])("removes the outage message of %s after recovery", async (buttonName, selector) => {
    const page = await openUnlockedPage(await serveDibs());
    await page.route("**/graphql", (route) => route.abort());
    await getButton(page, buttonName).click();
    await expectText(page.locator(selector), "Dibs is not responding.");
    await page.unrouteAll();
    await page.locator(selector).getByText("not responding").waitFor({ state: "detached" });
    expect(await page.locator(selector).textContent()).not.toContain("not responding");
  });

  test.each([
    ["an outage", (route) => route.abort(), /Registering “grace” failed|was not registered/],
    [
      "a refusal",
      async (route, service) => (await registerUser(service, "grace"), route.continue()),
      "Registering “grace” failed. That username is taken.",
    ],
  ])("reports %s of a write after the user has typed another name", async (_, finish, expected) => {
    const service = await serveDibs();
    const page = await openUnlockedPage(service);
    await enterUsername(page, "grace", "That username is free.");
    const intercepted = Promise.withResolvers();
    await interceptOperation(page, "RegisterUser", intercepted.resolve);
    await getButton(page, "Register").click();
    await enterUsername(page, "admin", "reserved");
    await finish(await intercepted.promise, service);
    await expectText(getWriteNotice(page), expected);
  });

  test("updates the result when a look-alike is registered and deleted", async () => {
    const service = await serveDibs({ DIBS_LOOKALIKES: "refuse" });
    const page = await openUnlockedPage(service);
    await enterUsername(page, "Iemon", "That username is free.");
    await registerUser(service, "lemon");
    await expectText(getDecidingStep(page), "Not free");
    await deleteUser(service, "lemon");
    await expectText(getDecidingStep(page), "Definitely free");
  });

  test("explains a false positive that only the skeleton's counters cause", async () => {
    const service = await serveDibs({ DIBS_ALPHABET: "unicode" });
    await service.graphql("mutation { reconfigureFilter(counters: 1024, hashes: 1) { keys } }");
    const joinFields = (count, createField) => Array.from({ length: count }, createField).join(" ");
    for (let index = 0; index < 200; index++) await registerUser(service, `taken${index}`);
    let username;
    for (let batchIndex = 0; !username && batchIndex < 40; batchIndex++) {
      const { data } = await service.graphql(
        `{ ${joinFields(5, (_, index) => `e${index}: explain(username: "free${batchIndex}x${index}") { key mightExist skeleton { mightExist } }`)} }`,
      );
      username = Object.values(data).find(
        ({ mightExist, skeleton }) => !mightExist && skeleton.mightExist,
      )?.key;
    }
    const page = await openUnlockedPage(service);
    await enterUsername(page, username, "That username is free.");
    await expectText(getDecidingStep(page), "Database");
    await expectText(
      page.locator("#explanation"),
      new RegExp(`“${username}”.*its skeleton has counters too.*false positive`),
    );
    expect(Math.min(...(await readProbeCounts(page)))).toBeGreaterThan(0);
  });

  test("registers a name when storage is blocked", async () => {
    const service = await serveDibs();
    const page = await openPage(service.url);
    await blockStorage(page);
    await page.reload();
    await page.goto(`${service.url}/#key=${apiKey}`);
    await registerOnPage(page, "grace");
    expect(await hasUser(service, "grace")).toBe(true);
  });

  test("mentions the cooldown after a delete", async () => {
    const page = await openUnlockedPage(await serveDibs({ DIBS_COOLDOWN_SECONDS: "600" }));
    await registerOnPage(page, "grace");
    await getButton(page, "Delete").click();
    await expectText(getCheckResult(page), /Deleted “grace”\..*cooldown/);
  });

  test("labels the examples on a phone", async () => {
    const page = await openPage((await serveDibs()).url, phone);
    const examples = page.getByRole("group", { name: "Examples" });
    await examples.getByRole("button").first().waitFor();
    const label = await examples.evaluate((element) => {
      const { display, content } = getComputedStyle(element, "::before");
      return display === "none" ? "" : content;
    });
    expect(label).toContain("Examples");
  });

  test.each(["light", "dark"])("counters have a contrast of 4.5:1 in %s", async (colorScheme) => {
    const page = await openUnlockedPage(await serveDibs(), { ...phone, colorScheme });
    expect(await page.evaluate(measureCounterContrast)).toBeGreaterThanOrEqual(4.5);
  });
});
