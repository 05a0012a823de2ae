// Numbers, sizes and times, in the page's language.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const count = formatter({ maximumFractionDigits: 0 });
export const percent = formatter({
  style: "percent",
  maximumFractionDigits: 1,
  signDisplay: "negative",
});
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const plain = formatter({ maximumSignificantDigits: 3 });
const compact = formatter({ maximumSignificantDigits: 3, notation: "compact" });
const scientific = formatter({ maximumSignificantDigits: 3, notation: "scientific" });

/** To three digits, and short at any scale. */
export function figure(number) {
  const size = Math.abs(number);
  if (size && (size < 1e-4 || size >= 1e15)) return scientific(number).toLowerCase();
  return size >= 1e4 ? compact(number) : plain(number);
}

export function bytes(size) {
  const step = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${plain(size / 1000 ** step)} ${["B", "kB", "MB", "GB", "TB"][step]}`;
}

export function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

export const moment = (timestamp) =>
  new Date(timestamp).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });

export const words = (name) => name.replaceAll("_", " ");
export const sentence = (name) => words(name[0].toUpperCase() + name.slice(1));
