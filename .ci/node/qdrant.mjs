// Qdrant's JavaScript client writes, filters, searches and deletes.

import assert from "node:assert/strict";
import { QdrantClient } from "@qdrant/js-client-rest";

const client = new QdrantClient({ url: process.env.QDRANT_URL, apiKey: process.env.QDRANT_API_KEY });
const name = "from-node";
const ids = (points) => points.map((point) => point.id);

await client.createCollection(name, { vectors: { size: 2, distance: "Euclid" } });
await client.upsert(name, {
  wait: true,
  points: [1, 2, 10].map((id) => ({ id, vector: [3 * id, 4 * id], payload: { odd: id % 2 > 0 } })),
});
assert.equal((await client.getCollection(name)).points_count, 3);

const { points } = await client.query(name, { query: [0, 0], limit: 2 });
assert.deepEqual(points.map((point) => [point.id, point.score]), [[1, 5], [2, 10]]);
const filter = { must: [{ key: "odd", match: { value: false } }] };
assert.deepEqual(ids(await client.search(name, { vector: [0, 0], filter })), [2, 10]);

await client.delete(name, { points: [2] });
assert.deepEqual(ids((await client.scroll(name)).points), [1, 10]);
await client.delete(name, { filter });
assert.equal((await client.count(name)).count, 1);
assert.ok(await client.deleteCollection(name));
await assert.rejects(client.getCollection(name), { status: 404 });
