// The API reference, drawn from the schema.

import { stringify } from "../api/json.js";
import { h } from "../ui/dom.js";
import { prose } from "../ui/fields.js";
import { sentence } from "../ui/format.js";
import { heading } from "../ui/parts.js";
import { loadSchema, parametersOf, propertiesOf, resolve } from "../api/schema.js";
import { trial } from "./trial.js";

const LIMITS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<" };

const listOf = (type) => (type.includes(" ") ? `(${type})[]` : `${type}[]`);

function typeOf(shape) {
  const values = shape.enum ?? ("const" in shape && [shape.const]);
  if (values) return values.map((value) => stringify(value)).join(" | ");
  if (shape.anyOf) return shape.anyOf.map(typeOf).join(" or ");
  if (shape.items) return listOf(typeOf(resolve(shape.items)));
  const limits = Object.entries(LIMITS).filter(([limit]) => limit in shape);
  const type = shape.format ?? [shape.type ?? "any"].flat()[0];
  return [type, ...limits.map(([limit, sign]) => `${sign} ${shape[limit]}`)].join(" ");
}

function propertyList(properties, isRequest) {
  const item = (property) => {
    const inner = property.items ? resolve(property.items) : property;
    const usual = property.default != null && `default ${stringify(property.default)}`;
    const notes = [typeOf(property), property.place && `in the ${property.place}`, usual];
    return h(
      "li",
      h("code.name", property.name),
      h("span.quiet", notes.filter(Boolean).join(" · ")),
      isRequest && property.isRequired && h("span.required", "required"),
      h("p", prose(property.description ?? inner.description)),
      propertyList(propertiesOf(inner), isRequest),
    );
  };
  return properties.length > 0 && h("ul.properties", properties.map(item));
}

const bodies = (content = {}, isRequest = false) =>
  Object.entries(content).map(([type, { schema = {} }]) => {
    if (type !== "application/json") return h("p.quiet", "Bytes, as ", h("code", type));
    const { description } = resolve(schema);
    return [
      description && h("p", prose(description)),
      propertyList(propertiesOf(schema), isRequest),
    ];
  });

function route({ method, path, operation }) {
  const request = [
    operation.parameters && [h("h3", "Parameters"), propertyList(parametersOf(operation), true)],
    operation.requestBody && [h("h3", "Body"), bodies(operation.requestBody.content, true)],
  ];
  const answers = Object.entries(operation.responses).filter(([status]) => status < "4");
  const answer = ([status, { description, content }]) => [
    h("h3", `${status} `, h("span.quiet", description)),
    bodies(content),
  ];
  return h(
    "details.route",
    h(
      "summary",
      h(`span.method.${method}`, method.toUpperCase()),
      h("code", path),
      h("span.quiet", sentence(operation.summary.toLowerCase())),
    ),
    h(
      "div.stack",
      operation.description && h("p", prose(operation.description)),
      h("div.sides", h("div", request), h("div", answers.map(answer))),
      trial(method.toUpperCase(), path, operation),
    ),
  );
}

export async function referencePage() {
  const { info, paths } = await loadSchema();
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ method, path, operation })),
  );
  const groups = Map.groupBy(routes, ({ operation }) => operation.tags?.[0] ?? "other");
  const introduction =
    `Nearkin ${info.version}, from \`/openapi.json\`. ` +
    'A key goes in `Authorization: Bearer KEY`. Every error is `{"error": {"code", "message"}}`.';
  return [
    heading("API reference", prose(introduction)),
    [...groups].map(([tag, group]) => [h("h2", sentence(tag)), h("div.card", group.map(route))]),
  ];
}
