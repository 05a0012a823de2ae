"""The routes that search, and the one that measures recall.

A single search takes one of three ways: `_search_at_once` for the requests that `api.shortcuts`
has taken, and otherwise `_SingleSearch`, on the event loop if it is cheap and on a thread if not.
"""

from collections.abc import Sequence

from fastapi import Response
from msgspec import Raw
from msgspec.structs import replace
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
from nearkin.engine.query import check_batch
from nearkin.engine.together import run_together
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
                return _encoded_at_once(hits, self._limits)
        return None

    def finish(self) -> bytes:
        """The answer, for a thread. It reuses whatever `at_once` has done."""
        prepared = self._prepared or self._prepare()
        encoder = Encoder(prepared.query.options.include_vector, self._limits)
        return encoder.hits(self._hits or prepared.run_single())

    def _prepare(self) -> Prepared:
        self._prepared = _prepare(self._index, [decode_body(self._body, wire.Search, self._limits)])
        return self._prepared


def _prepare(index: Index, alike: Sequence[wire.Search]) -> Prepared:
    """Prepares them as one search. Requires that they differ only in their vectors and texts."""
    asked, raws = alike[0], [one.vector for one in alike]
    if asked.vector in _NO_VECTOR:
        query = Query.single(asked, None)
    elif asked.using:
        query = Query.single(asked, None, raws)
    else:
        query = Query.single(asked, decode_vectors(raws, index.snapshot.index, "vector".format))
    if query.texts:
        query.texts = [one.text or "" for one in alike]
    return index.prepare(query)


def _encoded_at_once(hits: Hits | None, limits: Settings) -> bytes | None:
    return Encoder(False, limits).hits(hits) if hits and hits.rows.is_in_memory() else None


def _search_at_once(index: Index, bodies: list[bytes], limits: Settings) -> list[bytes | None]:
    """Each search's answer, or None if it is not cheap. Neighbours that are alike are batched."""
    if not limits.ray_address:
        runs: list[list[wire.Search]] = []
        for body in bodies:
            asked = decode_body(body, wire.Search, limits)
            if runs and _are_alike(runs[-1][0], asked):
                runs[-1].append(asked)
            else:
                runs.append([asked])
        with InMemoryOnly():
            found = run_together([_prepare(index, alike) for alike in runs])
            return [_encoded_at_once(hits, limits) for hits in found]
    return [None] * len(bodies)


def _are_alike(first: wire.Search, other: wire.Search) -> bool:
    """Whether both are plain searches by the unnamed vector, a text or both, and differ no more."""
    lacking = first.vector in _NO_VECTOR, first.text is None
    if all(lacking) or lacking != (other.vector in _NO_VECTOR, other.text is None):
        return False
    other_queries = first.using, first.id, first.queries
    stages = first.group_by, first.diversity, first.after
    is_plain = other_queries == stages == (None,) * 3
    return is_plain and replace(other, vector=first.vector, text=first.text) == first


@routes.add(
    "POST",
    "/search",
    Access.READ,
    lane=None,
    scope=Scope.NAMESPACE,
    body=Rows(wire.Search),
    answer=wire.Hits,
    direct=True,
    at_once=_search_at_once,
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
    check_batch(len(raws), {"k": k}, limits)  # now, so that the refusal waits for no decoding
    return decode_vectors(raws, field, name.format)
