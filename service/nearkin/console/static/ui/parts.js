// The pieces that pages are made of.

import { h } from "./dom.js";

export const button = (label, onclick, look = "plain") =>
  h(`button.${look}`, { type: "button", onclick }, label);

export const heading = (title, detail, ...actions) =>
  h(
    "header.heading",
    h("div", h("h1", title), detail && h("p.quiet", detail)),
    h("div.actions", actions),
  );

export const empty = (title, ...advice) => h("div.card.empty", h("h2", title), advice);

export const problem = (error) => h("p.problem", { role: "alert" }, error.message);

export const badge = (text, look = "plain") => h(`span.badge.${look}`, text);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

/** A column is `{title, cell(row), look}`, where `look` is a class for its cells. */
export function table(label, columns, rows, key = () => null) {
  const titles = columns.map(({ title, look }) => h("th", { scope: "col", class: look }, title));
  const cells = (row) =>
    columns.map(({ title, cell, look }) =>
      h("td", { class: look, "data-title": title }, cell(row)),
    );
  const body = rows.map((row) => h("tr", { "data-key": key(row) }, cells(row)));
  return h(
    "div.scroller",
    { tabindex: 0, role: "group", "aria-label": label },
    h("table", { "aria-label": label }, h("thead", h("tr", titles)), h("tbody", body)),
  );
}
