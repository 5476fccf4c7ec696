export interface FormState {
  username: string;
  /** Why the server did not save `username`. */
  error?: string;
}

const escapeHtml = (text: string): string =>
  text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

interface PageOptions extends FormState {
  title: string;
  description: string;
  buttonLabel: string;
  checkUrl: string;
}

function renderPage({
  title,
  description,
  buttonLabel,
  checkUrl,
  username,
  error = "",
}: PageOptions): string {
  return `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width" />
<link rel="icon" href="data:," />
<title>${title}</title>
<style>
  body { font: 1rem/1.5 system-ui; max-width: 24rem; margin: 3rem auto; padding: 0 1rem; }
  input, button { font: inherit; padding: 0.4rem 0.8rem; }
  input { display: block; width: 100%; box-sizing: border-box; }
  .field { display: grid; grid-template-columns: 1fr auto; gap: 0.5rem; align-items: end; }
  #suggestions button { margin: 0 0.5rem 1rem 0; padding: 0 0.4rem; }
  [role="alert"], form:has([aria-invalid="true"]) #message { color: #b00020; }
</style>
<main>
  <h1>${title}</h1>
  <p>${escapeHtml(description)}</p>
  <p role="alert">${escapeHtml(error)}</p>
  <form method="post" data-check-url="${escapeHtml(checkUrl)}">
    <div class="field">
      <label>
        Username
        <input name="username" value="${escapeHtml(username)}" autocomplete="username" required />
      </label>
      <button>${buttonLabel}</button>
    </div>
    <!-- These change height, so they follow the button: one that moves during a press loses the click. -->
    <p id="message"></p>
    <div id="suggestions"></div>
  </form>
</main>
<script type="module" src="/form.js"></script>`;
}

/** The browser queries Dibs directly, with no API key, so Dibs applies its rate limit. */
export function renderSignUpPage(dibsUrl: string, form: FormState = { username: "" }): string {
  const description = "Choose a username. You can change it later.";
  return renderPage({
    ...form,
    title: "Sign up",
    description,
    buttonLabel: "Sign up",
    checkUrl: dibsUrl,
  });
}

/** The browser queries the application, because a check with `externalId` needs the API key. */
export function renderSettingsPage(form: FormState): string {
  const description = form.error
    ? "Your username was not saved."
    : `Signed in as ${form.username}.`;
  return renderPage({
    ...form,
    title: "Settings",
    description,
    buttonLabel: "Save",
    checkUrl: "/settings/check",
  });
}
