export type Target = { atLeast: number } | { atMost: number };

export interface Row {
  workload: string;
  unit: string;
  dibs: number;
  filterOff?: number | undefined;
  comparison?: { name: string; value: number };
  /** A bound on `dibs / comparison.value`, or on `dibs` if there is no comparison. */
  target?: Target | undefined;
}

export interface Table {
  title: string;
  rows: Row[];
}

/** A table with arbitrary columns and no targets. */
export interface Grid {
  title: string;
  header: string[];
  cells: string[][];
}

export function formatNumber(value: number, maximumSignificantDigits = 4): string {
  return value.toLocaleString("en", { maximumSignificantDigits });
}

export const formatCompact = (count: number): string =>
  count.toLocaleString("en", { notation: "compact" });

function formatCells({ workload, unit, dibs, filterOff, comparison, target }: Row): string[] {
  const comparedValue = comparison ? dibs / comparison.value : dibs;
  const suffix = comparison ? "×" : "";
  let targetCells = ["", ""];
  if (target) {
    const [sign, bound, isMet] =
      "atLeast" in target
        ? ["≥", target.atLeast, comparedValue >= target.atLeast]
        : ["≤", target.atMost, comparedValue <= target.atMost];
    targetCells = [`${sign} ${formatNumber(bound, 3)}${suffix}`, isMet ? "met" : "**missed**"];
  }
  return [
    workload,
    unit,
    formatNumber(dibs),
    filterOff === undefined ? "" : formatNumber(filterOff),
    comparison ? `${comparison.name}: ${formatNumber(comparison.value)}` : "",
    comparison ? formatNumber(comparedValue, 3) + suffix : "",
    ...targetCells,
  ];
}

function toGrid({ title, rows }: Table, includeTargets: boolean): Grid {
  return {
    title,
    header: ["Workload", "Unit", "Dibs", "Filter off", "Comparison", "Ratio", "Target", "Result"],
    cells: rows.map((row) => formatCells(includeTargets ? row : { ...row, target: undefined })),
  };
}

/** Omits empty columns. The manual publishes the tables without their targets. */
export function renderMarkdown(
  table: Table | Grid,
  { includeTargets }: { includeTargets: boolean },
): string {
  const { title, header, cells: body } = "rows" in table ? toGrid(table, includeTargets) : table;
  const isUsed = (_: string, column: number) => body.some((row) => row[column] !== "");
  const cells = [header, ...body].map((row) => row.filter(isUsed));
  const widths = cells[0]!.map((_, column) => Math.max(...cells.map((row) => row[column]!.length)));
  const lines = cells
    .toSpliced(
      1,
      0,
      widths.map((width) => "-".repeat(width)),
    )
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column]!)).join(" | ")} |`);
  return `### ${title}\n\n${lines.join("\n")}\n`;
}
