// Runs variants of the React form of docs/embedding.md, rendered on a server and in StrictMode.
import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { composeText, describeInBrowser, expectText, hasFocus } from "../harness/browser.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { openForm, replaceText } from "./exampleForm.ts";
import { deleteUser } from "./livePage.ts";

const openVariant = (edits, options) =>
  openForm("SignUp.tsx", (source) => edits.reduce((text, edit) => edit(text), source), options);

const addStatements = (code) => replaceText("  return (", `${code}\n  return (`);
const addImport = (name) => replaceText("{ useState }", `{ useState, ${name} }`);
const filterValue = (code) => replaceText("target.value", `target.value${code}`);
const makeUncontrolled = replaceText("value={username}", "");
const removeRef = replaceText("ref={check.inputRef}", "aria-invalid={false}");
const mergeRef = replaceText("{check.inputRef}", "{(element) => check.inputRef(element)}");

/** Appends the argument and the state of each render to the page's `renders`. */
const recordRenders = addStatements(
  "(globalThis.renders ??= []).push([username, check.status, check.username]);",
);

describeInBrowser("useUsernameCheck", () => {
  test("calls onSubmit only for a free name, even with noValidate", async () => {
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

  describe("in a deferred submission", () => {
    /** Submits a name that was refused and is now free. Returns `code`, evaluated in onSubmit. */
    async function evaluateOnSubmit(code) {
      const { service, page, input, message, button } = await openVariant([
        replaceText(
          "<button>",
          `<button name="intent" value="go" disabled={check.status === "checking"}>`,
        ),
        replaceText(
          "<form",
          `<form onSubmit={(event) => { event.preventDefault(); document.title += ${code}; }}`,
        ),
      ]);
      await input.fill("ada");
      await expectText(message, "taken");
      await deleteUser(service, "ada");
      await button.click();
      await page.waitForFunction("document.title");
      return page.title();
    }

    test("includes a submitter that is disabled during the check", async () => {
      const code = `new FormData(event.target, event.nativeEvent.submitter).get("intent")`;
      expect(await evaluateOnSubmit(code)).toBe("go");
    });

    test("calls the onSubmit that was rendered with the result", async () => {
      expect(await evaluateOnSubmit("check.status")).toBe("available");
    });
  });

  test.each([
    ["a click", (suggestion) => suggestion.click()],
    ["Enter", (suggestion) => suggestion.press("Enter")],
  ])("focuses, checks and submits a suggestion that is chosen by %s", async (_, choose) => {
    const { page, input, message, button, expectOnlySubmission } = await openVariant([]);
    await input.fill("ada");
    const suggestion = page.locator("[type=button]").first();
    const username = await suggestion.innerText();
    await choose(suggestion);
    await expectText(message, "free");
    expect(await hasFocus(input)).toBe(true);
    await button.click();
    await expectOnlySubmission(username);
  });

  test("reports the state without inputRef", async () => {
    const { input, message } = await openVariant([removeRef]);
    await input.fill("ada");
    await expectText(message, "taken");
  });

  test("reports the state without server rendering", async () => {
    const { input, message } = await openVariant([], { rendering: "client" });
    await input.pressSequentially("ada");
    await expectText(message, "taken");
  });

  test("reports on the text that a filtering onChange leaves in the input", async () => {
    const { input, message } = await openVariant([filterValue(".slice(0, 5)")]);
    await input.pressSequentially("adminx");
    await expectText(message, "reserved");
    expect(await input.inputValue()).toBe("admin");
    expect(await input.getAttribute("aria-invalid")).toBe("true");
  });

  test("settles on the input's text after any edits, and renders no other result", async () => {
    const { page, input } = await openVariant([
      filterValue(`.toLowerCase().replaceAll("!", "").slice(0, 3)`),
      replaceText("url:", "delayMs: 0, url:"),
      recordRenders,
    ]);
    const keyPress = fc.constantFrom("a", "d", "A", "!", "Backspace", "Home");
    const edit = fc.oneof(
      keyPress.map((key) => () => input.press(key)),
      fc.constantFrom("ada", "adax", "bob", "").map((text) => () => input.fill(text)),
      fc.constantFrom("a", "ada").map((text) => () => composeText(page, text)),
    );
    const getResults = async () =>
      (await page.evaluate("renders")).filter(([, status]) => status !== "checking");
    await fc.assert(
      fc.asyncProperty(fc.array(edit, { minLength: 1, maxLength: 6 }), async (edits) => {
        for (const applyEdit of edits) await applyEdit();
        const value = await input.inputValue();
        await waitUntil(async () => {
          const [username, status] = await page.evaluate("renders.at(-1)");
          return username === value && status !== "checking";
        });
        const wrongResults = (await getResults()).filter(
          ([username, , checkedName]) => username !== (checkedName ?? ""),
        );
        expect(wrongResults).toEqual([]);
      }),
      { seed: 1, numRuns: 20, endOnFailure: true },
    );
  });

  test("never renders the result of a previous namespace", async () => {
    const { page, input, message } = await openVariant([
      replaceText("  const check", `const [namespace, setNamespace] = useState(""); const check`),
      replaceText("url:", "namespace, url:"),
      addStatements(`globalThis.setNamespace = setNamespace;
        if (namespace) (globalThis.statuses ??= new Set()).add(check.status);`),
    ]);
    await input.fill("ada");
    await expectText(message, "taken");
    await page.evaluate(`setNamespace("acme")`);
    await expectText(message, "free");
    expect(await page.evaluate("[...statuses]")).toEqual(["checking", "available"]);
  });

  test("updates its state while an async Action is pending", async () => {
    const { page, input, message } = await openVariant([
      addImport("useTransition"),
      addStatements(`const [, startAction] = useTransition();
        globalThis.startEndlessAction = () => startAction(() => new Promise(() => {}));`),
    ]);
    await page.evaluate("startEndlessAction()");
    await input.pressSequentially("ada");
    await expectText(message, "taken");
  });

  test("reports on an uncontrolled input that the argument does not follow", async () => {
    const { input, message } = await openVariant([makeUncontrolled, filterValue(".slice(0, 0)")]);
    await input.pressSequentially("ada");
    await expectText(message, "taken");
  });

  test.each([
    ["a controlled", replaceText("<form", `<form onReset={() => setUsername("")}`)],
    ["an uncontrolled", makeUncontrolled],
  ])("clears the refusal of %s input on reset", async (_, edit) => {
    const { page, input, message } = await openVariant([edit]);
    await input.fill("ada");
    await expectText(message, "taken");
    await input.evaluate(({ form }) => form.reset());
    await page.locator("[aria-invalid=false]:valid").waitFor();
    await message.filter({ hasText: /^$/ }).waitFor({ state: "attached" });
  });

  test("restores the form's validation when a refused input is unmounted", async () => {
    const { page, input, message } = await openVariant([
      addStatements("const [isShown, setShown] = useState(true); globalThis.setShown = setShown;"),
      replaceText(/<input.*?\/>/s, "{isShown && $&}"),
    ]);
    await input.fill("ada");
    await expectText(message, "taken");
    await page.evaluate("setShown(false)");
    await page.locator("form:not([novalidate]):not(:has(input))").waitFor();
  });

  describe("with text typed before hydration", () => {
    const rerenderOnMount = [
      addImport("useLayoutEffect"),
      addStatements(`const [, setMounted] = useState(false);
        if (globalThis.document) useLayoutEffect(() => setMounted(true), []);`),
    ];
    const openBeforeHydration = (edits) => openVariant(edits, { rendering: "server" });

    test.each([
      ["a controlled input", []],
      ["an uncontrolled input", [makeUncontrolled]],
      ["an input with an initial name", [replaceText(`useState("")`, `useState("grace")`)]],
      ["an input with an inline ref", [mergeRef]],
      ["an uncontrolled input with an inline ref", [makeUncontrolled, mergeRef]],
      ["a component that renders again on mount", rerenderOnMount],
    ])("keeps and checks it in %s", async (_, edits) => {
      const { page, input, message, hydrate } = await openBeforeHydration([
        ...edits,
        recordRenders,
      ]);
      await input.fill("ada");
      await hydrate();
      await expectText(message, "taken");
      expect(await input.inputValue()).toBe("ada");
      expect(await page.evaluate("renders.at(-1)")).toEqual(["ada", "refused", "ada"]);
    });

    test("passes it through a filtering onChange", async () => {
      const { input, message, hydrate } = await openBeforeHydration([filterValue(".slice(0, 5)")]);
      await input.fill("adminx");
      await hydrate();
      await expectText(message, "reserved");
      expect(await input.inputValue()).toBe("admin");
    });

    test("keeps the caret", async () => {
      const { page, input, message, hydrate } = await openBeforeHydration([]);
      await input.fill("ada");
      await input.press("ArrowLeft");
      await hydrate();
      await expectText(message, "taken");
      await page.keyboard.type("el");
      expect(await input.inputValue()).toBe("adela");
    });

    test("keeps an unfinished composition", async () => {
      const { page, input, message, hydrate } = await openBeforeHydration([]);
      await input.focus();
      await composeText(page, "ada");
      await hydrate();
      await expectText(message, "taken");
      await composeText(page, "adam");
      expect(await input.inputValue()).toBe("adam");
    });

    test("does not erase it without inputRef", async () => {
      const { input, message, hydrate } = await openBeforeHydration([removeRef]);
      await input.fill("ad");
      await hydrate();
      await input.press("a");
      await expectText(message, "taken");
    });
  });
});
