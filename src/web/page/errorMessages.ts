import { toApiError } from "../api.ts";
import { setText } from "../dom.ts";

interface OutageMessage {
  text: string;
  getRecoveryText: () => string | Promise<string>;
}

const outageMessages = new Map<HTMLElement, OutageMessage>();

/** Displays `error`. If Dibs did not respond, `getRecoveryText` replaces it once Dibs does. */
export function renderError(
  element: HTMLElement,
  error: unknown,
  getRecoveryText: OutageMessage["getRecoveryText"],
  prefix = "",
): void {
  const { code, message } = toApiError(error);
  const text = prefix + message;
  setText(element, text);
  if (code === "UNAVAILABLE") outageMessages.set(element, { text, getRecoveryText });
}

/** Replaces the outage messages that are still displayed. Call it after a successful request. */
export async function replaceOutageMessages(): Promise<void> {
  for (const [element, { text, getRecoveryText }] of outageMessages) {
    const recoveryText = await getRecoveryText();
    if (element.textContent === text) setText(element, recoveryText);
    outageMessages.delete(element);
  }
}
