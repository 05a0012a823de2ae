// From what was typed in the playground to a request.

import { isObject, parse } from "../api/json.js";

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const BASE64 = /^[a-z\d+/]+={0,2}$/i;

/** Numbers as JSON, numpy, pgvector or a spreadsheet writes them, or the API's base64. */
function readVector(text) {
  const parts = text.replace(/^[\s[("]+|[\s\])",]+$/g, "").split(/\s*,\s*|\s+/);
  const wrong = parts.findIndex((part) => !NUMBER.test(part) || !Number.isFinite(+part));
  if (wrong < 0) return parts.map(Number);
  if (parts.length === 1 && BASE64.test(parts[0])) return parts[0];
  throw new Error(`Value ${wrong + 1} of the vector is "${parts[wrong]}", which is not a number.`);
}

function readFilter(text) {
  try {
    return text.trim() ? parse(text) : {};
  } catch (error) {
    throw new Error(`The filter is not valid JSON: ${error.message}`);
  }
}

/** The filter goes as it was typed, so that the server can refuse a key that is repeated. */
export function body(fields, filter = "") {
  const members = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `"${name}": ${JSON.stringify(value)}`);
  readFilter(filter);
  if (filter.trim()) members.push(`"filter": ${filter.trim()}`);
  return `{${members.join(", ")}}`;
}

export const target = ({ by, query, words }) => ({
  ...(query && (by === "vector" ? { vector: readVector(query) } : { id: query })),
  text: words || undefined,
});

export const optional = (number) => (number ? +number : undefined);

/** The options that group, diversify and page a search, so far as they were filled in. */
export const stages = ({ group, size, diversity, after }) => ({
  group_by: group || undefined,
  group_size: optional(size),
  diversity: optional(diversity),
  after: after ? JSON.parse(after) : undefined,
});

export const order = ({ order, descending }) =>
  order ? { field: order, direction: descending ? "desc" : "asc" } : undefined;

/** The filter's text with one more condition. */
export function narrowed(text, name, value) {
  const [filter, condition] = [readFilter(text), { [name]: value }];
  const canMerge = isObject(filter) && !Object.hasOwn(filter, name);
  if (!canMerge && JSON.stringify(filter[name]) === JSON.stringify(value)) return text;
  return JSON.stringify(canMerge ? { ...filter, ...condition } : { $and: [filter, condition] });
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curl(path, json, needsKey) {
  const key = needsKey ? ' -H "Authorization: Bearer $NEARKIN_API_KEY"' : "";
  return `curl ${quoted(new URL(path, location).href)}${key} \\\n  -d ${quoted(json)}`;
}
