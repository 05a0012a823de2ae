// Plots. Positions are percentages, so a plot fills any width while its text keeps its size.

import { h, svg } from "./dom.js";
import { figure } from "./format.js";
import { table } from "./parts.js";

const MOST_DOTS = 32;

const at = (place) => `${place.toFixed(2)}%`;

function axes(x, y) {
  const rules = y.ticks.map((tick) => {
    const height = at(100 - y.place(tick));
    return [
      svg("line.grid", { x2: "100%", y1: height, y2: height }),
      svg("text.beside", { x: -8, y: height }, y.show(tick)),
    ];
  });
  const below = (place, dy, text) => svg("text.below", { x: at(place), y: "100%", dy }, text);
  const labels = x.ticks.map((tick) => below(x.place(tick), 18, x.show(tick)));
  return [rules, labels, below(50, 36, x.title)];
}

function trace({ name, points, look }, x, y) {
  const placed = points.map(([across, up]) => [x.place(across), 100 - y.place(up)]);
  const dots = placed.map(([across, down], row) => {
    const text = `${x.title}: ${x.show(points[row][0])}\n${name}: ${y.show(points[row][1])}`;
    return svg("circle", { cx: at(across), cy: at(down), r: 2.5 }, svg("title", text));
  });
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  const line = svg("svg", frame, svg("polyline", { points: placed.join(" ") }));
  return svg(`g.series.${look}`, line, points.length <= MOST_DOTS && dots);
}

/** An axis is `{title, scale, show, spans}`, a series `{name, look, points}`, a level `{name, value}`.
 *
 * The series share their x values. The numbers follow in a table, for those who cannot use the plot.
 */
export function linePlot({ label, x, y, series, level }) {
  const points = series.flatMap((one) => one.points);
  const fitted = (axis, values) => ({ show: figure, ...axis, ...axis.scale(values) });
  x = fitted(
    x,
    points.map(([across]) => across),
  );
  y = fitted(y, [
    ...points.map(([, up]) => up),
    ...(y.spans ?? []),
    ...(level ? [level.value] : []),
  ]);

  const height = level && at(100 - y.place(level.value));
  const rule = level && svg("line.level", { x2: "100%", y1: height, y2: height });
  const drawing = [axes(x, y), rule, series.map((one) => trace(one, x, y))];
  const keys = [...series, level && { ...level, look: "level" }].filter(Boolean);
  const column = (title, cell) => ({ title, cell, look: "number" });
  const columns = [
    column(x.title, (row) => x.show(points[row][0])),
    series.map((one) => column(one.name, (row) => y.show(one.points[row][1]))),
  ];
  return [
    h("div.plot", svg("svg", { role: "img", "aria-label": label }, drawing)),
    h(
      "ul.legend",
      keys.map(({ name, look }) => h(`li.${look}`, name)),
    ),
    h(
      "details",
      h("summary", "Values"),
      table(label, columns.flat(), [...series[0].points.keys()]),
    ),
  ];
}

/** Each bar is `{name, value, look}`. */
export function barPlot(bars) {
  const most = Math.max(...bars.map(({ value }) => value)) || 1;
  const row = ({ name, value, look }) => {
    const bar = svg("rect", { width: at((100 * value) / most), height: "100%", rx: 3 });
    const drawing = svg(`svg.${look}`, { "aria-hidden": "true" }, bar);
    return h("div", h("dt", name), h("dd", drawing, figure(value)));
  };
  return h("dl.bars", bars.map(row));
}
