// An axis: round `ticks` that span some values, and `place(value)`, from 0 to 100 between its ends.

function between(ticks, warp = (value) => value) {
  const [low, high] = [warp(ticks[0]), warp(ticks.at(-1))];
  return { ticks, place: (value) => (100 * (warp(value) - low)) / (high - low) };
}

export function linearScale(values, leastStep = 0) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  // Labels have three digits, so ticks may be no closer than that can tell apart.
  const rough = Math.max((most - least) / 5, Math.abs(most) / 100, leastStep) || 1;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const last = Math.ceil(most / step);
  const first = Math.min(Math.floor(least / step), most ? last - 1 : 0);
  const length = Math.max(2, last - first + 1);
  return between(Array.from({ length }, (_, at) => (first + at) * step));
}

export const wholeScale = (values) => linearScale(values, 1);

/** For values of 1 or more. */
export function logScale(values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const factors = most / least > 300 ? [1] : most / least > 30 ? [1, 3] : [1, 2, 5];
  const round = Array.from({ length: 13 }, (_, power) =>
    factors.map((f) => f * 10 ** power),
  ).flat();
  const first = round.findLastIndex((tick) => tick <= least);
  const last = round.findIndex((tick) => tick >= most);
  return between(round.slice(first, Math.max(last, first + 1) + 1), Math.log);
}
