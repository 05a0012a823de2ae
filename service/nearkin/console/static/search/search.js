// The search playground. What is asked lives in the address, so Back, reload and links all work.

import { get, indexPath } from "../api/api.js";
import { h, patch } from "../ui/dom.js";
import { choice, field } from "../ui/fields.js";
import { problem } from "../ui/parts.js";
import { narrowed } from "./query.js";
import { facets, hits, rows } from "./results.js";
import { indexHeading, indexLink } from "../indexes/summary.js";

const DEFAULTS = {
  by: "id",
  query: "",
  words: "",
  namespace: "",
  filter: "",
  k: "10",
  recall: "",
  group: "",
  size: "",
  diversity: "",
  check: "",
  order: "",
  descending: "",
  facet: "",
};

const readAddress = () => ({
  ...DEFAULTS,
  ...Object.fromEntries(new URLSearchParams(location.hash.replace(/^[^?]*/, ""))),
});

function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

function searchForm(index, onsubmit) {
  const text = (name, placeholder) =>
    h("textarea", { name, placeholder, spellcheck: "false", onkeydown: submitOnEnter });
  const number = (name, limits) => h("input", { name, type: "number", ...limits });
  const fieldName = (name) => h("input", { name, placeholder: "A field", spellcheck: "false" });
  const by = (value, label) => choice("radio", label, { name: "by", value });
  const recall = number("recall", {
    min: 0,
    max: 1,
    step: "any",
    placeholder: index.target_recall,
  });
  const hasVectors = index.dimension !== null && index.target_recall !== null;
  const dense = [
    h("fieldset.switch", h("legend", "Search by"), by("id", "Stored id"), by("vector", "Vector")),
    field("Query", text("query", "Leave empty to browse the rows")),
  ];
  const words = field(
    "Words",
    text("words", `In ${index.text_fields.join(", ")}`),
    index.dimension && "Alone, or fused with the query above",
  );
  return h(
    "form.card.query",
    { onsubmit },
    index.dimension && dense,
    index.text_fields.length > 0 && words,
    field("Namespace", h("input", { name: "namespace", placeholder: "default" })),
    field(
      "Filter",
      text("filter", '{"year": {"$gte": 2020}}'),
      "`$eq $ne $gt $gte $lt $lte $in $nin $all $prefix $text $text $exists $and $or $not $id`",
    ),
    h(
      "div.fields",
      field("Neighbours", number("k", { min: 1, required: true })),
      hasVectors && field("Target recall", recall),
    ),
    h(
      "div.fields",
      field("Group by", fieldName("group")),
      field("Rows per group", number("size", { min: 1, placeholder: 1 })),
      field("Diversity", number("diversity", { min: 0, max: 1, step: "any", placeholder: 0 })),
    ),
    hasVectors && choice("checkbox", "Check against exact search", { name: "check" }),
    h(
      "div.fields",
      field("Order rows by", fieldName("order")),
      field("Count values of", fieldName("facet")),
    ),
    choice("checkbox", "Greatest value first", { name: "descending" }),
    h("button.primary", "Search"),
  );
}

export async function searchPage({ name, signal }) {
  const index = await get(indexPath(name), signal);
  const [page, output] = [indexLink(name, "/search"), h("div.stack")];
  let running = null;

  function address(asked) {
    const chosen = Object.entries(asked).filter(([key, value]) => value && value !== DEFAULTS[key]);
    return `${page}?${new URLSearchParams(chosen)}`;
  }

  function go(asked) {
    if (address(asked) !== location.hash) history.pushState(null, "", address(asked));
    run();
  }

  const typed = () => Object.fromEntries(new FormData(form));
  const form = searchForm(index, (event) => {
    event.preventDefault();
    go(typed());
  });
  const links = {
    linkTo: (id) =>
      address({ ...readAddress(), by: "id", query: id, words: "", cursor: "", after: "" }),
    turnTo: (cursor) => go({ ...readAddress(), cursor }),
    continueAfter: (hit) =>
      go({ ...readAddress(), after: hit && JSON.stringify(hit, ["distance", "score", "id"]) }),
    narrow: (field, value) =>
      go({ ...typed(), filter: narrowed(readAddress().filter, field, value) }),
  };

  async function run() {
    if (location.hash.split("?")[0] !== page) return;
    running?.abort();
    const mine = (running = new AbortController());
    const asked = readAddress();
    for (const key in DEFAULTS) {
      const input = form.elements[key];
      if (input) input[input.type === "checkbox" ? "checked" : "value"] = asked[key];
    }
    output.ariaBusy = "true";
    const answer = asked.query || asked.words ? hits : rows;
    const answers = asked.facet ? [facets, answer] : [answer];
    const content = await Promise.all(
      answers.map((each) => each(indexPath(name), asked, links, mine.signal).catch(problem)),
    );
    if (mine.signal.aborted) return;
    patch(output, content);
    output.ariaBusy = null;
  }

  addEventListener("hashchange", run, { signal });
  run();
  return [indexHeading(index, "Search"), h("div.playground", form, output)];
}
