from fastapi import Response

from nearkin.api.admission.access import Access
from nearkin.api.bodies import wire
from nearkin.api.bodies.decoding import check_row_count, decode_vectors
from nearkin.api.bodies.encoding import respond
from nearkin.api.bodies.parsing import decode_body
from nearkin.api.routing import Routes, Rows
from nearkin.api.searching import PreparedSearch, answer_search, check_hit_count, search_options
from nearkin.api.service import Body, Using
from nearkin.api.transport.disconnect import StopIfGone
from nearkin.errors import Invalid
from nearkin.indexes.recall import measure_recall

routes = Routes("search", prefix="/v1/indexes/{name}")

_DRAWN_QUERIES = 1000


@routes.add(
    "POST", "/search", Access.READ, lane=None, body=Rows(wire.Search), answer=wire.Hits, direct=True
)
async def search(name: str, body: Body, service: Using) -> bytes:
    """The k nearest rows, by distance and then id."""
    return await answer_search(service, name, body)


@routes.add(
    "POST",
    "/search/batch",
    Access.READ,
    lane="read",
    body=Rows(wire.BatchSearch),
    answer=wire.Results,
)
def search_batch(name: str, body: Body, service: Using, stop_if_gone: StopIfGone) -> Response:
    """Many queries with the same options, against one state of the index."""
    prepared = PreparedSearch.batch(service, service.store.snapshot(name), body)
    return respond(wire.Results([]), prepared.run_batch(stop_if_gone))


@routes.add(
    "POST", "/recall", Access.READ, lane="read", body=Rows(wire.RecallCheck), answer=wire.Recall
)
def check_recall(name: str, body: Body, service: Using, stop_if_gone: StopIfGone) -> Response:
    """Measures a search with these options against exact search.

    With no queries, uses stored rows that the model was not trained on, each without itself.
    """
    snapshot, limits = service.store.snapshot(name), service.settings
    asked, queries = decode_body(body, wire.RecallCheck, limits), None
    options = search_options(asked, limits)
    if asked.queries == []:
        raise Invalid("queries is empty; leave it out to have stored rows drawn")
    if asked.queries:
        check_row_count(len(asked.queries), limits)
        check_hit_count(len(asked.queries), asked.k, limits)
        queries = decode_vectors(asked.queries, snapshot.index, "queries[{}]".format)
    drawn = max(1, min(_DRAWN_QUERIES, limits.max_batch_hits // asked.k))
    measured = measure_recall(snapshot, options, queries, drawn, stop_if_gone)
    return respond(wire.Recall(*measured, asked.k))
