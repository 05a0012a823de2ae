// A form that sends one of the reference's requests, and shows the answer.

import { isJson, send } from "../api/api.js";
import { h, patch } from "../ui/dom.js";
import { field, fieldsFor } from "../ui/fields.js";
import { parse } from "../api/json.js";
import { badge, problem } from "../ui/parts.js";
import { parametersOf, propertiesOf, resolve } from "../api/schema.js";

const LONGEST_ANSWER = 100_000;

/** A body with just the required fields, to be filled in. */
function skeleton(shape) {
  if (shape.anyOf) return skeleton(shape.anyOf[0]);
  if (shape.items) return [skeleton(resolve(shape.items))];
  if (shape.type !== "object") return shape.type === "string" ? "" : (shape.minimum ?? 0);
  const required = propertiesOf(shape).filter(({ isRequired }) => isRequired);
  return Object.fromEntries(required.map((property) => [property.name, skeleton(property)]));
}

function bodyInput(content) {
  const json = content["application/json"];
  if (!json) return h("input", { type: "file", required: true });
  return h("textarea", { spellcheck: "false" }, JSON.stringify(skeleton(resolve(json.schema))));
}

function shown(answer) {
  const type = answer.getResponseHeader("Content-Type") ?? "";
  let text = answer.responseText;
  if (text && isJson(answer)) text = JSON.stringify(parse(text), null, 2);
  else if (text && !type.startsWith("text/")) text = `(a file of type ${type})`;
  if (text.length > LONGEST_ANSWER) text = `${text.slice(0, LONGEST_ANSWER)}… (cut short)`;
  const status = badge(String(answer.status), answer.status < 300 ? "succeeded" : "failed");
  return [h("p", status), text && h("pre", text)];
}

export function trial(method, template, operation) {
  const fields = fieldsFor(parametersOf(operation).filter(({ place }) => place !== "header"));
  const input = operation.requestBody && bodyInput(operation.requestBody.content);
  const output = h("div.outcome.stack", { role: "status" });

  async function onsubmit(event) {
    event.preventDefault();
    const parameters = fields.parameters();
    const path = template.slice(1).replace(/{(\w+)}/g, (_, name) => {
      const value = parameters.get(name);
      parameters.delete(name);
      return encodeURIComponent(value);
    });
    const body = input?.files?.[0] ?? input?.value;
    patch(output, await send(method, `${path}?${parameters}`, { body }).then(shown, problem));
  }

  const submit = h(`button.${method === "DELETE" ? "danger" : "primary"}`, `Send ${method}`);
  const content = [fields.element, input && field("Body", input), h("div", submit), output];
  return h("form.stack.trial", { onsubmit }, h("h3", "Try it on this server"), content);
}
