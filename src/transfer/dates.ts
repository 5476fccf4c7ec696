import { GB as dayFirst, strict as monthFirst, type Chrono } from "chrono-node/en";

const isoStart = /^\d{4}-\d\d-\d\d(?:[T ]\d|$)|^\d{8}(?:T|$)/;
const isoZone = /\d[T ][\d:.,]+(?:Z|[+-][\d:]+)$/i;
const minTime = Date.parse("0001-01-01T00:00:00Z");
const maxTime = Date.parse("9999-12-31T23:59:59.999Z");
const formatHint = "Write it as 2024-12-31 or 2024-12-31T23:59:59Z.";

/** Returns epoch milliseconds, or an error message. A time without a zone is in UTC. */
export function parseDate(text: string): number | string {
  const time = parseIsoDate(text) ?? parseUnixTime(text) ?? parseNaturalLanguageDate(text);
  if (typeof time === "number" && time >= minTime && time <= maxTime) return time;
  return `${typeof time === "string" ? time : "is not a full date."} ${formatHint}`;
}

function parseIsoDate(text: string): number | undefined {
  if (!isoStart.test(text)) return undefined;
  try {
    if (isoZone.test(text)) return Temporal.Instant.from(text).epochMilliseconds;
    if (text.endsWith("]")) return Temporal.ZonedDateTime.from(text).epochMilliseconds;
    return Temporal.PlainDateTime.from(text).toZonedDateTime("UTC").epochMilliseconds;
  } catch {
    return undefined;
  }
}

/** From 1973 to 2286, the number of digits distinguishes seconds from milliseconds. */
function parseUnixTime(text: string): number | undefined {
  if (/^\d{9,10}(\.\d+)?$/.test(text)) return Math.round(Number(text) * 1000);
  return /^\d{12,13}$/.test(text) ? Number(text) : undefined;
}

/** Parses month-first and day-first, and accepts the result only if the two agree. */
function parseNaturalLanguageDate(text: string): number | string | undefined {
  // A year of two digits could be the day.
  if (text.length > 100 || !/^[^:]*\b\d{4}\b|\s\d{4}$/.test(text)) return undefined;
  // Names such as CST and IST are ambiguous.
  if (/:\d\d.*\b(?!gmt)[a-z]{2,4}t\b/i.test(text)) return "has a zone name, not an offset.";
  if (/^\d{4}/.test(text)) return parseWithChrono(monthFirst, text);
  // No country writes the month first with dots.
  if (/^\d+\.\d+\./.test(text)) return parseWithChrono(dayFirst, text);
  const monthFirstTime = parseWithChrono(monthFirst, text);
  if (monthFirstTime === undefined) return undefined;
  const dayFirstTime = parseWithChrono(dayFirst, text) ?? monthFirstTime;
  if (monthFirstTime !== dayFirstTime) return "could have the day or the month first.";
  return monthFirstTime;
}

function parseWithChrono(parser: Chrono, text: string): number | undefined {
  const [result] = parser.parse(text, { timezone: 0 });
  if (result?.text !== text || result.end) return undefined;
  const { start } = result;
  if (!(["year", "month", "day"] as const).every((part) => start.isCertain(part))) return undefined;
  const date = start.date();
  return start.isCertain("hour") ? date.getTime() : date.setUTCHours(0, 0, 0, 0);
}
