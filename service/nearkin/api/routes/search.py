from fastapi import Response
from msgspec import Raw
from starlette.concurrency import run_in_threadpool

from nearkin._native import InMemoryOnly
from nearkin.api.admission.access import Access, Scope
from nearkin.api.admission.capacity import current_share
from nearkin.api.bodies import wire
from nearkin.api.bodies.encoding import Encoder, respond
from nearkin.api.bodies.structs import decode_body
from nearkin.api.routing import Routes, Rows
from nearkin.api.service import Body, Using
from nearkin.api.transport.disconnect import StopIfGone
from nearkin.arrays import Floats
from nearkin.engine import Hits, Index, Query
from nearkin.engine.index import Prepared
from nearkin.engine.search import check_batch
from nearkin.index_record import IndexRecord
from nearkin.indexes.decoding import decode_vectors
from nearkin.indexes.recall import Recall
from nearkin.settings import Settings

routes = Routes("search", prefix="/v1/indexes/{name}")

_SMALL_BODY_BYTES = 2**17
_NO_VECTOR = Raw(), Raw(b"null")


class _SingleSearch:
    """A search that runs on the event loop if it is cheap, since a hop to a thread costs more."""

    __slots__ = ("_body", "_hits", "_index", "_limits", "_prepared")

    def __init__(self, index: Index, body: bytes, limits: Settings) -> None:
        self._index, self._body, self._limits = index, body, limits
        self._prepared: Prepared | None = None
        self._hits: Hits | None = None

    def at_once(self) -> bytes | None:
        if len(self._body) <= _SMALL_BODY_BYTES and not self._limits.ray_address:
            with InMemoryOnly():  # so the loop never waits for the disk
                self._hits = hits = self._prepare().run_if_cheap()
                if hits and hits.rows.is_in_memory():
                    return Encoder(False, self._limits).hits(hits)
        return None

    def finish(self) -> bytes:
        """Whatever `at_once` left to do."""
        prepared = self._prepared or self._prepare()
        encoder = Encoder(prepared.query.options.include_vector, self._limits)
        return encoder.hits(self._hits or prepared.run_single())

    def _prepare(self) -> Prepared:
        asked, vectors, named = decode_body(self._body, wire.Search, self._limits), None, None
        has_vector = asked.vector not in _NO_VECTOR
        if has_vector and asked.using:
            named = [asked.vector]
        elif has_vector:
            vectors = decode_vectors([asked.vector], self._index.snapshot.index, "vector".format)
        self._prepared = self._index.prepare(Query.single(asked, vectors, named))
        return self._prepared


@routes.add(
    "POST",
    "/search",
    Access.READ,
    lane=None,
    scope=Scope.NAMESPACE,
    body=Rows(wire.Search),
    answer=wire.Hits,
    direct=True,
    at_once=lambda index, body, limits: _SingleSearch(index, body, limits).at_once(),
)
async def search(name: str, body: Body, service: Using) -> bytes:
    """The k best rows, by distance or score and then id; or their groups, or a diverse choice."""
    index = service.engine.index_at(await service.snapshots.current(name))
    if answer := (single := _SingleSearch(index, body, service.settings)).at_once():
        return answer
    async with service.lanes["search"]:
        return await run_in_threadpool(single.finish)


@routes.add(
    "POST",
    "/search/batch",
    Access.READ,
    lane="read",
    scope=Scope.NAMESPACE,
    body=Rows(wire.BatchSearch),
    answer=wire.Results,
)
def search_batch(name: str, body: Body, service: Using, stop_if_gone: StopIfGone) -> Response:
    """Many queries with the same options, against one state of the index."""
    index, limits = service.engine.index(name), service.settings
    asked = decode_body(body, wire.BatchSearch, limits)
    dense, named = (None, asked.vectors) if asked.using else (asked.vectors, None)
    vectors = _decode_queries(dense, asked.k, "vectors[{}]", index.snapshot.index, limits)
    prepared = index.prepare(Query(asked, vectors, asked.ids, named=named, texts=asked.texts))
    current_share.get().take(prepared.bytes_to_load)
    encoder = Encoder(asked.include_vector, limits)
    return respond(wire.Results([]), list(map(encoder.hits, prepared.run(stop_if_gone))))


@routes.add(
    "POST",
    "/recall",
    Access.READ,
    lane="read",
    scope=Scope.NAMESPACE,
    body=Rows(wire.RecallCheck),
    answer=Recall,
)
def check_recall(name: str, body: Body, service: Using, stop_if_gone: StopIfGone) -> Response:
    """Measures a search with these options against exact search.

    With no queries, uses stored rows that the model was not trained on, each without itself.
    """
    index, limits = service.engine.index(name), service.settings
    asked = decode_body(body, wire.RecallCheck, limits)
    field = index.snapshot.index.chosen(asked.using)
    queries = _decode_queries(asked.queries, asked.k, "queries[{}]", field, limits)
    return respond(index.recall(asked, queries, stop_if_gone))


def _decode_queries(
    raws: list[Raw] | None, k: int, name: str, field: IndexRecord, limits: Settings
) -> Floats | None:
    if raws is None:
        return None
    check_batch(len(raws), k, limits)  # now, so that the refusal does not wait for the decoding
    return decode_vectors(raws, field, name.format)
