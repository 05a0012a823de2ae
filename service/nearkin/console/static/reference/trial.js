// A form that sends one of the reference's requests, and shows the answer.

import { jsonOf, save, send, textOf } from "../api/api.js";
import { stringify } from "../api/json.js";
import { parametersOf, propertiesOf, resolve } from "../api/schema.js";
import { openForm } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";
import { field, fieldsFor } from "../ui/fields.js";
import { bytes } from "../ui/format.js";
import { badge, button, problem, submitButton } from "../ui/parts.js";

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
  return h("textarea", { spellcheck: "false" }, stringify(skeleton(resolve(json.schema))));
}

function shown(answer) {
  const status = badge(String(answer.status), answer.status < 300 ? "succeeded" : "failed");
  if (answer.getResponseHeader("Content-Disposition")) {
    const label = `Save the file (${bytes(answer.response.byteLength)})`;
    return h(
      "div.measure",
      status,
      button(label, () => save(answer), "small"),
    );
  }
  const json = jsonOf(answer);
  let text = json ? stringify(json, 2) : textOf(answer);
  if (text.length > LONGEST_ANSWER) text = `${text.slice(0, LONGEST_ANSWER)}… (cut short)`;
  return [h("p", status), text && h("pre", text)];
}

function pathOf(template, parameters) {
  const path = template.slice(1).replace(/{(\w+)}/g, (_, name) => {
    const value = parameters.get(name);
    parameters.delete(name);
    return encodeURIComponent(value);
  });
  return parameters.size ? `${path}?${parameters}` : path;
}

function confirmDeletion(method, path, body, proceed) {
  const { pathname, search } = new URL(path, location);
  openForm({
    title: "Delete for good?",
    content: [
      h("p", "This request goes to the real server, and cannot be undone."),
      h("pre", `${method} ${pathname}${search}`, body && `\n${body}`),
    ],
    action: "Delete",
    look: "danger",
    submit: () => void proceed(),
  });
  // Close takes the focus, so that a second Enter deletes nothing.
  document.querySelector("dialog[open] button").focus();
}

export function trial(method, template, operation) {
  const deletes = method === "DELETE" || template.endsWith("/delete");
  const fields = fieldsFor(parametersOf(operation).filter(({ place }) => place !== "header"));
  const input = operation.requestBody && bodyInput(operation.requestBody.content);
  const output = h("div.outcome.stack", { role: "status" });
  const submit = submitButton(`Send ${method}`, deletes ? "danger" : "primary");

  // One request at a time, so the answer that is shown is always that of the latest.
  async function request(path, body) {
    const waiting = new AbortController();
    const stop = () => waiting.abort(new Error("The server may still carry out the request."));
    submit.ariaDisabled = "true";
    patch(
      output,
      h("div.measure", badge("waiting", "running"), button("Stop waiting", stop, "small")),
    );
    patch(output, await send(method, path, { body, signal: waiting.signal }).then(shown, problem));
    submit.ariaDisabled = null;
  }

  function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    const [path, body] = [pathOf(template, fields.parameters()), input?.files?.[0] ?? input?.value];
    if (deletes) confirmDeletion(method, path, body, () => request(path, body));
    else request(path, body);
  }

  // A key that is held down sends once.
  const onkeydown = ({ key, repeat, target }) =>
    !(repeat && key === "Enter" && target.localName !== "textarea");
  const content = [fields.element, input && field("Body", input), h("div", submit), output];
  return h("form.stack.trial", { onsubmit, onkeydown }, h("h3", "Try it on this server"), content);
}
