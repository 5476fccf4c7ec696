/// <reference lib="dom" preserve="true" />

interface CheckResult {
  /** As it would be stored: trimmed, with its letter case. */
  username: string;
  answeredBy: "POLICY" | "FILTER" | "DATABASE";
}

/** Every state has a `message` to display under the field, and `suggestions`, often empty. */
export type CheckState = { message: string; suggestions: string[] } & (
  | { status: "idle" | "checking" }
  | ({ status: "available" } & CheckResult)
  | ({ status: "refused"; code: string } & CheckResult)
  /** The check failed. Let the form be submitted: registration decides. */
  | { status: "unknown"; code: "RATE_LIMITED" | "UNAVAILABLE" }
);

/**
 * Replacement messages, by `Refusal.reason`, such as `TAKEN`, or by the lowercase keys below.
 * `{limit}` in a refusal's message is replaced by `Refusal.limit`.
 */
export interface Messages {
  [reason: Uppercase<string>]: string | undefined;
  available?: string | undefined;
  checking?: string | undefined;
  unknown?: string | undefined;
  /** The validation error of a form that is submitted with a blank name. */
  blank?: string | undefined;
}

export interface CheckerOptions {
  /** The GraphQL endpoint, such as `https://names.example.com/graphql`. */
  url: string | URL;
  onChange: (state: CheckState) => void;
  /** The debounce delay before a request is sent. Default 250. */
  delayMs?: number | undefined;
  /** How long a request may take before the state is "unknown". Default 5,000. */
  timeoutMs?: number | undefined;
  /** How many alternatives to request when a name is refused, at most 10. Default 3. */
  suggestions?: number | undefined;
  headers?: Record<string, string> | undefined;
  /** Omitted or empty, it is the default namespace. Any other must be public on the server. */
  namespace?: string | undefined;
  /** A message that is omitted keeps its default. */
  messages?: Messages | undefined;
}

export interface Checker {
  /** Replaces any pending check. `holdToken` makes the caller's own held name count as free. */
  check: (username: string, holdToken?: string) => void;
  /** Cancels any pending check; `onChange` is not called again until the next `check`. */
  cancel: () => void;
}

interface CheckRefusal {
  code: string;
  message: string;
  reason?: Uppercase<string>;
  limit?: number | null;
}

interface CheckResponse {
  data: {
    usernameAvailable: CheckResult & {
      refusal: CheckRefusal | null;
      suggestions: string[];
    };
  };
}

/** Includes only what the options need: a gateway's schema may lack `namespace` or `reason`. */
function createQuery(namespace: string | undefined, messages: Messages | undefined): string {
  return (
    `query CheckUsername($username:String!,$holdToken:String,$first:Int!${namespace ? ",$namespace:String" : ""})` +
    `{usernameAvailable(username:$username,holdToken:$holdToken${namespace ? ",namespace:$namespace" : ""})` +
    `{username answeredBy refusal{code message${messages ? " reason limit" : ""}}suggestions(first:$first)}}`
  );
}

function translateRefusal(
  { code, message, reason, limit }: CheckRefusal,
  messages: Messages | undefined,
): CheckRefusal {
  const template = reason && messages?.[reason];
  // An empty message would clear the input's validation error.
  return { code, message: template?.replaceAll("{limit}", String(limit ?? "")) || message };
}

const idleState: CheckState = { status: "idle", message: "", suggestions: [] };

/** Returns the state of `username` before its response: "idle" if it is blank, or "checking". */
export function getInitialState(username: string, messages?: Messages): CheckState {
  return username.trim()
    ? { status: "checking", message: messages?.checking ?? "Checking…", suggestions: [] }
    : idleState;
}

