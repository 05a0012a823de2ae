import { createIndex } from "./actions.js";
import { get } from "../api/api.js";
import { h } from "../ui/dom.js";
import { bytes, count, percent } from "../ui/format.js";
import { live, refresh } from "../ui/live.js";
import { pager } from "../ui/pager.js";
import { button, empty, heading, table } from "../ui/parts.js";
import { compression, indexLink, status } from "./summary.js";
import { denseVectors } from "./vectors.js";

const PAGE_INDEXES = 50;
const NONE = "–";

const number = (title, cell) => ({ title, cell, look: "number" });

/** A line for each dense vector. */
const ofVectors = (show) => (index) =>
  denseVectors(index).length ? denseVectors(index).map((one) => h("div", show(one))) : NONE;
const ofModels = (show) => ofVectors((vector) => (vector.model ? show(vector) : NONE));

const COLUMNS = [
  { title: "Name", cell: ({ name }) => h("a.name", { href: indexLink(name) }, name) },
  { title: "State", cell: status },
  { title: "Metric", cell: ofVectors(({ metric }) => metric) },
  number(
    "Dimension",
    ofVectors(({ dimension }) => count(dimension)),
  ),
  number("Rows", (index) => count(index.count)),
  number("Size", (index) => bytes(index.bytes)),
  number("Compression", ofModels(compression)),
  number(
    "Recall@10",
    ofModels(({ model }) => (model.recall === null ? "unknown" : percent(model.recall))),
  ),
  number("Actions", ({ name }) => h("a", { href: indexLink(name, "/search") }, "Search")),
];

const noIndexes = () =>
  empty(
    "No indexes yet",
    h("p", "Create one here and upload a file, or do both from a terminal:"),
    h("pre", "nearkin import docs embeddings.parquet"),
  );

export function indexesPage({ signal }) {
  let cursors = []; // those that led to the page that is shown
  const turnTo = (next) => {
    cursors = next;
    refresh();
  };
  const prefix = h("input", {
    type: "search",
    placeholder: "Name starts with",
    "aria-label": "Name starts with",
    oninput: () => turnTo([]),
  });

  function load() {
    const asked = { prefix: prefix.value.trim(), cursor: cursors.at(-1) ?? "" };
    return get(`v1/indexes?${new URLSearchParams({ ...asked, limit: PAGE_INDEXES })}`, signal);
  }

  function render({ indexes, cursor }) {
    const nothing = prefix.value || cursors.length ? empty("No index matches") : noIndexes();
    const listed = table("Indexes", COLUMNS, indexes, ({ name }) => name);
    return [indexes.length ? h("div.card", listed) : nothing, pager(cursors, cursor, turnTo)];
  }

  const isBusy = ({ indexes }) => indexes.some((index) => index.pending_jobs);
  return [
    heading("Indexes", null, prefix, button("New index", createIndex, "primary")),
    live({ load, render, isBusy, signal }),
  ];
}
