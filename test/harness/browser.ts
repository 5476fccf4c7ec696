import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { afterAll, afterEach, beforeAll, expect } from "@jest/globals";
import { chromium } from "playwright-core";
import { registerCleanup } from "./cleanup.ts";
import { describeIfAvailable } from "./prerequisites.ts";

const executablePath = process.env.PATH.split(delimiter)
  .map((directory) => join(directory, "chromium"))
  .find((path) => existsSync(path));

let browser;
const pageErrors = [];

/** `describe` for tests that call `openPage`. They share one Chromium. */
export function describeInBrowser(name, tests) {
  describeIfAvailable(executablePath, "chromium on PATH")(name, () => {
    beforeAll(async () => {
      browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
    });
    afterEach(() => expect(pageErrors.splice(0)).toEqual([]));
    afterAll(() => browser.close());
    tests();
  });
}

/**
 * Opens `url` in a new browser context with Playwright's `options`. The test fails if the page throws,
 * violates its content security policy, or requests another origin that is not in `allowedOrigins`.
 */
export async function openPage(url, { allowedOrigins = [], ...options } = {}) {
  const context = await browser.newContext(options);
  context.setDefaultTimeout(20_000);
  const origins = [new URL(url).origin, ...allowedOrigins];
  context.on("weberror", (event) => pageErrors.push(`Thrown: ${event.error().message}`));
  await context.route(
    (address) => !origins.includes(address.origin),
    (route) => {
      pageErrors.push(`Outside request: ${route.request().url()}`);
      return route.abort();
    },
  );
  await context.exposeFunction("reportViolation", (violation) =>
    pageErrors.push(`Violation: ${violation}`),
  );
  await context.addInitScript(`addEventListener("securitypolicyviolation", (event) =>
    reportViolation(event.effectiveDirective + " " + event.blockedURI))`);
  registerCleanup(() => context.close());

  const page = await context.newPage();
  await page.goto(url);
  return page;
}

/** Waits until the element shows `text`, a substring or a pattern. The error includes the actual text. */
export async function expectText(locator, text) {
  try {
    await locator.filter({ hasText: text }).waitFor();
  } catch (error) {
    const actualText = JSON.stringify(await locator.allInnerTexts());
    throw new Error(`Expected ${text} but found ${actualText}`, { cause: error });
  }
}

/** Sets the focused input's uncommitted IME text, as an Android keyboard does at each letter. */
export async function composeText(page, text) {
  const session = await page.context().newCDPSession(page);
  const caret = { selectionStart: text.length, selectionEnd: text.length };
  await session.send("Input.imeSetComposition", { text, ...caret });
}

/** Presses the mouse on `locator`, and releases it at the same position after `duringPress`. */
export async function pressDuring(locator, duringPress) {
  const { mouse } = locator.page();
  await locator.hover();
  await mouse.down();
  await duringPress();
  await mouse.up();
}

/** Delays the page's requests to `url` until the returned function is called. */
export async function pauseRequests(page, url) {
  const { promise, resolve } = Promise.withResolvers();
  await page.route(url, (route) => promise.then(() => route.continue()));
  return resolve;
}

export const hasFocus = (locator) => locator.evaluate((element) => element.matches(":focus"));