/** Checks a username as it is typed. `onChange` is called only for the latest one. */
export function createChecker({
  url,
  onChange,
  delayMs = 250,
  timeoutMs = 5000,
  suggestions: first = 3,
  headers,
  namespace,
  messages,
}: CheckerOptions): Checker {
  const query = createQuery(namespace, messages);
  let timer: ReturnType<typeof setTimeout> | undefined;
  let controller: AbortController | undefined;

  async function fetchState(variables: object, cancelSignal: AbortSignal): Promise<CheckState> {
    let response: Response | undefined;
    try {
      response = await fetch(url, {
        method: "POST",
        headers: { "content-type": "application/json", ...headers },
        body: JSON.stringify({ query, variables }),
        signal: AbortSignal.any([cancelSignal, AbortSignal.timeout(timeoutMs)]),
      });
      const { refusal, ...result } = ((await response.json()) as CheckResponse).data
        .usernameAvailable;
      return refusal
        ? { status: "refused", ...result, ...translateRefusal(refusal, messages) }
        : {
            status: "available",
            ...result,
            message: messages?.available ?? "That username is free.",
          };
    } catch {
      // A response with errors has no data, so it is also handled here.
      return {
        status: "unknown",
        code: response?.status === 429 ? "RATE_LIMITED" : "UNAVAILABLE",
        message: messages?.unknown ?? "That username could not be checked just now.",
        suggestions: [],
      };
    }
  }

  function cancel(): void {
    clearTimeout(timer);
    controller?.abort();
  }

  function check(username: string, holdToken?: string): void {
    cancel();
    const initialState = getInitialState(username, messages);
    if (initialState.status === "idle") return onChange(initialState);
    const { signal } = (controller = new AbortController());
    timer = setTimeout(async () => {
      const state = await fetchState(
        { username, holdToken, first, namespace: namespace || undefined },
        signal,
      );
      if (!signal.aborted) onChange(state);
    }, delayMs);
    onChange(initialState);
  }

  return { check, cancel };
}

export interface UsernameInputOptions extends Omit<CheckerOptions, "onChange"> {
  /** Displays each state's message, and becomes the input's accessible description. */
  messageElement?: HTMLElement | null | undefined;
  onChange?: CheckerOptions["onChange"] | undefined;
  /** Makes the caller's own held name count as free. */
  holdToken?: string | undefined;
  /** If `onChange` renders asynchronously: a deferred submission also waits for this promise. */
  waitForRender?: (() => Promise<void>) | undefined;
}

export interface UsernameInputBinding {
  /** Checks the value if it has changed. Call it after a script sets `input.value`. */
  check: () => void;
  /** Removes the listeners and the validation error, and cancels any pending check. */
  unbind: () => void;
}

/** These features change a name as it is typed, or mark it as misspelt. */
const keyboardAttributes = { autocapitalize: "none", autocorrect: "off", spellcheck: "false" };

let messageElementCount = 0;

/**
 * The submission that the browser is validating. An invalid form gets no "submit" event, and its
 * "invalid" events are the same as those of a script's `checkValidity`.
 */
const submitAttempts = new WeakMap<
  HTMLFormElement,
  { submitter: HTMLElement | null | undefined; click?: Event }
>();

/** Wraps a form's `requestSubmit`, because no event precedes its validation. */
function requestSubmit(this: HTMLFormElement, submitter?: HTMLElement | null): void {
  submitAttempts.set(this, { submitter });
  try {
    HTMLFormElement.prototype.requestSubmit.call(this, submitter);
  } finally {
    submitAttempts.delete(this);
  }
}

function isSubmitButton(target: EventTarget): target is HTMLButtonElement {
  return ["submit", "image"].includes((target as HTMLButtonElement).type);
}

/** Cancels `event`, and keeps the application's own handlers from running. */
function suppressEvent(event: Event): void {
  event.preventDefault();
  event.stopImmediatePropagation();
}

/**
 * Checks `input` as the user types, and blocks its form while the name is blank or refused. A
 * submission checks a refused name again and waits for the check. If that check fails, it proceeds
 * unless the name was already refused.
 */
