import type { FilterStatusFragment, StatusQuery } from "../../generated/webOperations.ts";
import { getElement, setEnabled, setText } from "../dom.ts";
import {
  formatBytes,
  formatCount,
  formatElapsedTime,
  formatPercent,
  formatQuantity,
} from "./format.ts";

function renderStat(id: string, value: string, note: string, fraction = 0): void {
  setText(getElement(`#${id} b`), value);
  setText(getElement(`#${id} p`), note);
  document.querySelector(`#${id} progress`)?.setAttribute("value", String(fraction));
}

function renderFilterStats(filter: FilterStatusFragment): void {
  const { expectedFalsePositiveRate: rate, targetFalsePositiveRate: target, keys, fill } = filter;
  renderStat(
    "false-positives",
    formatPercent(rate),
    `expected at this fill; the target is ${formatPercent(target)}`,
    rate / target,
  );
  renderStat(
    "fill",
    formatPercent(fill),
    `of ${formatCount(filter.counters)} counters are above zero`,
    fill,
  );
  renderStat(
    "memory",
    formatBytes(filter.bytes),
    `holds ${formatQuantity(keys, "key")}, sized for ${formatCount(filter.capacity)}`,
    keys / filter.capacity,
  );

  const last = filter.lastReconciliation;
  if (!last) return renderStat("reconciliation", "None yet", "");
  const drift = last.countersTooLow + last.countersTooHigh;
  const summary = drift === 0 ? "No drift" : `Repaired ${formatQuantity(drift, "counter")}`;
  renderStat(
    "reconciliation",
    formatElapsedTime(last.finishedAt),
    `${summary}, in ${formatCount(Math.ceil(last.milliseconds))} ms`,
  );
}

export function renderStats({ checkCounts: { total, byDatabase }, filter }: StatusQuery): void {
  const fraction = (total - byDatabase) / total;
  if (total === 0) renderStat("no-lookup", "–", "No checks yet");
  else
    renderStat(
      "no-lookup",
      formatPercent(fraction),
      `of ${formatQuantity(total, "check")} since Dibs started`,
      fraction,
    );

  setEnabled(getElement("#reconcile"), filter !== null);
  if (filter) return renderFilterStats(filter);
  for (const id of ["false-positives", "fill", "memory", "reconciliation"]) {
    renderStat(id, "–", "No filter");
  }
}
