"""Qdrant's groups of points, which only a field's strings and integers can form."""

from collections import defaultdict
from itertools import chain

from msgspec import UNSET, Raw, Struct, UnsetType

from nearkin.api.bodies.encoding import Allowance
from nearkin.api.qdrant.ids import shown_id, stored_id
from nearkin.api.qdrant.names import stored_name
from nearkin.api.qdrant.paths import checked_path, engine_path
from nearkin.api.qdrant.projection import Projection, fetch_of
from nearkin.api.qdrant.query_bodies import GroupLookup, QueryRequest
from nearkin.api.qdrant.ranking import Ranker
from nearkin.api.qdrant.steps import Nearest, Opener, Step, joined, translate_query
from nearkin.documents import decode_metadata
from nearkin.engine import Index, requests
from nearkin.errors import Invalid
from nearkin.indexes.field_values import Value
from nearkin.search.filters import AllOf, Filter, Not, Some
from nearkin.search.strict import OfType, Steps, values_at
from nearkin.settings import Settings

_DEFAULT_SIZE = 3
_GROUP_IDS = OfType(("int", "str"))
_NO_GROUP_IDS = OfType(("NoneType", "bool", "float", "list", "dict"))
_GROWTH = 4  # how much deeper each round of `_of_several_steps` ranks
_FILLING_ROUNDS = 3  # after this many rounds, enough groups will do even if they are not full


class Group(Struct):
    id: Value
    hits: list[Raw]
    lookup: Raw | UnsetType = UNSET


def find_groups(
    asked: QueryRequest, index: Index, limits: Settings, opener: Opener, projection: Projection
) -> list[Group]:
    if asked.group_by is None:
        raise Invalid("group_by is missing")
    steps, size = checked_path(asked.group_by), asked.group_size or _DEFAULT_SIZE
    path, root = engine_path(steps, "group_by"), translate_query(asked, index, limits, opener)
    groupable = AllOf([Some(steps, _GROUP_IDS), Not(Some(steps, _NO_GROUP_IDS))])
    root.filter, ranker = joined(root.filter, Filter.of(groupable)), Ranker(index, limits)
    if isinstance(root.by, Nearest) and not (root.prefetches or root.by.mmr):
        groups = _of_one_search(ranker, root, root.by, path, size, projection, limits.max_k)
    else:
        groups = _of_several_steps(ranker, index, root, steps, size, projection, limits.max_k)
    if lookup := asked.with_lookup:
        lookup = GroupLookup(collection=lookup) if isinstance(lookup, str) else lookup
        source = opener(stored_name(lookup.collection))
        _look_up(groups, lookup, source, limits, projection.allowance)
    return groups


def _of_one_search(
    ranker: Ranker, root: Step, by: Nearest, path: str, size: int, projection: Projection, most: int
) -> list[Group]:
    options = ranker.options(root.filter, root.limit, projection)
    if options.k * size > most:  # as the engine would, but it calls the limit k
        raise Invalid(
            f"limit of {root.limit} × group_size of {size} is over the limit of {most} points"
        )
    options.group_by, options.group_size = path, size
    [(hits, scores)] = ranker.search(by, options)
    found, beats = defaultdict[Value, list[Raw]](list), ranker.beats(by, root.threshold)
    points = projection.encoded(projection.points(hits.rows, scores))
    for value, point, score in zip(hits.groups or (), points, scores, strict=True):
        if beats(score):
            found[value].append(point)
    return [Group(*pair) for pair in found.items()]


def _of_several_steps(
    ranker: Ranker,
    index: Index,
    root: Step,
    steps: Steps,
    size: int,
    projection: Projection,
    most: int,
) -> list[Group]:
    """Groups of a query that is not one plain search, found by ranking it deeper each round.

    Fused scores depend on what else was found, so all the groups come from the last ranking.
    """
    widening, count, rounds = size, -1, 0
    most_widening = max(most // _greatest_limit(root), 1)
    while True:
        widening, rounds = min(widening, most_widening), rounds + 1
        ranked = ranker.rank(root, None, root.limit * widening, widening)
        found = _first_groups(index, list(ranked.scores), steps, root.limit, size)
        are_full = rounds >= _FILLING_ROUNDS or all(len(ids) == size for ids in found.values())
        is_spent = len(ranked.scores) == count or widening == most_widening
        if is_spent or (len(found) == root.limit and are_full):
            break
        widening, count = widening * _GROWTH, len(ranked.scores)
    return [
        Group(value, projection.encoded(ranker.read(ranked, ids, projection)))
        for value, ids in found.items()
    ]


def _greatest_limit(step: Step) -> int:
    return max([step.limit, *map(_greatest_limit, step.prefetches)])


def _first_groups(
    index: Index, ids: list[str], steps: Steps, count: int, size: int
) -> dict[Value, list[str]]:
    rows = index.fetch(requests.Fetch([*ids], include_vector=False))
    found: dict[Value, list[str]] = {}
    for row_id, payload in zip(rows.ids, map(decode_metadata, rows.metadata or ()), strict=True):
        values = (v if type(v) is list else [v] for v in values_at(payload, steps))
        for value in dict.fromkeys(chain.from_iterable(values)):
            if (value in found or len(found) < count) and len(found.setdefault(value, [])) < size:
                found[value].append(row_id)
    return found


def _look_up(
    groups: list[Group], asked: GroupLookup, source: Index, limits: Settings, allowance: Allowance
) -> None:
    """Gives each group the point, if there is one, whose id is the group's value."""
    with_payload = True if asked.with_payload is None else asked.with_payload
    with_vector = asked.with_vectors or asked.with_vector
    projection = Projection(source.snapshot.index, with_payload, with_vector, allowance)
    ids = [_as_id(group.id, limits) for group in groups]
    rows = source.fetch(fetch_of([row_id for row_id in ids if row_id], projection))
    found = dict(zip(rows.ids, projection.encoded(projection.points(rows)), strict=True))
    for group, row_id in zip(groups, ids, strict=True):
        group.lookup = found.get(row_id, UNSET)


def _as_id(value: Value, limits: Settings) -> str:
    """The id that a group's value names, or empty if none. The string "5" does not name 5."""
    if type(shown_id(text := str(value))) is not type(value):
        return ""
    return stored_id(text) if len(text.encode()) <= limits.max_id_bytes else ""
