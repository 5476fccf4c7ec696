// Runs examples/accounts as docs/embedding.md describes.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import {
  describeInBrowser,
  expectText,
  hasFocus,
  openPage,
  pressDuring,
} from "../harness/browser.ts";
import { createTempDirectory, registerCleanup } from "../harness/cleanup.ts";
import { apiKey } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { root } from "./exampleProject.ts";

function spawnExample(port) {
  const tempDirectory = createTempDirectory();
  const child = spawn(process.execPath, ["examples/accounts/start.ts"], {
    cwd: root,
    env: { PORT: port, DIBS_API_KEY: apiKey, TMPDIR: tempDirectory },
  });
  const output = { stdout: "", stderr: "" };
  child.stdout.on("data", (chunk) => (output.stdout += chunk));
  child.stderr.on("data", (chunk) => (output.stderr += chunk));
  const exited = once(child, "close").then(([status]) => ({ status, ...output }));
  const stop = () => (child.kill(), exited);
  registerCleanup(stop);
  return { child, output, exited, stop, tempDirectory };
}

async function startExample() {
  const example = spawnExample("0");
  const url = await waitUntil(() => {
    if (example.child.exitCode !== null) throw new Error(example.output.stderr);
    return example.output.stdout.match(/(http\S+)\n/)?.[1];
  });
  const [, dibsOrigin] = (await (await fetch(url)).text()).match(/data-check-url="(.*)\/graphql"/);
  const postSignUp = (username) =>
    fetch(url, { method: "POST", body: new URLSearchParams({ username }), redirect: "manual" });
  return { ...example, url, dibsOrigin, postSignUp };
}

/** Opens the sign-up page, with "ada" taken by another account. */
async function openExample() {
  const example = await startExample();
  await example.postSignUp("ada");
  const page = await openPage(example.url, { allowedOrigins: [example.dibsOrigin] });
  const input = page.locator("input[aria-invalid]");
  async function submitName(username) {
    await input.fill(username);
    await input.press("Enter");
  }
  const expectSignedInAs = (username) =>
    page.getByText(`Signed in as ${username}.`, { exact: true }).waitFor();
  async function saveName(username) {
    await submitName(username);
    await expectSignedInAs(username);
  }
  const message = page.getByRole("status");
  return { ...example, page, input, message, submitName, saveName, expectSignedInAs };
}

test("the example passes the type checker", () => {
  const { status, stdout } = spawnSync(
    join(root, "node_modules/.bin/tsc"),
    ["-p", "examples/accounts"],
    { cwd: root, encoding: "utf8" },
  );
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
});

test("SIGTERM stops the example and deletes its database", async () => {
  const { stop, tempDirectory } = await startExample();
  expect(readdirSync(tempDirectory)).toHaveLength(1);
  expect(await stop()).toMatchObject({ status: 0, stderr: "" });
  expect(readdirSync(tempDirectory)).toEqual([]);
});

test("the example exits with status 1 if its port is in use", async () => {
  const { url } = await startExample();
  expect(await spawnExample(new URL(url).port).exited).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("Set PORT"),
  });
});

test("the check route redirects a request without a session", async () => {
  const response = await fetch(`${(await startExample()).url}settings/check`, {
    method: "POST",
    body: JSON.stringify({ variables: { username: "ada" } }),
    redirect: "manual",
  });
  expect(response.headers.get("location")).toBe("/");
});

test("the example refuses an oversized body", async () => {
  const { postSignUp } = await startExample();
  expect((await postSignUp("a".repeat(5000))).status).toBe(413);
});

