// Matches a cell that a spreadsheet evaluates (OWASP, "CSV Injection"). Leading apostrophes are
// escaped too, so that unescaping is lossless.
const formulaPattern = /^'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;

export function escapeFormula(cell: string): string {
  return formulaPattern.test(cell) ? `'${cell}` : cell;
}

export function unescapeFormula(cell: string): string {
  return cell.startsWith("'") && formulaPattern.test(cell) ? cell.slice(1) : cell;
}
