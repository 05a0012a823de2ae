"""Grouped search: the best values of a metadata field, each with its best rows.

The first ranking mostly has enough groups. If not, the next leaves out those that were found, so a
group with thousands of the nearest rows costs one more search, and not a search thousands deep.
Groups that are short of rows are then filled by searches among their own rows.
"""

from msgspec import Struct

from nearkin.engine.stages.labels import Hit, Label, labelled_hits, value_of
from nearkin.engine.stages.retriever import Ranking, Retriever
from nearkin.search.filters import Filter, OneOf, OtherThan

# A round asks for at most this many rows, unless the answer itself needs more.
_MOST_DEPTH = 4096


class Group(Struct, gc=False):
    """A value of the field, and the best rows found that have it."""

    label: Label
    hits: list[Hit]  # best first
    may_have_more: bool


def first_depth(count: int, size: int) -> int:
    """How many rows to retrieve at first, allowing for groups with more than their share."""
    return (size + 1) * count


def find_groups(
    retriever: Retriever, ranking: Ranking, path: str, count: int, size: int
) -> list[Group]:
    """The best `count` groups, best first, each with up to `size` rows but perhaps not filled."""
    groups = _new_groups(retriever, ranking, path, {}, count, size)
    # The first round may have met one huge group, so only later ones tell how large groups are.
    rows_per_group = size + 1
    while len(groups) < count and not ranking.is_complete:
        missing, others = count - len(groups), OtherThan(path, list(map(value_of, groups)))
        ranking = retriever.retrieve(_depth(missing, rows_per_group, size), Filter.of(others))
        new = _new_groups(retriever, ranking, path, groups, missing, size)
        if not ranking.is_complete:  # each of its rows has a new value
            rows_per_group = 2 * len(ranking.addresses) // len(new)
        groups |= new
    return sorted(groups.values(), key=best_distance)


def _new_groups(
    retriever: Retriever,
    ranking: Ranking,
    path: str,
    known: dict[Label, Group],
    count: int,
    size: int,
) -> dict[Label, Group]:
    new: dict[Label, Group] = {}
    for label, hit in labelled_hits(retriever, ranking, path):
        if label in new:
            if len(hits := new[label].hits) < size:
                hits.append(hit)
        elif len(new) < count:
            if label not in known:
                new[label] = Group(label, [hit], not ranking.is_complete)
        elif size == 1:
            break
    return new


def fill_groups(retriever: Retriever, groups: list[Group], path: str, size: int) -> None:
    """Gives each group its `size` best rows, or all that it has."""
    short = [group for group in groups if group.may_have_more and len(group.hits) < size]
    rows_per_group = 3 * size
    while short:
        found: dict[Label, list[Hit]] = {group.label: [] for group in short}
        theirs = OneOf(path, list(map(value_of, found)))
        ranking = retriever.retrieve(_depth(len(short), rows_per_group, size), Filter.of(theirs))
        for label, hit in labelled_hits(retriever, ranking, path):
            if (hits := found.get(label)) is not None and len(hits) < size:
                hits.append(hit)
        for group in short:
            hits = found[group.label]
            if hits[: len(group.hits)] != group.hits:  # one of the two searches missed a row
                hits = sorted(dict.fromkeys(group.hits + hits), key=lambda hit: hit[0])[:size]
            group.hits = hits
        short = [] if ranking.is_complete else [group for group in short if len(group.hits) < size]
        rows_per_group *= 2


def _depth(groups: int, rows_per_group: int, size: int) -> int:
    """At least `size` for each group, so every round finds or fills one, or runs out of rows.

    It is a power of two, since planning is quick for a k that has been planned before.
    """
    wanted = max(min(groups * rows_per_group, _MOST_DEPTH), first_depth(groups, size))
    return 1 << (wanted - 1).bit_length()


def best_distance(group: Group) -> float:
    return group.hits[0][0]
