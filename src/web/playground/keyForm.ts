import { VerifyKeyDocument } from "../../generated/webOperations.ts";
import { sendOperation, toApiError } from "../api.ts";
import { clearKey, consumeKeyFromUrl, getKeyHeaders, saveKey } from "../apiKey.ts";
import { getElement, setText } from "../dom.ts";

const statusMessages = {
  missing: "No key: only checks will run.",
  verifying: "Verifying the key…",
  accepted: "Key loaded.",
  rejected: "Dibs did not accept that key.",
  unverified: "Key loaded, but not verified: Dibs is not responding.",
};
type KeyStatus = keyof typeof statusMessages;

const form = getElement("#key-form");
const input = getElement<HTMLInputElement>("#key");
const forgetButton = getElement("#forget-key");

/** Counts changes of key, so that a stale verification can be discarded. */
let keySequence = 0;

function renderStatus(status: KeyStatus): void {
  form.dataset.status = status;
  setText(getElement("#key-status"), statusMessages[status]);
  forgetButton.hidden = !getKeyHeaders();
}

/** Displays whether this tab has a key and whether Dibs accepts it. Discards a rejected key. */
export async function verifyKey(): Promise<void> {
  const sequence = ++keySequence;
  if (!getKeyHeaders()) return renderStatus("missing");
  renderStatus("verifying");
  const status = await sendOperation(VerifyKeyDocument, {}).then(
    (): KeyStatus => "accepted",
    (error) => (toApiError(error).code === "UNAUTHENTICATED" ? "rejected" : "unverified"),
  );
  if (sequence !== keySequence) return;
  if (status === "rejected") clearKey();
  renderStatus(status);
}

export function initializeKeyForm(): void {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    saveKey(input.value.trim());
    input.value = "";
    void verifyKey();
  });
  forgetButton.addEventListener("click", () => {
    clearKey();
    input.focus();
    void verifyKey();
  });
  addEventListener("hashchange", () => consumeKeyFromUrl() && void verifyKey());
  consumeKeyFromUrl();
  void verifyKey();
}
