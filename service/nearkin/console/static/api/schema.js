// Reads the server's OpenAPI schema, from which the forms and the reference are drawn.

import { get } from "./api.js";

let loaded = null;

/** Everything below needs this to have finished. */
export const loadSchema = async () => (loaded ??= await get("openapi.json"));

/** Follows a reference, and takes "X or null" as X: leaving a field out means the same as null. */
export function resolve(shape) {
  const { $ref, anyOf, ...own } = shape;
  if ($ref) return { ...own, ...loaded.components.schemas[$ref.split("/").pop()] };
  if (!anyOf) return shape;
  const choices = anyOf.filter((choice) => choice.type !== "null").map(resolve);
  return choices.length === 1 ? { ...own, ...choices[0] } : { ...own, anyOf: choices };
}

/** An object's fields, each as its resolved shape with `name` and `isRequired`. */
export function propertiesOf(shape) {
  const { properties = {}, required = [] } = resolve(shape);
  return Object.entries(properties).map(([name, property]) => ({
    ...resolve(property),
    name,
    isRequired: required.includes(name),
  }));
}

/** An operation's parameters in the same form, with their `place`: path, query or header. */
export const parametersOf = (operation) =>
  (operation.parameters ?? []).map(({ name, schema, required, in: place }) => ({
    ...resolve(schema),
    name,
    place,
    isRequired: required,
  }));

export const componentFields = (name) => propertiesOf(loaded.components.schemas[name]);
export const routeParameters = (method, path) => parametersOf(loaded.paths[path][method]);
