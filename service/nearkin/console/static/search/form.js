// The playground's form. An input's name is also its key in the address.

import { denseVectors } from "../indexes/vectors.js";
import { h } from "../ui/dom.js";
import { choice, field } from "../ui/fields.js";
import { targetText } from "../ui/format.js";

function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

const text = (name, placeholder) =>
  h("textarea", { name, placeholder, spellcheck: "false", onkeydown: submitOnEnter });
const line = (name, placeholder) => h("input", { name, placeholder, spellcheck: "false" });
const number = (name, limits) => h("input", { name, type: "number", ...limits });

function vectorFields(index) {
  const named = Object.keys(index.vectors).map((name) => h("option", name));
  const unnamed = index.dimension && h("option", { value: "" }, "the unnamed one");
  const by = (value, label) => choice("radio", label, { name: "by", value });
  return [
    h("fieldset.switch", h("legend", "Search by"), by("id", "Stored id"), by("vector", "Vector")),
    field("Query", text("query", "Leave empty to browse the rows")),
    named.length > 0 && field("Which vector", h("select", { name: "using" }, unnamed, named)),
  ];
}

/** What is asked when the address says nothing. */
export const defaultsFor = (index) => ({
  by: "id",
  k: "10",
  using: index.dimension ? "" : (Object.keys(index.vectors)[0] ?? ""),
});

export function searchForm(index, onsubmit) {
  const hasVectors = index.dimension || Object.keys(index.vectors).length > 0;
  const targets = denseVectors(index).flatMap(({ target_recall }) => target_recall ?? []);
  const recall = line("recall", new Set(targets).size === 1 ? targetText(targets[0]) : "its own");
  const words = field(
    "Words",
    text("words", `In ${index.text_fields.join(", ")}`),
    hasVectors && "Alone, or fused with the query above",
  );
  const diversity = number("diversity", { min: 0, max: 1, step: "any", placeholder: 0 });
  return h(
    "form.card.query",
    { onsubmit },
    hasVectors && vectorFields(index),
    index.text_fields.length > 0 && words,
    field("Namespace", line("namespace", "default")),
    field(
      "Filter",
      text("filter", '{"year": {"$gte": 2020}}'),
      "`$eq $ne $gt $gte $lt $lte $in $nin $all $size $elemMatch $prefix $text $exists $and $or $not $id`",
    ),
    h(
      "div.fields",
      field("Neighbours", number("k", { min: 1, required: true })),
      targets.length > 0 && field("Target recall", recall),
    ),
    h(
      "div.fields",
      field("Group by", line("group", "A field")),
      field("Rows per group", number("size", { min: 1, placeholder: 1 })),
      denseVectors(index).length > 0 && field("Diversity", diversity),
    ),
    targets.length > 0 && choice("checkbox", "Check against exact search", { name: "check" }),
    h(
      "div.fields",
      field("Order rows by", line("order", "A field")),
      field("Count values of", line("facet", "A field")),
    ),
    choice("checkbox", "Greatest value first", { name: "descending" }),
    h("button.primary", "Search"),
  );
}

export function fillIn(form, asked) {
  for (const input of form.querySelectorAll("[name]")) {
    const value = asked[input.name] ?? "";
    if (input.type === "checkbox") input.checked = Boolean(value);
    else if (input.type === "radio") input.checked = input.value === value;
    else input.value = value;
  }
}
