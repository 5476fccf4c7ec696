// Runs the two sign-up forms of docs/embedding.md against a real server.
import { describe, expect, test } from "@jest/globals";
import {
  composeText,
  describeInBrowser,
  expectText,
  pauseRequests,
  pressDuring,
} from "../harness/browser.ts";
import { addOptions, openForm, replaceText } from "./exampleForm.ts";
import { deleteUser, registerUser } from "./livePage.ts";

/** Opens the form with "ada" refused, and then frees that name. */
async function openWithStaleRefusal(exampleName, editSource) {
  const form = await openForm(exampleName, editSource);
  await form.input.fill("ada");
  await expectText(form.message, "taken");
  await deleteUser(form.service, "ada");
  return form;
}

const addRequiredField = replaceText("</form>", `<input name="email" required /></form>`);

/** Makes the submit handler write the submitter's id to the title, and cancel the navigation. */
const recordSubmitters = (input) =>
  input.evaluate(({ form }) =>
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      document.title += event.submitter.id;
    }),
  );

const getKeyboardAttributes = (input) =>
  input.evaluate((element) =>
    ["autocapitalize", "autocorrect", "spellcheck"].map((name) => element.getAttribute(name)),
  );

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

    test("checks the text of an unfinished composition, and does not end it", async () => {
      const { page, input, message } = await openForm(exampleName);
      await input.focus();
      await composeText(page, "ada");
      await expectText(message, "taken");
      await composeText(page, "adam");
      await expectText(message, "free");
      expect(await input.inputValue()).toBe("adam");
    });

    test("submits an unfinished composition at the first press", async () => {
      const { page, input, message, button, expectOnlySubmission } = await openForm(exampleName);
      await input.focus();
      await composeText(page, "grace");
      await pressDuring(button, () => expectText(message, "free"));
      await expectOnlySubmission("grace");
    });

    test("turns off autocapitalize, autocorrect and spellcheck", async () => {
      const { input } = await openForm(exampleName);
      expect(await getKeyboardAttributes(input)).toEqual(["none", "off", "false"]);
    });

    test("keeps the input's own keyboard attributes", async () => {
      const { input } = await openForm(
        exampleName,
        replaceText("<input", `<input autoCapitalize="words" spellCheck="true"`),
      );
      expect(await getKeyboardAttributes(input)).toEqual(["words", "off", "true"]);
    });

    test.each([
      ["a click", ({ button }) => button.click()],
      ["Enter", ({ input }) => input.press("Enter")],
      ["requestSubmit", ({ input }) => input.evaluate(({ form }) => form.requestSubmit())],
    ])("submits a refused name that has become free, on %s", async (_, submit) => {
      const form = await openWithStaleRefusal(exampleName);
      await submit(form);
      await form.expectOnlySubmission("ada");
    });

    test("checks a refused name once for each submission, and reports the refusal", async () => {
      const { page, input, message, button, submissions, checkedNames } =
        await openForm(exampleName);
      await input.fill("ada");
      await expectText(message, "taken");
      await page.evaluate(`addEventListener("submit", () => (document.title = "ran"))`);
      await page.evaluate(
        `document.addEventListener("submit", () => (document.title = "ran"), true)`,
      );
      for (let index = 0; index < 2; index++) {
        await button.click();
        await page.locator("input:focus:invalid").waitFor();
      }
      await input.fill("grace");
      await expectText(message, "free");
      expect(checkedNames).toEqual(["ada", "ada", "ada", "grace"]);
      expect({ submissions, title: await page.title() }).toEqual({ submissions: [], title: "" });
    });

    test("keeps a refusal when a script only validates the form", async () => {
      const { input } = await openWithStaleRefusal(exampleName);
      const validateTwice = ({ form }) => [form.checkValidity(), form.reportValidity()];
      expect(await input.evaluate(validateTwice)).toEqual([false, false]);
    });

    test.each([
      ["has become free", () => {}],
      ["is in a disabled input", (element) => (element.disabled = true)],
    ])("validates the other fields when a refused name %s", async (_, editInput) => {
      const { page, input, button, submissions } = await openWithStaleRefusal(
        exampleName,
        addRequiredField,
      );
      await input.evaluate(editInput);
      await button.click();
      await page.locator("[name=email]:focus").waitFor();
      expect(submissions).toEqual([]);
    });

    test.each([
      ["is rate limited", (route) => route.fulfill({ status: 429, json: {} })],
      ["has no connection", (route) => route.abort()],
    ])("keeps a refusal if its recheck %s, but not for another name", async (_, failRequest) => {
      const form = await openWithStaleRefusal(exampleName);
      const { service, page, message, button, submitName, expectOnlySubmission } = form;
      await page.route(`${service.url}/graphql`, failRequest);
      for (let index = 0; index < 2; index++) {
        await Promise.all([page.waitForRequest(`${service.url}/graphql`), button.click()]);
        await page.locator("input:focus:invalid").waitFor();
        await expectText(message, "taken");
      }
      await submitName("grace");
      await expectOnlySubmission("grace");
    });

    test("leaves the validation of a cloned form on", async () => {
      const { input } = await openWithStaleRefusal(exampleName);
      expect(await input.evaluate(({ form }) => form.cloneNode(true).noValidate)).toBe(false);
    });

    test("dispatches invalid to the other fields while the name is refused", async () => {
      const { page, input, message, button } = await openForm(exampleName, addRequiredField);
      await input.fill("ada");
      await expectText(message, "taken");
      await input.evaluate(({ form }) => {
        form.email.addEventListener("invalid", () => (document.title = "invalid"));
      });
      await button.click();
      expect(await page.title()).toBe("invalid");
    });

    test("does not resume a submission that another field blocked", async () => {
      const form = await openWithStaleRefusal(exampleName, addRequiredField);
      const { service, page, input, message, button } = form;
      await input.evaluate(({ form }) => (form.querySelector("button").id = "submitted"));
      await recordSubmitters(input);
      const resumeRequests = await pauseRequests(page, `${service.url}/graphql`);
      await button.click();
      await page.locator("[name=email]").fill("a");
      resumeRequests();
      await expectText(message, "free");
      expect(await page.title()).toBe("");
    });

    test.each([
      ["a click on its child", (button) => button.firstChild.click()],
      ["requestSubmit", (button) => button.form.requestSubmit(button)],
    ])("keeps a submitter outside the form through a recheck, on %s", async (_, submit) => {
      const { page, input, message } = await openWithStaleRefusal(exampleName);
      await recordSubmitters(input);
      await input.evaluate(({ form }) => {
        form.id = "signUp";
        const markup = `<button id="external" form="signUp"><b>Save</b></button>`;
        document.body.insertAdjacentHTML("beforeend", markup);
      });
      await page.locator("#external").evaluate(submit);
      await expectText(message, "free");
      expect(await page.title()).toBe("external");
    });

    test("submits a refused name that has become free, on Enter with no button", async () => {
      const { input, expectOnlySubmission } = await openWithStaleRefusal(
        exampleName,
        replaceText("<button>Sign up</button>", ""),
      );
      await input.press("Enter");
      await expectOnlySubmission("ada");
    });

    test.each([
      ["outside any event", () => {}],
      [
        "in and after a cancelled click",
        (form, button) => {
          button.addEventListener(
            "click",
            (event) => form.checkValidity() || event.preventDefault(),
          );
          button.click();
        },
      ],
      [
        "in the submit handler of a formnovalidate button",
        (form, button) => {
          form.addEventListener(
            "submit",
            (event) => form.checkValidity() || event.preventDefault(),
          );
          button.formNoValidate = true;
          button.click();
          form.requestSubmit(button);
        },
      ],
    ])("starts no check when a script validates the form %s", async (_, runScript) => {
      const { page } = await openWithStaleRefusal(exampleName);
      // A check would clear the error synchronously.
      const results = await page.evaluate(`{
        const [form] = document.forms;
        (${String(runScript)})(form, form.querySelector("button"));
        [form.checkValidity(), form.reportValidity(), form.checkValidity()];
      }`);
      expect(results).toEqual([false, false, false]);
    });

    test("keeps the form's own novalidate after a refusal", async () => {
      const { button, expectOnlySubmission } = await openWithStaleRefusal(exampleName, (source) =>
        replaceText("<form", "<form noValidate")(addRequiredField(source)),
      );
      await button.click();
      await expectOnlySubmission("ada");
    });

    test("clears the error of a blank name on reset", async () => {
      const { page, input } = await openForm(exampleName, (source) =>
        source.replace(" required", ""),
      );
      await input.press("Enter");
      await page.locator("[aria-invalid=true]").waitFor();
      await input.evaluate(({ form }) => form.reset());
      await page.locator("[aria-invalid=false]:valid").waitFor();
    });

    test.each([1280, 390])("never moves the button, at a width of %i px", async (width) => {
      const { page, input, message, button } = await openForm(
        exampleName,
        addOptions({ messages: { RESERVED: "This reserved name has a long message. ".repeat(9) } }),
      );
      await page.setViewportSize({ width, height: 700 });
      const initialBox = await button.boundingBox();
      for (const [username, expectedText] of [
        ["ada", "taken"],
        ["admin", "reserved"],
        ["grace", "free"],
      ]) {
        await input.fill(username);
        await expectText(message, expectedText);
        expect(await button.boundingBox()).toEqual(initialBox);
      }
    });

    test("submits on a press during which the hint appears", async () => {
      const { input, message, button, expectOnlySubmission } = await openForm(exampleName);
      await pressDuring(button, async () => {
        await input.fill("grace");
        await expectText(message, "free");
      });
      await expectOnlySubmission("grace");
    });
  });

  describe("signUp.html with two bound inputs", () => {
    /** Opens the form with "ada" refused in the first input, and "bob" in the second. */
    async function openWithTwoRefusals() {
      const form = await openForm("signUp.html", (source) =>
        source
          .replace("<button>", `<input name="alias" /><button id="submitted">`)
          .replace(/bindUsernameInput\(document.*?\}\);/s, (call) =>
            [call, call.replace("=username", "=alias").replace(/messageElement.*/, "")].join(""),
          ),
      );
      await registerUser(form.service, "bob");
      await recordSubmitters(form.input);
      await form.input.fill("ada");
      await expectText(form.message, "taken");
      await form.page.locator("[name=alias]").fill("bob");
      await form.page.locator("[name=alias]:invalid").waitFor();
      return form;
    }

    test("submits once when the second name has become free after the first", async () => {
      const { service, page, input, message, button } = await openWithTwoRefusals();
      await input.fill("grace");
      await expectText(message, "free");
      await deleteUser(service, "bob");
      await button.click();
      await page.waitForFunction("document.title");
      expect(await page.title()).toBe("submitted");
    });

    test("submits once when both names have become free", async () => {
      const { service, page, button } = await openWithTwoRefusals();
      await deleteUser(service, "ada");
      await deleteUser(service, "bob");
      await button.click();
      await page.waitForFunction("document.title");
      expect(await page.title()).toBe("submitted");
    });

    test("reports the first name when only the second has become free", async () => {
      const { service, page, button } = await openWithTwoRefusals();
      await deleteUser(service, "bob");
      await button.click();
      await page.locator("[name=username]:focus:invalid").waitFor();
      expect(await page.title()).toBe("");
    });
  });

  test("signUp.html checks the value that the page's input listener leaves", async () => {
    const { input, message } = await openForm("signUp.html");
    await input.evaluate((element) =>
      element.form.addEventListener("input", () => (element.value = element.value.slice(0, 5))),
    );
    await input.pressSequentially("adminx");
    await expectText(message, "reserved");
  });

  test("signUp.html discards a result if a script changed the value meanwhile", async () => {
    const { service, page, input, message } = await openForm("signUp.html");
    const resumeRequests = await pauseRequests(page, `${service.url}/graphql`);
    await Promise.all([page.waitForRequest(`${service.url}/graphql`), input.fill("grace")]);
    await input.evaluate((element) => (element.value = "ada"));
    resumeRequests();
    await expectText(message, "taken");
  });

  test("signUp.html clears a refusal before the page's input listener runs", async () => {
    const { page, input, message } = await openForm("signUp.html");
    await input.fill("ada");
    await expectText(message, "taken");
    await input.evaluate(({ form }) =>
      form.addEventListener("input", () => (document.title = form.checkValidity())),
    );
    await input.press("m");
    expect(await page.title()).toBe("true");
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
    const resumeRequests = await pauseRequests(page, `${service.url}/graphql`);
    await submitName("grace");
    await input.fill("grace2");
    resumeRequests();
    await expectText(message, "free");
    await input.fill("ada");
    await expectText(message, "taken");
    expect(submissions).toEqual([]);
  });
});
