// An index's namespaces, each of which can be browsed or deleted.

import { call, get, indexPath } from "../api/api.js";
import { closeForms, openForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field } from "../ui/fields.js";
import { count, counted } from "../ui/format.js";
import { live, refresh } from "../ui/live.js";
import { pager } from "../ui/pager.js";
import { button, empty, table } from "../ui/parts.js";
import { indexHeading, indexLink } from "./summary.js";

const PAGE_ROWS = 50;

const shown = ({ name }) => name || "(default)";

export async function namespacesPage({ name: indexName, signal }) {
  const index = await get(indexPath(indexName), signal);
  const path = (query) => `${indexPath(indexName)}/namespaces?${new URLSearchParams(query)}`;
  let cursors = []; // those that led to the page that is shown
  const turnTo = (next) => {
    cursors = next;
    refresh();
  };
  const prefix = h("input", { name: "prefix", oninput: () => turnTo([]), autocomplete: "off" });
  const load = () =>
    get(path({ prefix: prefix.value, cursor: cursors.at(-1) ?? "", limit: PAGE_ROWS }), signal);

  const confirmDeletion = (namespace) =>
    openForm({
      title: `Delete the namespace ${shown(namespace)}`,
      content: h("p", `This removes its ${counted(namespace.count, "row")} for good.`),
      action: "Delete",
      look: "danger",
      submit: (signal) => call("DELETE", path({ name: namespace.name }), { signal }),
    });

  function link(namespace) {
    const search = `/search?${new URLSearchParams({ namespace: namespace.name })}`;
    return h("a.id", { href: indexLink(indexName, search) }, shown(namespace));
  }

  function render({ namespaces, cursor }) {
    const columns = [
      { title: "Namespace", cell: link, look: "wide" },
      { title: "Rows", cell: (namespace) => count(namespace.count), look: "number" },
      { title: "", cell: (one) => button("Delete", () => confirmDeletion(one), "small") },
    ];
    return [
      namespaces.length
        ? h(
            "div.card",
            table("Namespaces", columns, namespaces, ({ name }) => name),
          )
        : empty("No namespace here has rows"),
      pager(cursors, cursor, turnTo),
    ];
  }

  return [
    indexHeading(index, "Namespaces"),
    field("Names that start with", prefix),
    live({ load, render, onGone: closeForms, signal }),
  ];
}
