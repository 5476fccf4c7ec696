import { expectText, openPage } from "../harness/browser.ts";
import { apiKey } from "../harness/service.ts";

export const getUsernameInput = (page) => page.getByRole("textbox", { name: "Username" });
export const getButton = (page, name) => page.getByRole("button", { name, exact: true });
export const getCheckResult = (page) => page.locator("#check-result");
export const getDecidingStep = (page) => page.locator("[aria-current=step]");
export const readProbeCounts = async (page) =>
  (await page.locator(".probe").allInnerTexts()).map(Number);

export const registerUser = (service, username) =>
  service.graphql(`mutation { registerUser(username: "${username}") { created } }`);

export async function hasUser(service, username) {
  const { data } = await service.graphql(`{ user(username: "${username}") { id } }`);
  return data.user !== null;
}

export async function openUnlockedPage(service, options) {
  const page = await openPage(`${service.url}/#key=${apiKey}`, options);
  await expectText(page.locator("#no-lookup p"), "check");
  return page;
}

export async function enterUsername(page, username, expected) {
  await getUsernameInput(page).fill(username);
  await expectText(getCheckResult(page), expected);
}

export const deleteUser = (service, username) =>
  service.graphql(`mutation { deleteUser(username: "${username}") { user { id } } }`);

/** Registers `username` with the page's own form. */
export async function registerOnPage(page, username) {
  await enterUsername(page, username, "That username is free.");
  await expectText(page.locator("#explanation"), `“${username.toLowerCase()}”`);
  await getButton(page, "Register").click();
  await expectText(getCheckResult(page), `Registered “${username}”.`);
}

/** Passes each request whose body contains `text` to `handleRoute`. */
export const interceptOperation = (page, text, handleRoute) =>
  page.route("**/graphql", (route) =>
    route.request().postData()?.includes(text) ? handleRoute(route) : route.fallback(),
  );

/** From the next navigation, storage throws as it does when the browser blocks site data. */
export const blockStorage = (page) =>
  page.addInitScript(`for (const name of ["sessionStorage", "localStorage"])
    Object.defineProperty(window, name, {
      get() { throw new DOMException("Access is denied for this document.", "SecurityError"); },
    });`);
