// Labelled inputs, and forms made from the schema's properties.

import { isObject, mergePatch, parse, parseObject, stringify } from "../api/json.js";
import { h } from "./dom.js";
import { readTarget, sentence, targetText } from "./format.js";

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

const isTarget = ({ name }) => name === "target_recall";

function inputFor(property, unset) {
  const { type, isRequired: required, default: usual, name } = property;
  if (type === "array") return h("textarea", { name, placeholder: "one to a line" });
  if (type === "object")
    return h("textarea.json", { name, placeholder: "{}", spellcheck: "false" });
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

function textOf(value, property) {
  if (isObject(value)) return Object.keys(value).length ? stringify(value, 2) : "";
  return isTarget(property) ? targetText(value) : [value].flat().join("\n");
}

const lines = (text) => text.split("\n").filter(Boolean);

/** A number that does not parse stays text, for the server to refuse with its reason. */
function valueOf(text, property) {
  const { type, name } = property;
  if (type === "array") return lines(text);
  if (type === "object") return parseObject(text, `“${sentence(name)}”`);
  if (type === "boolean") return text === "true";
  if (isTarget(property)) return readTarget(text);
  if (type === "integer" && /^\s*-?(0|[1-9]\d*)\s*$/.test(text)) return parse(text);
  return type === "number" && Number.isFinite(+text) ? +text : text;
}

/** Inputs that are read as JSON `values()`, as `changes()` to `initial`, or as URL `parameters()`.
 *
 * Blanks are left out, for the server to choose.
 */
export function fieldsFor(properties, { unset = "automatic", initial = {} } = {}) {
  const inputs = properties.map((property) => [property, inputFor(property, unset)]);
  for (const [own, input] of inputs) {
    if (initial[own.name] != null) input.value = textOf(initial[own.name], own);
  }
  const read = (chosen) =>
    Object.fromEntries(chosen.map(([own, input]) => [own.name, valueOf(input.value, own)]));

  // An emptied list or object is a change, and another blank is none.
  function changes() {
    const given = inputs.filter(([{ type }, { value }]) => value || /array|object/.test(type));
    const before = Object.fromEntries(given.map(([{ name }]) => [name, initial[name]]));
    return mergePatch(before, read(given));
  }

  const fields = inputs.map(([own, input]) => field(sentence(own.name), input, own.description));
  return {
    element: h("div.fields", fields),
    values: () => read(inputs.filter(([, input]) => input.value && !input.disabled)),
    changes,
    parameters: () =>
      new URLSearchParams(
        inputs.flatMap(([{ name }, { value }]) => lines(value).map((text) => [name, text])),
      ),
  };
}
