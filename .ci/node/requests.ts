// Bodies that the generated types must accept, and mistakes that they must catch. It is not run.

import type { components } from "./nearkin.js";

type Schemas = components["schemas"];

const filter = {
  $id: { $prefix: "readme#" },
  $not: { $and: [{ "a.b": null }, { tags: { $all: ["x", 1, true] } }] },
  time: { $gte: "2024-05-01T00:00:00Z", $not: { $in: [[1], { whole: "object" }] } },
};
const metadata = { text: "", number: 1.5, none: null, list: [1, [{}]], inner: { a: { b: true } } };
const sparse = { indices: [1], values: [0.5] };

export const accepted = [
  { name: "a", metadata, vectors: { image: { dimension: 2 } } } satisfies Schemas["NewIndex"],
  { metadata } satisfies Schemas["IndexChanges"],
  { items: [{ id: 1, vectors: { sparse }, metadata }], delete: { filter } } satisfies Schemas["Upsert"],
  { items: [{ id: "a", metadata }] } satisfies Schemas["Update"],
  { filter, metadata } satisfies Schemas["Update"],
  { filter } satisfies Schemas["Delete"],
  { ids: ["a"] } satisfies Schemas["Fetch"],
  { filter: null } satisfies Schemas["Matching"],
  { filter, field: "tags" } satisfies Schemas["FacetRequest"],
  { filter, order_by: { field: "time" } } satisfies Schemas["Listing"],
  { filter, queries: [{ text: "sea" }], after: { id: "a", score: 1 } } satisfies Schemas["Search"],
  { filter, vectors: [[1, 0], "AACAPwAAAAA="] } satisfies Schemas["BatchSearch"],
  { filter } satisfies Schemas["RecallCheck"],
  {} satisfies Schemas["TrainingRequest"],
  { candidates: [{ bits: 4 }] } satisfies Schemas["Comparison"],
  { access: "read" } satisfies Schemas["KeyRequest"],
];

export const refused: Schemas["Search"][] = [
  // @ts-expect-error: a filter is an object
  { filter: "year > 2000" },
  // @ts-expect-error: a field with a default keeps its type
  { k: "ten" },
  // @ts-expect-error: there is no such field
  { top_k: 10 },
];
