// From what was typed in the playground to a request.

import { parseObject, stringify } from "../api/json.js";
import { readVector } from "./vector.js";

const readFilter = (text) => parseObject(text, "The filter");

/** The filter goes as it was typed, so that the server can refuse a key that is repeated. */
export function body(fields, filter = "") {
  const members = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `"${name}": ${stringify(value)}`);
  readFilter(filter);
  if (filter.trim()) members.push(`"filter": ${filter.trim()}`);
  return `{${members.join(", ")}}`;
}

export const target = ({ by, query, using, words }) => ({
  ...(query && (by === "vector" ? { vector: readVector(query) } : { id: query })),
  using: (query && using) || undefined,
  text: words || undefined,
});

const optional = (number) => (number ? +number : undefined);

/** The options that group, diversify and page a search, so far as they were filled in. */
export const stages = ({ group, size, diversity, cursor }) => ({
  group_by: group || undefined,
  group_size: optional(size),
  diversity: optional(diversity),
  after: cursor ? parseObject(cursor, "The page in the address") : undefined,
});

export const order = ({ order, descending }) =>
  order ? { field: order, direction: descending ? "desc" : "asc" } : undefined;

/** The filter's text with one more condition. What was typed stays as it is. */
export function narrowed(text, name, value) {
  const [filter, condition] = [readFilter(text), `${stringify(name)}: ${stringify(value)}`];
  if (!Object.keys(filter).length) return `{${condition}}`;
  if (!Object.hasOwn(filter, name)) return `${text.trim().slice(0, -1)}, ${condition}}`;
  if (stringify(filter[name]) === stringify(value)) return text;
  return `{"$and": [${text.trim()}, {${condition}}]}`;
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curl(path, json, needsKey) {
  const key = needsKey ? ' -H "Authorization: Bearer $NEARKIN_API_KEY"' : "";
  return `curl ${quoted(new URL(path, location).href)}${key} \\\n  -d ${quoted(json)}`;
}
