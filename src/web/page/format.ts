export const formatCount = (count: number): string => count.toLocaleString("en");

export function formatPercent(fraction: number): string {
  if (fraction > 0 && fraction < 0.0001) return "<0.01%";
  const maximumFractionDigits = fraction < 0.1 ? 2 : 1;
  return fraction.toLocaleString("en", { style: "percent", maximumFractionDigits });
}

export function formatQuantity(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatBytes(bytes: number): string {
  const [unit, size] =
    bytes >= 1e9 ? ["gigabyte", 1e9] : bytes >= 1e6 ? ["megabyte", 1e6] : ["kilobyte", 1e3];
  return (bytes / size).toLocaleString("en", { style: "unit", unit, maximumSignificantDigits: 3 });
}

export function formatElapsedTime(timestamp: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(timestamp)) / 60_000);
  if (minutes < 1) return "Just now";
  return minutes < 60 ? `${minutes} min ago` : `${Math.floor(minutes / 60)} h ago`;
}