export function bindUsernameInput(
  input: HTMLInputElement,
  { messageElement, onChange, holdToken, waitForRender, ...checkerOptions }: UsernameInputOptions,
): UsernameInputBinding {
  const { form } = input;
  const listeners = new AbortController();
  const listenerOptions = { signal: listeners.signal, capture: true };
  const checker = createChecker({ ...checkerOptions, onChange: renderState });
  let status: CheckState["status"] = "idle";
  let checkedValue: string | undefined;
  /** The latest result for `checkedValue`, if it was a refusal. */
  let refusal: CheckState | undefined;
  let deferredSubmit: { submitter: HTMLElement | null | undefined } | undefined;

  function renderError(message: string): void {
    input.setCustomValidity(message);
    input.ariaInvalid = String(message !== "");
  }

  function renderState(state: CheckState): void {
    // A script may have changed the value during the request.
    if (input.value !== checkedValue) return check();
    if (state.status === "unknown") state = refusal ?? state;
    status = state.status;
    if (status !== "checking") refusal = status === "refused" ? state : undefined;
    renderError(status === "refused" ? state.message : "");
    if (messageElement) {
      // A screen reader then announces the result, and not "Checking…" at every keystroke.
      messageElement.ariaBusy = String(status === "checking");
      messageElement.textContent = state.message;
    }
    onChange?.(state);
    if (!deferredSubmit || status === "checking") return;
    if (status === "refused") {
      deferredSubmit = undefined;
      input.reportValidity();
    } else void Promise.resolve(waitForRender?.()).then(resumeSubmit);
  }

  function resumeSubmit(): void {
    // The value may have changed while the result was rendering.
    if (!deferredSubmit || status === "checking") return;
    const { submitter } = deferredSubmit;
    deferredSubmit = undefined;
    form?.requestSubmit(submitter?.isConnected ? submitter : null);
  }

  function startCheck(): void {
    if (listeners.signal.aborted) return;
    if (input.value !== checkedValue) refusal = undefined;
    checkedValue = input.value;
    deferredSubmit = undefined;
    checker.check(checkedValue, holdToken);
  }

  function check(): void {
    if (input.value !== checkedValue) startCheck();
  }

  /** The second check sees the value that the page's own listeners leave. */
  function checkBeforeAndAfterListeners(): void {
    check();
    setTimeout(check);
  }

  function checkForSubmit(): void {
    // The name may have been released since it was refused.
    if (status === "refused") startCheck();
    else check();
  }

  /** Enter also dispatches a click, if the form has a submit button. */
  function handleClick(click: Event): void {
    const submitter = click.composedPath().find(isSubmitButton);
    if (!form || submitter?.form !== form) return;
    submitAttempts.set(form, { submitter, click });
    setTimeout(() => submitAttempts.delete(form));
  }

  /** With no button there is no click. The check clears the error, so "submit" can follow. */
  function handleKeyDown({ key }: KeyboardEvent): void {
    if (key === "Enter" && form && ![...form.elements].some(isSubmitButton)) checkForSubmit();
  }

  function handleInvalid(event: Event): void {
    const attempt = form && submitAttempts.get(form);
    // The browser validates after the click's dispatch. During it, only a script can.
    const isSubmission = attempt && !attempt.click?.eventPhase && !attempt.click?.defaultPrevented;
    // The error may be due to a previous value.
    if (!isSubmission || !input.validity.customError) return checkBeforeAndAfterListeners();
    checkForSubmit();
    if (status !== "checking" || !input.validity.valid) return;
    suppressEvent(event);
    // Otherwise the form could be submitted while the user is correcting another field.
    if (form.matches(":valid")) deferredSubmit = attempt;
  }

  function handleSubmit(event: SubmitEvent): void {
    if (!form || event.target !== form) return;
    submitAttempts.delete(form);
    if (!input.willValidate || event.submitter?.hasAttribute("formnovalidate")) return;
    checkForSubmit();
    // `deferredSubmit` outlasts the check until the result has rendered.
    if (status === "checking" || deferredSubmit) {
      deferredSubmit = event;
    } else if (status === "idle") {
      renderError(checkerOptions.messages?.blank || "Enter a username.");
      input.reportValidity();
    } else return;
    suppressEvent(event);
  }

  function handleReset(): void {
    // The error of a blank submission must be cleared although the value does not change.
    if (status === "idle") checkedValue = undefined;
    // The value is reset after this event.
    setTimeout(check);
  }

  for (const [name, value] of Object.entries(keyboardAttributes)) {
    if (!input.hasAttribute(name)) input.setAttribute(name, value);
  }
  if (messageElement) {
    messageElement.role ??= "status";
    messageElement.id ||= `dibs-message-${++messageElementCount}`;
    const ids = new Set(input.getAttribute("aria-describedby")?.split(" ")).add(messageElement.id);
    input.setAttribute("aria-describedby", [...ids].join(" "));
  }
  // Some autofill extensions dispatch only "change".
  for (const type of ["input", "change"]) {
    input.addEventListener(type, checkBeforeAndAfterListeners, listenerOptions);
  }
  input.addEventListener("keydown", handleKeyDown, listenerOptions);
  input.addEventListener("invalid", handleInvalid, listenerOptions);
  // The window's listeners precede the application's. A shadow tree can hide events from them.
  addEventListener("click", handleClick, listenerOptions);
  addEventListener("submit", handleSubmit, listenerOptions);
  form?.addEventListener("click", handleClick, listenerOptions);
  form?.addEventListener("submit", handleSubmit, listenerOptions);
  // It is shared by the form's bindings and has no effect without one, so `unbind` leaves it.
  if (form) form.requestSubmit = requestSubmit;
  form?.addEventListener("reset", handleReset, listenerOptions);
  // After Back, the browser restores the value without an event, and the name may now be taken.
  addEventListener(
    "pageshow",
    ({ persisted }) => {
      if (persisted) startCheck();
      setTimeout(check);
    },
    listenerOptions,
  );
  check();

  return {
    check,
    unbind() {
      listeners.abort();
      checker.cancel();
      deferredSubmit = undefined;
      renderError("");
    },
  };
}
