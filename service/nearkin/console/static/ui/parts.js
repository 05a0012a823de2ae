// The pieces that pages are made of.

import { h } from "./dom.js";
import { inConsoleTerms } from "./wording.js";

export const button = (label, onclick, look = "plain") =>
  h(`button.${look}`, { type: "button", onclick }, label);

/** The second click of a double click does nothing, however soon the first was answered. */
export const submitButton = (label, look) =>
  h(`button.${look}`, { onclick: ({ detail }) => detail < 2 }, label);

/** Text to be pasted elsewhere, with a button that copies it. */
export function copyable(text) {
  // Unlike `navigator.clipboard`, this also works on a page that is served without TLS.
  function copy({ target }) {
    getSelection().selectAllChildren(target.previousSibling);
    target.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  }
  return h("div.copyable", h("pre", text), button("Copy", copy, "small"));
}

export const heading = (title, detail, ...actions) =>
  h(
    "header.heading",
    h("div", h("h1", title), detail && h("p.quiet", detail)),
    h("div.actions", actions),
  );

export const empty = (title, ...advice) => h("div.card.empty", h("h2", title), advice);

/** `names` are the options that have inputs beside it. */
export const problem = (error, names) =>
  h("p.problem", { role: "alert" }, inConsoleTerms(error.message, names));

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