describeInBrowser("the example application", () => {
  test("blocks a taken name, and signs up with a suggestion", async () => {
    const { page, input, message, submitName, expectSignedInAs } = await openExample();
    await submitName("ada");
    await expectText(message, "taken");
    const suggestionButton = page.locator("#suggestions button").first();
    const suggestion = await suggestionButton.innerText();
    await suggestionButton.click();
    expect(await hasFocus(input)).toBe(true);
    await page.getByRole("button", { name: "Sign up" }).click();
    await expectSignedInAs(suggestion);
  });

  test.each([1280, 390])("never moves the button, at a width of %i px", async (width) => {
    const { page, input, message } = await openExample();
    await page.setViewportSize({ width, height: 700 });
    const button = page.getByRole("button", { name: "Sign up" });
    const initialBox = await button.boundingBox();
    for (const [username, expectedText] of [
      ["ada", "taken"],
      ["a!b", "Use only"],
      ["grace", "You can use"],
    ]) {
      await input.fill(username);
      await expectText(message, expectedText);
      expect(await button.boundingBox()).toEqual(initialBox);
    }
  });

  test("signs up on a press during which the suggestions disappear", async () => {
    const { page, input, message, expectSignedInAs } = await openExample();
    await input.fill("ada");
    await expectText(message, "taken");
    await pressDuring(page.getByRole("button", { name: "Sign up" }), async () => {
      await input.fill("grace");
      await expectText(message, "You can use");
    });
    await expectSignedInAs("grace");
  });

  test("displays the refusal of a name that was taken after its check", async () => {
    const { page, input, message, postSignUp } = await openExample();
    await input.fill("grace");
    await expectText(message, "You can use");
    await postSignUp("grace");
    await input.press("Enter");
    await expectText(page.getByRole("alert"), "taken");
  });

  test("disables the button once the form is submitted", async () => {
    const { page, url, submitName } = await openExample();
    // Status 204 keeps the page loaded, as a slow response does.
    await page.route(url, (route) => route.fulfill({ status: 204 }));
    await Promise.all([page.waitForResponse(url), submitName("grace")]);
    expect(await page.getByRole("button", { name: "Sign up" }).isDisabled()).toBe(true);
  });

  test("counts the user's own name as available in the settings", async () => {
    const { message, saveName } = await openExample();
    await saveName("grace");
    await expectText(message, "You can use");
  });

  test("blocks another user's name in the settings", async () => {
    const { page, message, saveName, submitName } = await openExample();
    await saveName("grace");
    await submitName("ada");
    await expectText(message, "taken");
    expect(await page.getByRole("alert").textContent()).toBe("");
  });

  test("a rename frees the previous name", async () => {
    const { saveName, postSignUp } = await openExample();
    await saveName("grace");
    await saveName("hopper");
    expect((await postSignUp("grace")).status).toBe(303);
  });

  test("displays a refused name that contains markup as text", async () => {
    const { page, input, dibsOrigin, submitName } = await openExample();
    // The form is submitted only if the check fails.
    await page.route(`${dibsOrigin}/graphql`, (route) => route.abort());
    const username = `"><b>&amp;</b>`;
    await submitName(username);
    await expectText(page.getByRole("alert"), /\w/);
    expect(await input.inputValue()).toBe(username);
    expect(await page.locator("b").count()).toBe(0);
  });

  test("never sends the API key to the browser", async () => {
    const { page, url, message, saveName } = await openExample();
    const trafficByRoute = new Map();
    await page.route("**/*", async (route) => {
      const response = await route.fetch({ maxRedirects: 0 });
      const request = route.request();
      trafficByRoute.set(
        `${request.method()} ${new URL(request.url()).pathname}`,
        JSON.stringify([request.headers(), response.headers(), await response.text()]),
      );
      await route.fulfill({ response });
    });
    await page.goto(url);
    await saveName("grace");
    await expectText(message, "You can use");
    // Playwright does not intercept the target of a redirect.
    await page.reload();
    await expectText(message, "You can use");
    await page.unrouteAll({ behavior: "wait" });
    expect([...trafficByRoute.keys()]).toEqual(
      expect.arrayContaining([
        "GET /",
        "GET /form.js",
        "POST /graphql",
        "GET /settings",
        "POST /settings/check",
      ]),
    );
    expect([...trafficByRoute.values()].join()).not.toContain(apiKey);
  });
});
