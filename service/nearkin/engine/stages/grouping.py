"""Grouped search: the best values of a metadata field, each with its best rows.

The first ranking mostly has enough groups. If not, the next leaves out those that were found, so a
group with thousands of the nearest rows costs one more search, and not a search thousands deep.
Groups that are short of rows are then filled by searches among their own rows.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any, TypedDict

import msgspec
from msgspec import Struct

from nearkin.documents import Document, reach
from nearkin.engine.stages.retriever import Ranking, Retriever
from nearkin.search.filters import Filter, OneOf, OtherThan

Value = bool | int | float | str
# A round asks for at most this many rows, unless the answer itself needs more.
_MOST_DEPTH = 4096


class Group(Struct, gc=False):
    """A value of the field, and the best rows found that have it."""

    value: Value
    hits: list[tuple[float, int]]  # each a distance and an address, best first
    may_have_more: bool = True


def first_depth(count: int, size: int) -> int:
    """With room for some groups to have more than their share."""
    return (size + 1) * count


def find_groups(
    retriever: Retriever, ranking: Ranking, path: str, count: int, size: int
) -> list[Group]:
    """The best `count` groups, best first, each with up to `size` rows but perhaps not filled."""
    groups: dict[Hashable, Group] = {}
    # The first round may have met one huge group, so only later ones tell how large groups are.
    rows_per_group, is_narrowed = size + 1, False
    while True:
        new: dict[Hashable, Group] = {}
        missing = count - len(groups)
        for key, value, hit in _memberships(retriever, ranking, path):
            if group := new.get(key):
                if len(group.hits) < size:
                    group.hits.append(hit)
            elif len(new) < missing and key not in groups:
                new[key] = Group(value, [hit], not ranking.is_complete)
        if is_narrowed and not ranking.is_complete:
            rows_per_group = 2 * len(ranking.addresses) // len(new)  # each row has a new value
        groups |= new
        if ranking.is_complete or len(groups) == count:
            return sorted(groups.values(), key=best_distance)
        depth = _depth(count - len(groups), rows_per_group, size)
        found = [group.value for group in groups.values()]
        ranking, is_narrowed = retriever.retrieve(depth, Filter.of(OtherThan(path, found))), True


def fill_groups(retriever: Retriever, groups: list[Group], path: str, size: int) -> None:
    """Gives each group its `size` best rows, or all that it has."""
    short = {_key(g.value): g for g in groups if g.may_have_more and len(g.hits) < size}
    rows_per_group = 2 * size
    while short:
        values = [group.value for group in short.values()]
        depth = _depth(len(short), rows_per_group, size)
        ranking = retriever.retrieve(depth, Filter.of(OneOf(path, values)))
        found: dict[Hashable, list[tuple[float, int]]] = {key: [] for key in short}
        for key, _, hit in _memberships(retriever, ranking, path):
            if (hits := found.get(key)) is not None and len(hits) < size:
                hits.append(hit)
        for key, hits in found.items():
            group = short[key]
            if missed := [hit for hit in group.hits if hit not in hits]:
                hits = sorted(missed + hits, key=lambda hit: hit[0])[:size]
            group.hits = hits
            if ranking.is_complete or len(hits) == size:
                del short[key]
        rows_per_group *= 2


def _depth(groups: int, rows_per_group: int, size: int) -> int:
    """At least `size` for each group, so every round finds or fills one, or runs out of rows."""
    return max(min(groups * rows_per_group, _MOST_DEPTH), first_depth(groups, size))


def best_distance(group: Group) -> float:
    return group.hits[0][0]


def _key(value: Value) -> Hashable:
    """As in a filter, 1 is 1.0 but not true."""
    return (value,) if type(value) is bool else value


def _memberships(
    retriever: Retriever, ranking: Ranking, path: str
) -> Iterator[tuple[Hashable, Value, tuple[float, int]]]:
    """Each row's groups, in the order of the ranking: a key, the value, and the hit."""
    hits, steps = zip(ranking.distances, ranking.addresses, strict=True), path.split(".")
    decode = _decoder(path)
    for piece in retriever.read("metadata", ranking.addresses):
        documents = decode(b"[%s]" % b",".join([text or b"{}" for text in piece]))
        for document, hit in zip(documents, hits, strict=False):
            value = document.get(path)
            if type(value) in (str, int) and len(document) == 1:
                yield value, value, hit  # type: ignore[misc]
            elif document:
                values = (v for v in reach(document, steps) if isinstance(v, Value))
                for key, value in {_key(value): value for value in values}.items():
                    yield key, value, hit


@lru_cache(maxsize=64)
def _decoder(path: str) -> Callable[[bytes], list[Document]]:
    """Of a list of rows' metadata. It skips the fields with which the path cannot start."""
    fields = dict.fromkeys(accumulate(path.split("."), "{}.{}".format), Any)
    row = TypedDict("row", fields, total=False)  # type: ignore[misc]
    decode: Callable[[bytes], Any] = msgspec.json.Decoder(list[row]).decode
    return decode
