export function getElement<Result extends HTMLElement = HTMLElement>(selector: string): Result {
  const element = document.querySelector<Result>(selector);
  if (!element) throw new Error(`No element matches the selector ${selector}.`);
  return element;
}

/** Skips the update if `text` is unchanged, so that a screen reader does not announce it again. */
export function setText(element: HTMLElement, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

/** Sets `aria-disabled`, because `disabled` would remove keyboard focus from the button. */
export function setEnabled(button: HTMLElement, isEnabled: boolean): void {
  button.ariaDisabled = String(!isEnabled);
}

/** Runs `handler` on a click, unless `button` is disabled or the previous call is still pending. */
export function addClickHandler(button: HTMLElement, handler: () => Promise<void>): void {
  button.addEventListener("click", (event) => {
    event.preventDefault();
    if (button.ariaDisabled === "true" || button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    void handler().finally(() => (button.ariaBusy = "false"));
  });
}
