import type { CheckState } from "../../client/index.ts";
import { clearKey, getKeyHeaders, saveKey, consumeKeyFromUrl } from "../apiKey.ts";
import { sendOperation, toApiError } from "../api.ts";
import {
  type ExplanationFragment,
  FirstUserDocument,
  ReconcileDocument,
  StatusDocument,
  type StatusQuery,
} from "../../generated/webOperations.ts";
import { renderBlock, renderEmptyGrid } from "./counterGrid.ts";
import { getElement, addClickHandler, setEnabled, setText } from "../dom.ts";
import { renderError, replaceOutageMessages } from "./errorMessages.ts";
import { renderStats } from "./stats.ts";
import { findFalsePositive, generateRandomName } from "./falsePositiveSearch.ts";
import { createSignUpForm } from "./signUp.ts";
import { renderSteps } from "./steps.ts";
import "./page.css";

const pollIntervalMs = 2000;

/** "unverified" while the page holds a key that Dibs has not yet accepted. */
type Access = "locked" | "unverified" | "full" | "read-only";

const freeExample = generateRandomName();
const searchResult = getElement("#search-result");
const searchHint = searchResult.textContent;
const keyInput = getElement<HTMLInputElement>("#key");

let access: Access = "locked";
let checkState: CheckState = { status: "idle", message: "", suggestions: [] };
/** The last state other than "checking". The counter grid displays its name. */
let settledState: CheckState = checkState;
let latestStatus: StatusQuery | undefined;
/** The false positive that the search result describes. */
let foundFalsePositive: string | undefined;
/** Counts refreshes and changes of key, so that stale responses can be discarded. */
let requestSequence = 0;

const signUp = createSignUpForm((state) => {
  checkState = state;
  renderSteps(state, isFilterInUse());
  if (state.status === "checking") return;
  settledState = state;
  if (
    foundFalsePositive &&
    foundFalsePositive !== getElement<HTMLInputElement>("#username").value
  ) {
    foundFalsePositive = undefined;
    setText(searchResult, searchHint);
  }
  if (access !== "unverified") void refreshStatus();
});

function setAccess(nextAccess: Access, takenExample?: string): void {
  access = nextAccess;
  latestStatus = undefined;
  requestSequence++;
  const isUnlocked = access === "full" || access === "read-only";
  const wasInKeyForm = getElement("#unlock").contains(document.activeElement);
  for (const id of ["#filter-details", "#legend", "#stats"]) getElement(id).hidden = !isUnlocked;
  getElement("#lock").hidden = access === "locked";
  // The key form keeps its focus during verification, or a second paste would go to Username.
  if (access !== "unverified") getElement("#unlock").hidden = isUnlocked;
  getElement("#actions").hidden = access !== "full";
  getElement("#read-only").hidden = access !== "read-only";
  setText(getElement("#outage"), "");
  if (!isUnlocked) renderEmptyGrid("");
  if (wasInKeyForm) (isUnlocked ? getElement("#username") : keyInput).focus();
  signUp.restartChecker([freeExample, takenExample ?? "José García", "admin"]);
}

function lockPage(reason = ""): void {
  clearKey();
  setAccess("locked");
  setText(getElement("#key-error"), reason);
}

/** Undefined without the key, when the page cannot see the filter. */
const isFilterInUse = (): boolean | undefined =>
  latestStatus && latestStatus.filter?.inUse === true;

/** True if a new check would return another result than the displayed one. */
function isResultStale({ refusal }: ExplanationFragment): boolean {
  if (!("answeredBy" in checkState) || checkState.answeredBy === "POLICY") return false;
  return refusal?.code !== (checkState.status === "refused" ? checkState.code : undefined);
}

function renderStatus(status: StatusQuery): void {
  latestStatus = status;
  renderStats(status);
  renderSteps(checkState, isFilterInUse());
  setEnabled(getElement("#search"), isFilterInUse() === true);
  if (!status.explain) {
    renderEmptyGrid("The filter is off or still being built, so the database decides every check.");
  } else if ("answeredBy" in settledState && settledState.answeredBy === "POLICY") {
    renderEmptyGrid("The policy refused this name, so no counter was read.");
  } else if (settledState.status === "unknown") {
    renderEmptyGrid("There are no counters to show until the name has been checked.");
  } else {
    renderBlock(status.explain);
  }
}

/** Verifies an unverified key, or updates the counter grid and the statistics. */
async function refreshStatus(): Promise<void> {
  if (access === "locked") return;
  const sequence = ++requestSequence;
  try {
    if (access === "unverified") {
      const takenExample = (await sendOperation(FirstUserDocument, {})).users.nodes[0]?.username;
      if (sequence === requestSequence) setAccess("full", takenExample);
      return;
    }
    const reachedFilter =
      "answeredBy" in settledState && settledState.answeredBy !== "POLICY" && settledState;
    const status = await sendOperation(StatusDocument, {
      username: reachedFilter ? reachedFilter.username : freeExample,
    });
    if (sequence !== requestSequence) return;
    setText(getElement("#outage"), "");
    renderStatus(status);
    await replaceOutageMessages();
  } catch (error) {
    if (sequence !== requestSequence) return;
    const { code, message } = toApiError(error);
    if (code === "READ_ONLY" && access === "unverified") setAccess("read-only");
    // The key is valid, but listing users needs the admin key.
    else if (code === "FORBIDDEN" && access === "unverified") setAccess("full");
    else if (code === "UNAUTHENTICATED") lockPage("Dibs did not accept that key.");
    else setText(getElement("#outage"), `${message} This page retries automatically.`);
  }
}

function verifyKey(): void {
  setText(getElement("#key-error"), "");
  setAccess(getKeyHeaders() ? "unverified" : "locked");
  void refreshStatus();
}

async function pollStatus(): Promise<void> {
  if (!document.hidden) {
    await refreshStatus();
    // Not in every refresh: a check starts one, so a persistent mismatch would be a loop.
    if (latestStatus?.explain && isResultStale(latestStatus.explain)) signUp.checkUsername();
  }
  setTimeout(pollStatus, pollIntervalMs);
}

getElement("#unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  saveKey(keyInput.value.trim());
  keyInput.value = "";
  verifyKey();
});

getElement("#lock").addEventListener("click", () => {
  lockPage();
  keyInput.focus();
});

addClickHandler(getElement("#search"), async () => {
  setText(searchResult, "Trying names…");
  try {
    const { username, message } = await findFalsePositive();
    setText(searchResult, message);
    foundFalsePositive = username;
    if (username) signUp.setUsername(username);
  } catch (error) {
    renderError(searchResult, error, () => searchHint);
  }
});

addClickHandler(getElement("#reconcile"), async () => {
  setText(getElement("#reconcile-error"), "");
  try {
    // A full table scan takes minutes with hundreds of millions of names.
    await sendOperation(ReconcileDocument, {}, 30 * 60_000);
    await refreshStatus();
  } catch (error) {
    renderError(getElement("#reconcile-error"), error, () => "");
  }
});

addEventListener("hashchange", () => consumeKeyFromUrl() && verifyKey());
consumeKeyFromUrl();
verifyKey();
setTimeout(pollStatus, pollIntervalMs);
