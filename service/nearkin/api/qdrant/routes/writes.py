from typing import Any

import msgspec
from msgspec import Raw

from nearkin.api.admission.access import Access, Scope
from nearkin.api.qdrant.bodies import Shape, Sharded, decode_each, decode_lazily, raw
from nearkin.api.qdrant.envelope import QdrantRoutes
from nearkin.api.qdrant.ids import PointId, new_id
from nearkin.api.qdrant.vectors import by_field
from nearkin.api.service import Body, Using
from nearkin.api.writing.committing import commit
from nearkin.engine import Batch, Index
from nearkin.index_record import UNNAMED
from nearkin.indexes.decoding import decode_vectors
from nearkin.indexes.writing.writer import Write

routes = QdrantRoutes("/collections/{name}/points")


class _NewPoint(Shape):
    id: PointId
    vector: Raw = raw()
    payload: Raw = raw()


class _Upsert(Sharded):
    points: Raw = raw()


@routes.add("PUT", "", Access.WRITE, Scope.NAMESPACE, _Upsert)
async def upsert_points(name: str, body: Body, service: Using) -> dict[str, Any]:
    def check(index: Index) -> Write:
        asked, record = decode_lazily(body, _Upsert), index.snapshot.index
        points = decode_each(asked.points, _NewPoint, "points", service.settings)
        place = "points[{}].vector".format
        held = [by_field(point.vector, record, place(row)) for row, point in enumerate(points)]
        vectors = decode_vectors([fields.pop(UNNAMED, b"") for fields in held], record, place)
        named = [msgspec.json.encode(fields) if fields else b"" for fields in held]
        ids, payloads = [new_id(p.id) for p in points], [p.payload for p in points]
        return index.upserting(Batch(ids, vectors, payloads, None, named))

    await commit(service, name, len(body), check)
    return {"operation_id": 0, "status": "completed"}
