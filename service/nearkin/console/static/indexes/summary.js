// What is said of an index wherever it appears.

import { h } from "../ui/dom.js";
import { counted, figure } from "../ui/format.js";
import { badge, heading } from "../ui/parts.js";
import { denseVectors } from "./vectors.js";

export const indexLink = (name, page = "") => `#/indexes/${name}${page}`;

export const vectorBytes = (index) => 4 * index.dimension;
export const compression = (index) => `${figure(vectorBytes(index) / index.model.code_bytes)}×`;

export function status(index) {
  if (index.last_error?.state === "failed") return badge("upkeep failing", "failed");
  if (index.last_error?.retry_at) return badge("upkeep put off", "running");
  if (index.pending_jobs) return badge("working", "running");
  if (denseVectors(index).some(({ model }) => model)) return badge("trained", "succeeded");
  return badge(index.count ? "exact search" : "empty");
}

export function indexHeading(index, page, ...actions) {
  const aliases = index.aliases.length ? ` · also called ${index.aliases.join(", ")}` : "";
  const fields = [
    index.dimension && `${counted(index.dimension, "dimension")} · ${index.metric}`,
    ...Object.entries(index.vectors).map(([name, { sparse, dimension, metric }]) =>
      sparse ? `sparse ${name}` : `${name}: ${counted(dimension, "dimension")}, ${metric}`,
    ),
    index.text_fields.length > 0 && `words from ${index.text_fields.join(", ")}`,
  ];
  const detail = fields.filter(Boolean).join(" · ") + aliases;
  const tab = (label, path) =>
    h("a", { href: indexLink(index.name, path), "aria-current": label === page && "page" }, label);
  const tabs = [tab("Overview"), tab("Search", "/search"), tab("Namespaces", "/namespaces")];
  return h(
    "div",
    heading(index.name, detail, actions),
    h("nav.tabs.ruled", { "aria-label": "Index" }, tabs),
  );
}
