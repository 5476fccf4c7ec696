import { type Checker, type CheckState, createChecker } from "../../client/index.ts";
import { getKeyHeaders } from "../apiKey.ts";
import { endpoint } from "../api.ts";
import { getElement, addClickHandler, setEnabled, setText } from "../dom.ts";
import { renderError } from "./errorMessages.ts";
import { deletion, registration, type Write, type WriteResult } from "./writes.ts";

const retryDelayMs = 5000;

const form = getElement("#sign-up");
const input = getElement<HTMLInputElement>("#username");
const checkResult = getElement("#check-result");
/** Reports a write that failed, or whose name is no longer in the field. */
const writeNotice = getElement("#write-notice");
const suggestionList = getElement("#suggestions");
const registerButton = getElement("#register");
const deleteButton = getElement("#delete");

export interface SignUpForm {
  /** Recreates the checker with this tab's key. `examples` are listed when there is no suggestion. */
  restartChecker: (examples: string[]) => void;
  /** Fills in the field and checks it. */
  setUsername: (username: string) => void;
  checkUsername: () => void;
}

function getStateMessage(state: CheckState): string {
  if (state.status === "idle") return "It is checked as you type.";
  if (state.status !== "unknown") return state.message;
  return state.code === "RATE_LIMITED"
    ? "Too many checks for now. Trying again shortly."
    : `${state.message} Trying again shortly.`;
}

function getWriteMessage({ outcome, message }: WriteResult, state: CheckState): string {
  return outcome === "deleted" && state.status === "refused" && state.code === "COOLING_DOWN"
    ? `${message} Nobody else can register it until its cooldown ends.`
    : message;
}

/** The username field with its check result, suggestions and buttons. */
export function createSignUpForm(onChange: (state: CheckState) => void): SignUpForm {
  let checker: Checker | undefined;
  let examples: string[] = [];
  let retryTimer: number | undefined;
  /** The last write's result. It replaces the check result until that or the name changes. */
  let writeResult: (WriteResult & { checkOutcome?: string }) | undefined;

  const checkUsername = (): void => checker?.check(input.value);

  function resetAndCheck(): void {
    writeResult = undefined;
    checkUsername();
  }

  function setUsername(username: string): void {
    input.value = username;
    resetAndCheck();
  }

  function createSuggestionButton(username: string): HTMLElement {
    const button = document.createElement("button");
    button.type = "button";
    button.textContent = username;
    button.addEventListener("click", () => {
      input.focus();
      setUsername(username);
    });
    return button;
  }

  function renderSuggestions(suggestions: string[]): void {
    const names = suggestions.length > 0 ? suggestions : examples;
    suggestionList.ariaLabel = suggestions.length > 0 ? "Still free" : "Examples";
    // New buttons would take the keyboard's focus from the old ones.
    if (suggestionList.textContent !== names.join(""))
      suggestionList.replaceChildren(...names.map(createSuggestionButton));
  }

  function renderState(state: CheckState): void {
    clearTimeout(retryTimer);
    if (state.status === "unknown") retryTimer = setTimeout(checkUsername, retryDelayMs);
    if (writeResult && "answeredBy" in state) {
      const checkOutcome = state.status === "refused" ? state.code : state.status;
      writeResult.checkOutcome ??= checkOutcome;
      if (writeResult.checkOutcome !== checkOutcome) writeResult = undefined;
    }

    const writeStatus = writeResult?.outcome === "refused" ? "refused" : "done";
    const status = writeResult ? writeStatus : state.status;
    const message = writeResult ? getWriteMessage(writeResult, state) : getStateMessage(state);
    form.dataset.status = status;
    input.ariaInvalid = String(status === "refused");
    checkResult.ariaBusy = String(status === "checking");
    setText(checkResult, message);
    if (state.status !== "checking")
      renderSuggestions(status === "refused" ? state.suggestions : []);
    // The server validates each registration, so it need not wait for a check.
    const mayBeFree = state.status !== "idle" && state.status !== "refused";
    setEnabled(registerButton, mayBeFree && writeResult?.outcome !== "registered");
    setEnabled(deleteButton, state.status === "refused" && state.code === "TAKEN");
    onChange(state);
  }

  async function submitWrite(write: Write): Promise<void> {
    const username = input.value.trim();
    const failurePrefix = `${write.label} “${username}” failed. `;
    setText(writeNotice, "");
    try {
      const result = await write.execute(username);
      if (!result) return;
      if (input.value.trim() === username) writeResult = result;
      else
        setText(writeNotice, (result.outcome === "refused" ? failurePrefix : "") + result.message);
    } catch (error) {
      writeResult = undefined;
      renderError(writeNotice, error, () => write.describeOutcome(username), failurePrefix);
    }
    checkUsername();
  }

  input.addEventListener("input", resetAndCheck);
  // Enter presses this button too, even while it is hidden.
  addClickHandler(registerButton, async () => {
    if (registerButton.checkVisibility()) await submitWrite(registration);
  });
  addClickHandler(deleteButton, () => submitWrite(deletion));

  return {
    setUsername,
    checkUsername,
    restartChecker(names) {
      examples = names;
      checker?.cancel();
      checker = createChecker({
        url: endpoint,
        headers: getKeyHeaders(),
        delayMs: 150,
        onChange: renderState,
      });
      checkUsername();
    },
  };
}
