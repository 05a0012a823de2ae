"""qdrant-client, both as it waits and as it is awaited."""

import asyncio
import inspect

from qdrant_client import AsyncQdrantClient, QdrantClient
from qdrant_client import models as m
from texts import DIMENSION, KEY, TEXTS, URL, dense


async def done(result):
    return await result if inspect.isawaitable(result) else result


async def use(client, name):
    async def nearest(text, **options):
        found = await done(client.query_points(name, dense(text), limit=1, **options))
        return found.points[0]

    await done(client.create_collection(name, m.VectorParams(size=DIMENSION, distance="Cosine")))
    points = [m.PointStruct(id=n, vector=dense(t), payload=TEXTS[t]) for n, t in enumerate(TEXTS)]
    await done(client.upsert(name, points))
    best = await nearest("red car")
    assert (best.id, round(best.score, 5), best.payload) == (2, 1, TEXTS["red car"])
    bipeds = m.Filter(must=m.FieldCondition(key="legs", range=m.Range(gt=0, lt=4)))
    assert (await nearest("red car", query_filter=bipeds)).id == 1
    await done(client.delete(name, bipeds))
    await done(client.delete(name, [2]))
    assert [point.id for point in (await done(client.scroll(name)))[0]] == [0, 3]
    assert await done(client.delete_collection(name))
    await done(client.close())


asyncio.run(use(QdrantClient(URL, api_key=KEY), "sync"))
asyncio.run(use(AsyncQdrantClient(URL, api_key=KEY), "async"))
