// Creates an index, writes to it and searches it, with types that come from the server's schema.
// docs/typescript.md says how to generate nearkin.d.ts, and how to run this.

import createClient from "openapi-fetch";
import type { components, paths } from "./nearkin.js";

type Schemas = components["schemas"];

const { NEARKIN_URL = "http://127.0.0.1:8000", NEARKIN_API_KEY } = process.env;
const client = createClient<paths>({
  baseUrl: NEARKIN_URL,
  headers: NEARKIN_API_KEY ? { Authorization: `Bearer ${NEARKIN_API_KEY}` } : {},
});

/** The body of an answer. A refusal is thrown, with the server's reason. */
async function answer<T>(call: Promise<{ data?: T; error?: Schemas["Error"] }>): Promise<T> {
  const { data, error } = await call;
  if (data === undefined) throw new Error(error?.error.message ?? "the answer is empty");
  return data;
}

const path = { name: "books" };

const settings = { name: path.name, dimension: 3, exist_ok: true };
await answer(client.POST("/v1/indexes", { body: settings }));

const items: Schemas["NewItem"][] = [
  { id: "moby", vector: [1, 0, 0], metadata: { year: 1851, tags: ["sea"] } },
  { id: "jim", vector: [0.8, 0.6, 0], metadata: { year: 1900, tags: ["sea", "honour"] } },
  { id: "emma", vector: [0, 0, 1], metadata: { year: 1815, author: { name: "Austen" } } },
];
await answer(client.POST("/v1/indexes/{name}/vectors", { params: { path }, body: { items } }));

const filter = { $or: [{ tags: "sea", year: { $gte: 1900 } }, { "author.name": "Austen" }] };
const { hits } = await answer(
  client.POST("/v1/indexes/{name}/search", {
    params: { path },
    body: { vector: [1, 0, 0], filter },
  }),
);
for (const hit of hits) console.log(hit.id, hit.metadata?.year);

const job = await answer(
  client.POST("/v1/indexes/{name}/compact", { params: { path, query: { wait: 120 } } }),
);
console.log(job.kind, job.state);
