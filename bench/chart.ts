import { formatNumber, type Row, type Table } from "./report.ts";

const panelWidth = 400;
const labelWidth = 112;
const maxBarWidth = 210;
const lineHeight = 20;
const groupHeight = 5 * lineHeight + 12;

function renderText(x: number, y: number, content: string, attributes = ""): string {
  return `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;
}

/** Renders the rows of one workload. Each group is scaled independently. */
function renderGroup(rows: Row[], left: number, top: number): string[] {
  const { workload, dibs, filterOff } = rows[0]!;
  const bars = [
    { name: "Dibs", value: dibs, fill: "#0969da" },
    { name: "Dibs, filter off", value: filterOff!, fill: "#80b6f4" },
    ...rows.map(({ comparison }) => ({ ...comparison!, fill: "#8c959f" })),
  ];
  const scale = maxBarWidth / Math.max(...bars.map(({ value }) => value));
  const x = left + labelWidth;
  return [
    renderText(left, top, workload, 'font-weight="600"'),
    ...bars.flatMap(({ name, value, fill }, index) => {
      const y = top + (index + 1) * lineHeight;
      const width = Math.ceil(value * scale);
      return [
        renderText(left, y, name),
        `<rect x="${x}" y="${y - 12}" width="${width}" height="14" rx="2" fill="${fill}"/>`,
        renderText(x + width + 6, y, formatNumber(value, 3)),
      ];
    }),
  ];
}

/** One panel of bars for each table. The background is opaque, for light and dark themes. */
export function renderChart(tables: Table[]): string {
  const panels = tables.map(({ title, rows }) => {
    const comparedRows = rows.filter(
      ({ unit, comparison }) =>
        unit === "requests/s" && /^(Mercurius|Apollo)/.test(comparison?.name ?? ""),
    );
    return { title, groups: [...Map.groupBy(comparedRows, ({ workload }) => workload).values()] };
  });
  const width = panels.length * panelWidth + 20;
  const height = Math.max(...panels.map(({ groups }) => groups.length)) * groupHeight + 50;
  const elements = panels.flatMap(({ title, groups }, column) => {
    const left = 20 + column * panelWidth;
    return [
      renderText(left, 30, `${title}: requests a second`, 'font-size="15" font-weight="600"'),
      ...groups.flatMap((rows, index) => renderGroup(rows, left, 60 + index * groupHeight)),
    ];
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="system-ui, sans-serif" font-size="13" role="img">
<title>Requests a second for Dibs and the comparison servers</title>
<style>
#page { fill: #fff } text { fill: #1f2328 }
@media (prefers-color-scheme: dark) { #page { fill: #0d1117 } text { fill: #e6edf3 } }
</style>
<rect id="page" width="100%" height="100%" rx="8"/>
${elements.join("\n")}
</svg>
`;
}
