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
    if (!username.trim()) return onChange({ status: "idle", message: "", suggestions: [] });
    const { signal } = (controller = new AbortController());
    timer = setTimeout(async () => {
      const state = await fetchState(
        { username, holdToken, first, namespace: namespace || undefined },
        signal,
      );
      if (!signal.aborted) onChange(state);
    }, delayMs);
    onChange({ status: "checking", message: messages?.checking ?? "Checking…", suggestions: [] });
  }

  return { check, cancel };
}

export interface UsernameInputOptions extends Omit<CheckerOptions, "onChange"> {
  /** Displays each state's message, and becomes the input's accessible description. */
  messageElement?: HTMLElement | null | undefined;
  onChange?: CheckerOptions["onChange"] | undefined;
  /** Makes the caller's own held name count as free. */
  holdToken?: string | undefined;
}

export interface UsernameInputBinding {
  /** Checks the value if it has changed. Call it after a script sets `input.value`. */
  check: () => void;
  /** Removes the listeners and the validation error, and cancels any pending check. */
  unbind: () => void;
}

let messageElementCount = 0;

/**
 * Checks `input` as the user types, and blocks its form while the name is blank or refused. A
 * submission waits for the pending check, and proceeds if that check fails.
 */
export function bindUsernameInput(
  input: HTMLInputElement,
  { messageElement, onChange, holdToken, ...checkerOptions }: UsernameInputOptions,
): UsernameInputBinding {
  const { form } = input;
  const listeners = new AbortController();
  const listenerOptions = { signal: listeners.signal, capture: true };
  const checker = createChecker({ ...checkerOptions, onChange: renderState });
  let status: CheckState["status"] = "idle";
  let checkedValue: string | undefined;
  let isComposing = false;
  let deferredSubmit: SubmitEvent | undefined;

  function renderError(message: string): void {
    input.setCustomValidity(message);
    input.ariaInvalid = String(message !== "");
  }

  function renderState(state: CheckState): void {
    status = state.status;
    renderError(status === "refused" ? state.message : "");
    if (messageElement) {
      // A screen reader then announces the result, and not "Checking…" at every keystroke.
      messageElement.ariaBusy = String(status === "checking");
      messageElement.textContent = state.message;
    }
    onChange?.(state);
    if (!deferredSubmit || status === "checking") return;
    const { submitter } = deferredSubmit;
    deferredSubmit = undefined;
    form?.requestSubmit(submitter?.isConnected ? submitter : null);
  }

  function check(): void {
    // The text of an unfinished IME composition is not yet a name.
    const value = isComposing ? "" : input.value;
    if (value === checkedValue || listeners.signal.aborted) return;
    checkedValue = value;
    deferredSubmit = undefined;
    checker.check(value, holdToken);
  }

  function setComposing(value: boolean): void {
    isComposing = value;
    check();
  }

  function handleSubmit(event: SubmitEvent): void {
    if (!input.willValidate || event.submitter?.hasAttribute("formnovalidate")) return;
    // Also detects a value that was set without an event.
    setComposing(false);
    if (status === "available" || status === "unknown") return;
    event.preventDefault();
    // The application's own submit handlers must not run either.
    event.stopImmediatePropagation();
    if (status === "checking") {
      deferredSubmit = event;
      return;
    }
    if (status === "idle") renderError(checkerOptions.messages?.blank || "Enter a username.");
    input.reportValidity();
  }

  if (messageElement) {
    messageElement.role ??= "status";
    messageElement.id ||= `dibs-message-${++messageElementCount}`;
    const ids = new Set(input.getAttribute("aria-describedby")?.split(" ")).add(messageElement.id);
    input.setAttribute("aria-describedby", [...ids].join(" "));
  }
  // Some autofill extensions dispatch only "change". "invalid" may be due to a previous value.
  for (const type of ["input", "change", "invalid"]) {
    input.addEventListener(type, check, listenerOptions);
  }
  input.addEventListener("compositionstart", () => setComposing(true), listenerOptions);
  input.addEventListener("compositionend", () => setComposing(false), listenerOptions);
  form?.addEventListener("submit", handleSubmit, listenerOptions);
  // The value is reset after this event.
  form?.addEventListener("reset", () => setTimeout(check), listenerOptions);
  // After Back, the browser restores the value without an event, and the name may now be taken.
  addEventListener(
    "pageshow",
    ({ persisted }) => {
      if (persisted) checkedValue = undefined;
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
      renderError("");
    },
  };
}
