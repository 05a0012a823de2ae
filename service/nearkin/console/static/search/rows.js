// A table of rows or hits, with a column for each field of their metadata.

import { h } from "../ui/dom.js";
import { isObject, stringify } from "../api/json.js";
import { table } from "../ui/parts.js";

const MOST_FIELDS = 8;
const LONGEST_TEXT = 300;
const LONGEST_FILTER_VALUE = 32;

const textOf = (value) => (typeof value === "string" ? value : stringify(value));

export function shortened(text) {
  if (text.length <= LONGEST_TEXT) return text;
  return h("details", h("summary", `${text.slice(0, LONGEST_TEXT / 2)}…`), text);
}

/** A row's values on one line. */
export const gist = ({ metadata }) => shortened(Object.values(metadata).map(textOf).join(" · "));

/** A button that adds a value to the filter. */
export function chip(name, value, narrow) {
  const title = `Keep rows whose ${name} is ${stringify(value)}`;
  const label = textOf(value).slice(0, LONGEST_TEXT) || '""';
  return h("button.chip", { title, onclick: () => narrow(name, value) }, label);
}

function valueCell(value, name, narrow) {
  const isReachable = !/^\$|^$|\./.test(name); // a filter would read it as an operator or a path
  const isShort = (one) =>
    !isObject(one) && !Array.isArray(one) && textOf(one).length <= LONGEST_FILTER_VALUE;
  const values = Array.isArray(value) ? value : [value];
  const canFilter = values.length > 0 && values.length <= 10 && values.every(isShort);
  if (!isReachable || !canFilter) return shortened(textOf(value));
  return values.map((one) => chip(name, one, narrow));
}

function metadataColumns(rows, narrow) {
  const names = [...new Set(rows.flatMap((row) => Object.keys(row.metadata)))];
  const [shown, others] = [names.slice(0, MOST_FIELDS), names.slice(MOST_FIELDS)];
  const columns = shown.map((name) => {
    const has = (row) => Object.hasOwn(row.metadata, name);
    const isProse = (row) => has(row) && textOf(row.metadata[name]).length > LONGEST_FILTER_VALUE;
    const hasProse = rows.some((row) => isProse(row) && !Array.isArray(row.metadata[name]));
    const show = (value) => (hasProse ? shortened(textOf(value)) : valueCell(value, name, narrow));
    const cell = (row) => has(row) && show(row.metadata[name]);
    return { title: name, cell, look: hasProse ? "wide" : "values" };
  });
  const whole = (row) => h("details", h("summary", "Show"), h("pre", stringify(row.metadata, 2)));
  return others.length ? [...columns, { title: "All fields", cell: whole }] : columns;
}

function idCell(id, { pick, linkTo }) {
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return; // for a new tab or window
    event.preventDefault();
    pick(id);
  }
  if (!pick) return h("span.id", id);
  return h("a.id", { href: linkTo(id), title: "Search by this row", onclick }, id);
}

/** Of `links`, `pick(id)` searches by a row if the index has vectors, `linkTo(id)` is the address
 * of that search, and `narrow(name, value)` adds to the filter.
 */
export function rowsTable(label, rows, links, first = []) {
  const ids = { title: "Id", cell: ({ id }) => idCell(id, links) };
  return table(label, [...first, ids, ...metadataColumns(rows, links.narrow)], rows);
}
