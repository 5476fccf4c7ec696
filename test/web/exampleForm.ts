// Serves a sign-up form of docs/embedding.md beside a real server, and opens it in the browser.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect } from "@jest/globals";
import { build } from "esbuild";
import sirv from "sirv";
import { openPage } from "../harness/browser.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { serveDibs } from "../harness/service.ts";
import { createProject, examples } from "./exampleProject.ts";
import { registerUser } from "./livePage.ts";

const reactFiles = {
  "App.tsx": `
    import { StrictMode, useEffect } from "react";
    import { SignUp } from "./SignUp.tsx";
    export function App({ onMount }) {
      useEffect(() => onMount(), []);
      return <StrictMode><SignUp /></StrictMode>;
    }`,
  "server.tsx": `
    import { renderToString } from "react-dom/server";
    import { App } from "./App.tsx";
    console.log(renderToString(<App />));`,
  "browser.tsx": `
    import { createRoot, hydrateRoot } from "react-dom/client";
    import { App } from "./App.tsx";
    // A warning from React fails the test.
    console.error = (...args) => reportError(new Error(args.join(" ")));
    const main = document.querySelector("main");
    globalThis.startReact = () => new Promise((resolve) => {
      const app = <App onMount={resolve} />;
      if (main.firstChild) hydrateRoot(main, app);
      else createRoot(main).render(app);
    });`,
};

async function buildReactForm(source, rendering) {
  const directory = createProject({ ...reactFiles, "SignUp.tsx": source });
  const options = { absWorkingDir: directory, bundle: true, jsx: "automatic" };
  await build({ ...options, entryPoints: ["browser.tsx"], outfile: "browser.js" });
  let markup = "";
  if (rendering !== "client") {
    await build({
      ...options,
      entryPoints: ["server.tsx"],
      outfile: "server.cjs",
      platform: "node",
    });
    markup = String(execFileSync(process.execPath, ["server.cjs"], { cwd: directory })).trim();
  }
  writeFileSync(
    join(directory, "index.html"),
    `<!doctype html><meta charset="utf-8"><main>${markup}</main><script src="browser.js"></script>`,
  );
  return directory;
}

/**
 * Opens the example on its own origin, with "ada" taken. `submissions` lists the posted names.
 * React's `rendering` is "hydrated", "client", or "server", which leaves `hydrate` to the test.
 */
export async function openForm(
  exampleName,
  editSource = (source) => source,
  { rendering = "hydrated" } = {},
) {
  const service = await serveDibs({ DIBS_PUBLIC_NAMESPACES: "all", DIBS_RATE_LIMIT: "10000" });
  await registerUser(service, "ada");
  const source = editSource(examples[exampleName].replace("http://127.0.0.1:4000", service.url));
  const isReact = exampleName.endsWith(".tsx");
  const directory = isReact
    ? await buildReactForm(source, rendering)
    : createProject({ "index.html": source });
  const serveFile = sirv(directory, { dev: true });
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
  const checkedNames = [];
  page.on("request", (request) => {
    if (request.method() === "POST" && request.url().startsWith(service.url)) {
      checkedNames.push(request.postDataJSON().variables.username);
    }
  });
  const input = page.locator("[name=username]");
  const hydrate = () => page.evaluate("startReact()");
  if (rendering !== "server") {
    if (isReact) await hydrate();
    await page.locator("[name=username][aria-invalid]").waitFor();
  }

  async function submitName(username) {
    await input.fill(username);
    await input.press("Enter");
  }
  /** Waits for a submission, and asserts that there was no other. */
  async function expectOnlySubmission(username) {
    await page.getByRole("heading", { name: "Submitted" }).waitFor();
    expect(submissions).toEqual([username]);
  }
  return {
    service,
    page,
    input,
    message: page.getByRole("status"),
    button: page.getByRole("button", { name: "Sign up" }),
    submissions,
    checkedNames,
    hydrate,
    submitName,
    expectOnlySubmission,
  };
}

/** Returns an edit of an example's source, which fails if the example has no `pattern`. */
export const replaceText = (pattern, replacement) => (source) => {
  expect(source).toMatch(pattern);
  return source.replace(pattern, replacement);
};

export const addOptions = (options) => replaceText("url:", `...${JSON.stringify(options)}, url:`);
