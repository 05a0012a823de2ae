// Labelled inputs, and forms made from the schema's properties.

import { h } from "./dom.js";
import { sentence } from "./format.js";

let hints = 0;

/** The server's own descriptions mark code with backticks. */
export const prose = (text = "") =>
  text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

export function field(label, input, hint) {
  const id = `hint-${++hints}`;
  if (hint) input.setAttribute("aria-describedby", id);
  return h(
    "div.field",
    h("label", h("span", label), input),
    hint && h("small", { id }, prose(hint)),
  );
}

export const choice = (type, label, attributes) =>
  h("label.choice", h("input", { type, ...attributes }), label);

function inputFor(property, unset) {
  const { type, isRequired: required, default: usual, name } = property;
  if (type === "array") return h("textarea", { name, placeholder: "one to a line" });
  const options = type === "boolean" ? [true, false] : property.enum;
  if (!options) {
    const inputmode = { integer: "numeric", number: "decimal" }[type];
    const placeholder = required ? null : String(usual ?? unset);
    return h("input", { name, required, inputmode, placeholder, autocomplete: "off" });
  }
  const blank = usual == null && h("option", { value: "" }, unset);
  const listed = options.map((value) => h("option", { selected: value === usual }, String(value)));
  return h("select", { name, required }, blank, listed);
}

/** What does not parse stays text, for the server to refuse with its reason. */
function typed(text, { type }) {
  if (type === "boolean") return text === "true";
  if (type === "integer" && /^(0|[1-9]\d*)$/.test(text.trim())) return JSON.rawJSON(text.trim());
  return type === "number" && Number.isFinite(+text) ? +text : text;
}

/** Read as JSON `values()` or URL `parameters()`. Blanks are left out, for the server to choose. */
export function fieldsFor(properties, { unset = "automatic", initial = {} } = {}) {
  const inputs = properties.map((property) => [property, inputFor(property, unset)]);
  for (const [{ name }, input] of inputs) {
    if (initial[name] != null) input.value = [initial[name]].flat().join("\n");
  }
  const lines = (input) => input.value.split("\n").filter(Boolean);
  const filled = () => inputs.flatMap(([own, input]) => lines(input).map((text) => [own, text]));
  // A list that had values and has been emptied is sent empty.
  const lists = () =>
    inputs
      .filter(([own, input]) => own.type === "array" && (input.value || initial[own.name]?.length))
      .map(([own, input]) => [own.name, lines(input)]);
  const values = () => [...filled().map(([own, text]) => [own.name, typed(text, own)]), ...lists()];
  const fields = inputs.map(([own, input]) => field(sentence(own.name), input, own.description));
  return {
    element: h("div.fields", fields),
    values: () => Object.fromEntries(values()),
    parameters: () => new URLSearchParams(filled().map(([own, text]) => [own.name, text])),
  };
}
