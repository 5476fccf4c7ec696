import type { ExplanationFragment } from "../../generated/webOperations.ts";
import { getElement, setText } from "../dom.ts";
import { formatQuantity } from "./format.ts";

const countersPerBlock = 128;
const grid = getElement("#counter-grid");
const explanationText = getElement("#explanation");
const cells = Array.from({ length: countersPerBlock }, () => document.createElement("span"));
grid.append(...cells);

type Counters = Pick<ExplanationFragment, "probes" | "block">;

let rendered: { blockId: string; block: number[] } | undefined;

function describeCounters(explanation: ExplanationFragment): string {
  const { key, probes, mightExist, exists, skeleton, refusal } = explanation;
  // Two probes may have the same position.
  const counts = new Map(probes.map(({ position, count }) => [position, count]));
  const zeroCount = [...counts.values()].filter((count) => count === 0).length;
  const prefix = `“${key}” maps to ${formatQuantity(counts.size, "counter")}, ${mightExist ? "all above zero" : `with ${zeroCount} at zero`}.`;
  if (exists && refusal) return `${prefix} The filter is positive, and the database has it.`;
  const lookupResult =
    refusal === null
      ? "That is a false positive: the database has no such name."
      : "The database has a look-alike.";
  if (mightExist) return `${prefix} Other names incremented them. ${lookupResult}`;
  if (skeleton?.mightExist) {
    return `${prefix} But its skeleton has counters too, shown here, and they are all above zero. ${lookupResult}`;
  }
  return skeleton
    ? `${prefix} Its skeleton also has a zero, which proves that nobody has it or a look-alike.`
    : `${prefix} A single zero proves that nobody has it.`;
}

/** Returns the skeleton's counters if they alone make the filter positive, or else the key's. */
function selectCounters(explanation: ExplanationFragment): Counters {
  const { mightExist, skeleton } = explanation;
  return !mightExist && skeleton?.mightExist ? skeleton : explanation;
}

/** Renders a name's block, highlighting its probes and the changes since the previous render. */
export function renderBlock(explanation: ExplanationFragment): void {
  setText(explanationText, describeCounters(explanation));
  const { probes, block } = selectCounters(explanation);
  const blockId = JSON.stringify([explanation.key, probes.map((probe) => probe.position)]);
  const isSameBlock = rendered?.blockId === blockId;
  const previousBlock = isSameBlock ? rendered!.block : block;
  if (isSameBlock && block.every((count, position) => count === previousBlock[position])) return;
  const probedPositions = new Set(probes.map((probe) => probe.position));
  for (const [position, cell] of cells.entries()) {
    const count = block[position] ?? 0;
    const change = count - (previousBlock[position] ?? 0);
    cell.textContent = String(count);
    cell.dataset.level = String(Math.min(count, 3));
    cell.dataset.change = change > 0 ? `+${change}` : change < 0 ? `−${-change}` : "";
    cell.classList.toggle("probe", probedPositions.has(position));
  }
  const counts = probes.map((probe) => probe.count).join(", ");
  grid.ariaLabel = `A block of ${countersPerBlock} counters. This name’s counters read ${counts}.`;
  rendered = { blockId, block };
}

/** Clears the grid and displays `reason`. */
export function renderEmptyGrid(reason: string): void {
  for (const cell of cells) {
    cell.textContent = cell.className = cell.dataset.level = cell.dataset.change = "";
  }
  grid.ariaLabel = "No counters to show";
  setText(explanationText, reason);
  rendered = undefined;
}
