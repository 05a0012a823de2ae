// Numbers, sizes and times, in the page's language.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const count = formatter({ maximumFractionDigits: 0 });
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const percentage = (digits) =>
  formatter({ style: "percent", maximumFractionDigits: digits, signDisplay: "negative" });
const [coarse, fine] = [percentage(1), percentage(3)];

/** With more digits where fewer would show nearly all as all. */
export const percent = (share) => (share > 0.999 ? fine : coarse)(share);

/** A recall target in full, as `readTarget` takes it. */
export const targetText = percentage(15);

export function readTarget(text) {
  const [, digits, sign] = text.match(/^\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*$/) ?? [];
  const share = Number(sign ? `${digits}e-2` : digits);
  if (share > 0 && share <= 1) return share;
  throw new Error("Write the target recall as a percentage such as 99%, or a share such as 0.99.");
}

const plain = formatter({ maximumSignificantDigits: 3 });
const compact = formatter({ maximumSignificantDigits: 3, notation: "compact" });
const scientific = formatter({ maximumSignificantDigits: 3, notation: "scientific" });

/** To three digits, and short at any scale. */
export function figure(number) {
  const size = Math.abs(number);
  if (size && (size < 1e-3 || size >= 1e15)) return scientific(number).toLowerCase();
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
