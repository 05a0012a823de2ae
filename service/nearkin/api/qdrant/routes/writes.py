"""Qdrant's routes that write points."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from nearkin.api.admission.access import Access, Scope
from nearkin.api.qdrant.envelope import QdrantRoutes
from nearkin.api.qdrant.operations import Operations, Points, Selection, UpdateBatch
from nearkin.api.service import Body, Using
from nearkin.api.writing.committing import commit
from nearkin.engine import Index
from nearkin.errors import NotFound
from nearkin.indexes.writing.changes import Decide
from nearkin.indexes.writing.writer import Write

routes = QdrantRoutes("/collections/{name}/points")

# Whether or not a request waits, it is answered once its write is durable and searchable.
COMPLETED = {"operation_id": 0, "status": "completed"}


def _declare(
    method: str, path: str, shape: type[Struct], translate: Callable[[Operations, bytes], Decide]
) -> None:
    async def write(name: str, body: Body, service: Using) -> Any:
        operations: Operations

        def check(index: Index) -> Write:
            nonlocal operations
            return Write(translate(operations := Operations(index, service.settings), body))

        # What a filter means depends on the text indexes, which another process may have changed.
        await commit(service, name, len(body), check, may_lag=b'filter"' not in body)
        if operations.missing is not None:
            raise NotFound(f"No point with id {operations.missing} found")
        return [COMPLETED] * operations.count if shape is UpdateBatch else COMPLETED

    write.__name__ = translate.__name__
    routes.add(method, path, Access.WRITE, Scope.NAMESPACE, shape)(write)


_declare("PUT", "", Points, Operations.upsert)
_declare("POST", "/delete", Selection, Operations.delete)
_declare("POST", "/payload", Selection, Operations.set_payload)
_declare("PUT", "/payload", Selection, Operations.overwrite_payload)
_declare("POST", "/payload/delete", Selection, Operations.delete_payload)
_declare("POST", "/payload/clear", Selection, Operations.clear_payload)
_declare("PUT", "/vectors", Points, Operations.update_vectors)
_declare("POST", "/vectors/delete", Selection, Operations.delete_vectors)
_declare("POST", "/batch", UpdateBatch, Operations.batch)
