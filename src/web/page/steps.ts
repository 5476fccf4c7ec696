import type { CheckState } from "../../client/index.ts";
import { getElement, setText } from "../dom.ts";

type Step = [outcome: "waiting" | "passed" | "skipped" | "free" | "refused", text: string];

const skippedStep: Step = ["skipped", "Skipped"];
const allowedStep: Step = ["passed", "Allowed"];

function getSteps(state: CheckState, isFilterInUse?: boolean): Step[] {
  if (!("answeredBy" in state)) {
    return [
      ["waiting", "Is it allowed?"],
      ["waiting", "Could it exist?"],
      ["waiting", "Does it exist?"],
    ];
  }
  if (state.answeredBy === "POLICY") return [["refused", "Not allowed"], skippedStep, skippedStep];
  if (state.answeredBy === "FILTER") return [allowedStep, ["free", "Definitely free"], skippedStep];
  return [
    allowedStep,
    isFilterInUse === false
      ? ["skipped", "Not in use"]
      : ["passed", isFilterInUse ? "Possibly taken" : "Inconclusive"],
    state.status === "available" ? ["free", "Free"] : ["refused", "Not free"],
  ];
}

const items = ["policy", "filter", "database"].map((name) => getElement(`#step-${name}`));

/** Renders the outcome of each step, and marks the one that decided the check. */
export function renderSteps(state: CheckState, isFilterInUse?: boolean): void {
  for (const [index, [outcome, text]] of getSteps(state, isFilterInUse).entries()) {
    const item = items[index]!;
    item.dataset.outcome = outcome;
    item.ariaCurrent = outcome === "free" || outcome === "refused" ? "step" : null;
    setText(item.querySelector("span")!, text);
  }
}
