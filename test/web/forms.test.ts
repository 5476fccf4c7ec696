// Runs the two sign-up forms of docs/embedding.md against a real server.
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "@jest/globals";
import { build } from "esbuild";
import sirv from "sirv";
import { describeInBrowser, expectText, openPage } from "../harness/browser.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { serveDibs } from "../harness/service.ts";
import { createProject, examples } from "./exampleProject.ts";
import { registerUser } from "./livePage.ts";

async function buildForm(exampleName, source) {
  if (exampleName.endsWith(".html")) return createProject({ "index.html": source });
  const directory = createProject({
    "SignUp.tsx": source,
    "index.html": `<!doctype html><meta charset="utf-8"><main></main><script src="app.js"></script>`,
    "app.tsx": `
      import { StrictMode } from "react";
      import { createRoot } from "react-dom/client";
      import { SignUp } from "./SignUp.tsx";
      createRoot(document.querySelector("main")).render(<StrictMode><SignUp /></StrictMode>);`,
  });
  const entryPoints = [join(directory, "app.tsx")];
  await build({ entryPoints, outdir: directory, bundle: true, jsx: "automatic" });
  return directory;
}

/** Opens the example on its own origin, with "ada" taken. `submissions` lists the posted names. */
async function openForm(exampleName, editSource = (source) => source) {
  const service = await serveDibs({ DIBS_PUBLIC_NAMESPACES: "all" });
  await registerUser(service, "ada");
  const source = editSource(examples[exampleName].replace("http://127.0.0.1:4000", service.url));
  const serveFile = sirv(await buildForm(exampleName, source), { dev: true });
  const submissions = [];
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return serveFile(request, response);
    submissions.push(new URLSearchParams(await text(request)).get("username"));
    response.setHeader("content-type", "text/html").end("<h1>Submitted</h1>");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  registerCleanup(() => server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${server.address().port}`;
  const page = await openPage(origin, { allowedOrigins: [service.url] });
  const input = page.locator("input[aria-invalid]");
  await input.waitFor();

  async function submitName(username) {
    await input.fill(username);
    await input.press("Enter");
  }
  /** Waits for a submission, and asserts that there was no other. */
  async function expectOnlySubmission(username) {
    await page.getByRole("heading", { name: "Submitted" }).waitFor();
    expect(submissions).toEqual([username]);
  }
  const message = page.getByRole("status");
  return { service, page, input, message, submissions, submitName, expectOnlySubmission };
}

const addOptions = (options) => (source) =>
  source.replace("url:", `...${JSON.stringify(options)}, url:`);

describeInBrowser("the sign-up forms", () => {
  describe.each(["signUp.html", "SignUp.tsx"])("%s", (exampleName) => {
    test("blocks a taken name on a quick Enter, and submits a free one", async () => {
      const { message, submitName, expectOnlySubmission } = await openForm(exampleName);
      await submitName("ada");
      await expectText(message, "taken");
      await submitName("grace");
      await expectOnlySubmission("grace");
    });

    test("blocks a blank name", async () => {
      const { input, submitName, expectOnlySubmission } = await openForm(exampleName);
      await submitName("   ");
      expect(await input.evaluate((element) => element.validationMessage)).toBe(
        "Enter a username.",
      );
      await submitName("grace");
      await expectOnlySubmission("grace");
    });

    test("uses messages.blank as the validation message of a blank name", async () => {
      const { input, submitName } = await openForm(
        exampleName,
        addOptions({ messages: { blank: "Name fehlt." } }),
      );
      await submitName("   ");
      expect(await input.evaluate((element) => element.validationMessage)).toBe("Name fehlt.");
    });

    test("displays a translated refusal as text", async () => {
      const { input, message } = await openForm(
        exampleName,
        addOptions({ messages: { TOO_LONG: "<b>Höchstens</b> {limit}." } }),
      );
      await input.fill("a".repeat(100));
      await expectText(message, /^<b>Höchstens<\/b> \d+\.$/);
    });

    test("submits a name that is taken only in another namespace", async () => {
      const { message, input, submitName, expectOnlySubmission } = await openForm(
        exampleName,
        addOptions({ namespace: "acme" }),
      );
      await input.fill("ada");
      await expectText(message, "free");
      await submitName("ada");
      await expectOnlySubmission("ada");
    });

    test("submits during an outage", async () => {
      const { service, submitName, expectOnlySubmission } = await openForm(exampleName);
      await service.stop();
      await submitName("grace");
      await expectOnlySubmission("grace");
    });

    test("marks a refused name as invalid, and describes the input", async () => {
      const { page, input, message } = await openForm(exampleName);
      await input.pressSequentially("admin");
      await expectText(message, "reserved");
      expect(await input.getAttribute("aria-invalid")).toBe("true");
      await expectText(
        page.locator(`#${await input.getAttribute("aria-describedby")}`),
        "reserved",
      );
    });

    test("checks an IME composition only when it ends", async () => {
      const { page, input, message } = await openForm(exampleName);
      await input.focus();
      const session = await page.context().newCDPSession(page);
      const composition = { text: "ad", selectionStart: 2, selectionEnd: 2 };
      await session.send("Input.imeSetComposition", composition);
      expect(await input.inputValue()).toBe("ad");
      expect(await message.textContent()).toBe("");
      await session.send("Input.insertText", { text: "ada" });
      await expectText(message, "taken");
    });
  });

  test("signUp.html blocks a name that was taken before Back restored it", async () => {
    const form = await openForm("signUp.html");
    await form.submitName("grace");
    await form.expectOnlySubmission("grace");
    await registerUser(form.service, "grace");
    await form.page.goBack();
    await expectText(form.message, "taken");
    expect(await form.page.locator("form:invalid").count()).toBe(1);
  });

  test("signUp.html checks a value that was set without an event", async () => {
    const { page, input, message, submissions } = await openForm("signUp.html");
    await input.evaluate((element) => (element.value = "ada"));
    await page.getByRole("button").click();
    await expectText(message, "taken");
    expect(submissions).toEqual([]);
  });

  test("signUp.html cancels a deferred submission when the name changes", async () => {
    const { service, page, input, message, submissions, submitName } =
      await openForm("signUp.html");
    const released = Promise.withResolvers();
    await page.route(`${service.url}/graphql`, (route) =>
      released.promise.then(() => route.continue()),
    );
    await submitName("grace");
    await input.fill("grace2");
    released.resolve();
    await expectText(message, "free");
    await input.fill("ada");
    await expectText(message, "taken");
    expect(submissions).toEqual([]);
  });

  test("SignUp.tsx calls onSubmit only for a free name, even with noValidate", async () => {
    const { page, message, submitName } = await openForm("SignUp.tsx", (source) =>
      source.replace(
        "<form",
        "<form noValidate onSubmit={(event) => { event.preventDefault(); document.title += username; }}",
      ),
    );
    await submitName("ada");
    await expectText(message, "taken");
    await submitName("grace");
    await expectText(message, "free");
    expect(await page.title()).toBe("grace");
  });

  test("SignUp.tsx checks and submits a clicked suggestion", async () => {
    const { page, input, message, expectOnlySubmission } = await openForm("SignUp.tsx");
    await input.fill("ada");
    await expectText(message, "taken");
    const suggestion = await page.getByRole("button").first().innerText();
    await page.getByRole("button").first().click();
    await expectText(message, "free");
    await page.getByRole("button", { name: "Sign up" }).click();
    await expectOnlySubmission(suggestion);
  });

  test("SignUp.tsx reports the state without inputRef", async () => {
    const { input, message } = await openForm("SignUp.tsx", (source) =>
      source.replace("ref={check.inputRef}", "aria-invalid={false}"),
    );
    await input.fill("ada");
    await expectText(message, "taken");
  });
});
