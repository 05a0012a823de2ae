"""Qdrant's facets, which count a field's strings, integers and booleans, but not its floats."""

from collections import Counter

from nearkin.api.qdrant.configs import payload_index
from nearkin.api.qdrant.filters import translate_filter
from nearkin.api.qdrant.ids import stored_id
from nearkin.api.qdrant.paths import checked_path, engine_path
from nearkin.api.qdrant.query_bodies import FacetRequest
from nearkin.api.qdrant.steps import DEFAULT_LIMIT, joined
from nearkin.engine import Index, requests
from nearkin.indexes.facets import Facet
from nearkin.indexes.field_values import Value
from nearkin.search.filters import Filter, Some
from nearkin.search.strict import OfType
from nearkin.settings import Settings

_FACET_VALUES = OfType(("bool", "int", "str"))
_GROWTH = 4
# The spellings of UUIDs are joined among this many values, each of which is read from a row.
_UUID_SPELLINGS = 10_000


def count_values(asked: FacetRequest, index: Index, limits: Settings) -> list[Facet]:
    steps = checked_path(asked.key)
    condition = translate_filter(asked.filter, index.snapshot.index, limits)
    condition = joined(condition, Filter.of(Some(steps, _FACET_VALUES)))
    path, limit = engine_path(steps, "a facet's key"), asked.limit or DEFAULT_LIMIT
    if payload_index(index.snapshot.index, steps, "uuid") is None:
        return _commonest(index, condition, path, limit)
    counts = Counter[Value]()  # of each UUID in its usual spelling
    for facet in _commonest(index, condition, path, max(limit, _UUID_SPELLINGS)):
        counts[stored_id(str(facet.value))] += facet.count
    return [Facet(*pair) for pair in counts.most_common(limit)]


def _commonest(index: Index, condition: Filter | None, path: str, limit: int) -> list[Facet]:
    """The commonest values but floats, which the engine counts in a list that has other types."""
    depth = limit
    while True:
        found = index.facets(requests.FacetRequest(filter=condition, field=path, limit=depth))
        kept = [facet for facet in found if not isinstance(facet.value, float)]
        if len(kept) >= limit or len(found) < depth:
            return kept[:limit]
        depth *= _GROWTH
