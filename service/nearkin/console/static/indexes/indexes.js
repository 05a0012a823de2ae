import { createIndex } from "./actions.js";
import { get } from "../api/api.js";
import { h } from "../ui/dom.js";
import { bytes, count, percent } from "../ui/format.js";
import { live } from "../ui/live.js";
import { button, empty, heading, table } from "../ui/parts.js";
import { compression, indexLink, status } from "./summary.js";

const number = (title, cell) => ({ title, cell, look: "number" });
const ifTrained = (show) => (index) => (index.model ? show(index) : h("span.quiet", "–"));

const COLUMNS = [
  { title: "Name", cell: ({ name }) => h("a.name", { href: indexLink(name) }, name) },
  { title: "State", cell: status },
  { title: "Metric", cell: (index) => index.metric },
  number("Dimension", (index) => count(index.dimension)),
  number("Rows", (index) => count(index.count)),
  number("Size", (index) => bytes(index.bytes)),
  number("Compression", ifTrained(compression)),
  number(
    "Recall@10",
    ifTrained(({ model }) => (model.recall === null ? "unknown" : percent(model.recall))),
  ),
  number("Actions", ({ name }) => h("a", { href: indexLink(name, "/search") }, "Search")),
];

function render({ indexes }) {
  if (indexes.length)
    return h(
      "div.card",
      table("Indexes", COLUMNS, indexes, ({ name }) => name),
    );
  return empty(
    "No indexes yet",
    h("p", "Create one here and upload a file, or do both from a terminal:"),
    h("pre", "nearkin import docs embeddings.parquet"),
  );
}

export const indexesPage = ({ signal }) => [
  heading("Indexes", null, button("New index", createIndex, "primary")),
  live({
    load: () => get("v1/indexes", signal),
    render,
    isBusy: ({ indexes }) => indexes.some((index) => index.pending_jobs),
    signal,
  }),
];
