"""Which stages a search asks for, within what limits, and the order in which they run."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from nearkin import _native
from nearkin.engine.columns import Columns, Hits, only_fields, read_columns
from nearkin.engine.requests import LastHit, QueryOptions, SingleOptions
from nearkin.engine.stages import grouping, paging
from nearkin.engine.stages.labels import value_of
from nearkin.engine.stages.retriever import Ranking, Retriever
from nearkin.errors import Invalid
from nearkin.indexes.checks import check_path, encoded_ids
from nearkin.indexes.field_values import Value
from nearkin.indexes.reading import rows_at
from nearkin.settings import Settings

MOST_DIVERSE_HITS = 1000
_CANDIDATES_PER_HIT, _LEAST_CANDIDATES = 4, 20


class Picks(Struct, gc=False):
    """The rows that the stages chose, in the order of the answer."""

    addresses: list[int]
    distances: list[float]
    groups: list[Value] | None = None


class Stages(NamedTuple):
    """The checked options of a search's stages."""

    k: int
    group_by: str | None
    group_size: int
    diversity: float
    candidates: int  # the rows or groups from which k are chosen; k itself with no diversity
    after: tuple[float, bytes] | None

    @property
    def first_depth(self) -> int:
        """The k of the first ranking, which the queries of a batch retrieve together."""
        if self.after:
            return paging.first_depth(self.k)
        if self.group_by:
            return grouping.first_depth(self.candidates, self.group_size)
        return self.candidates

    @property
    def hit_factors(self) -> dict[str, int]:
        """The options whose product each query counts for, against the limit on a batch's hits."""
        chosen = {"candidates": self.candidates} if self.diversity else {"k": self.k}
        return chosen | ({"group_size": self.group_size} if self.group_size > 1 else {})

    def run(self, retriever: Retriever, first: Ranking) -> Picks:
        if self.after:
            page = paging.page_after(retriever, first, self.k, *self.after)
            return Picks(page.addresses, page.distances)
        if self.group_by:
            return self._grouped(retriever, first, self.group_by)
        chosen = self._diverse(retriever, first.addresses, first.distances)
        return Picks([first.addresses[n] for n in chosen], [first.distances[n] for n in chosen])

    def _grouped(self, retriever: Retriever, first: Ranking, path: str) -> Picks:
        groups = grouping.find_groups(retriever, first, path, self.candidates, self.group_size)
        if self.diversity:  # for which a group's best row stands for it
            best = [group.hits[0] for group in groups]
            chosen = self._diverse(retriever, [hit[1] for hit in best], [hit[0] for hit in best])
            groups = [groups[number] for number in chosen]
        if self.group_size > 1:
            grouping.fill_groups(retriever, groups, path, self.group_size)
            if not self.diversity:  # filling may have found a row that the first search missed
                groups.sort(key=grouping.best_distance)
        return Picks(
            [address for group in groups for _, address in group.hits],
            [distance for group in groups for distance, _ in group.hits],
            [value_of(group.label) for group in groups for _ in group.hits],
        )

    def _diverse(
        self, retriever: Retriever, addresses: list[int], distances: list[float]
    ) -> list[int]:
        if not addresses:
            return []
        metric, vectors, distances = retriever.points(addresses, distances)
        return _native.diversify(
            _native.Metric[metric], vectors, distances, self.k, self.diversity, False
        )


def read_picks(retriever: Retriever, picks: Picks, asked: QueryOptions) -> Hits:
    addresses, fields = picks.addresses, asked.include_metadata
    stored = next(retriever.read("metadata", addresses), []) if fields is not False else None
    if asked.include_vector or (stored is not None and len(stored) < len(addresses)):
        rows = read_columns(rows_at(retriever.segments, np.array(addresses, np.int64)), asked)
    else:
        if stored and isinstance(fields, list):
            stored = list(only_fields(stored, fields))
        ids = _native.ids_at([segment.ids.native for segment in retriever.segments], addresses)
        rows = Columns(ids, stored)
    return Hits(rows, picks.distances, None, picks.groups)


def checked_stages(asked: QueryOptions, limits: Settings, is_scored: bool = False) -> Stages | None:
    """The stages that the options ask for, or None for a plain search."""
    after = asked.after if isinstance(asked, SingleOptions) else None
    if asked.group_by is None and asked.group_size != 1:
        raise Invalid("group_size needs group_by, the metadata field to group the rows by")
    if asked.diversity is None and asked.candidates is not None:
        raise Invalid("candidates needs diversity, which chooses among them")
    if not (after or asked.diversity or asked.group_by is not None):
        return None
    if asked.group_by is not None:
        _check_groups(asked.group_by, asked.k, asked.group_size, limits)
    last_hit = None
    if after:
        if asked.group_by or asked.diversity:
            raise Invalid(
                f"after cannot go with {'group_by' if asked.group_by else 'diversity'}, whose last "
                "hit does not say which rows were shown; ask for a greater k instead"
            )
        last_hit = (
            _last_distance(after, is_scored),
            encoded_ids([after.id], limits, "after.id".format)[0],
        )
    candidates = _candidates(asked, limits) if asked.diversity else asked.k
    diversity = asked.diversity or 0
    return Stages(asked.k, asked.group_by, asked.group_size, diversity, candidates, last_hit)


def _last_distance(after: LastHit, is_scored: bool) -> float:
    wanted, other = (after.score, after.distance) if is_scored else (after.distance, after.score)
    if wanted is None or other is not None:
        raise Invalid(
            f"after takes the id and the {'score' if is_scored else 'distance'} of the last hit"
        )
    return -wanted if is_scored else wanted


def _check_groups(path: str, k: int, size: int, limits: Settings) -> None:
    check_path(path, "group_by", limits)
    if k * size > limits.max_k:
        raise Invalid(f"k of {k} × group_size of {size} is over the limit of {limits.max_k} hits")


def _candidates(asked: QueryOptions, limits: Settings) -> int:
    if asked.k > MOST_DIVERSE_HITS:
        raise Invalid(f"k is {asked.k}, over the limit of {MOST_DIVERSE_HITS} with diversity")
    most = limits.max_k // asked.group_size
    if asked.candidates is None:
        return min(max(_CANDIDATES_PER_HIT * asked.k, _LEAST_CANDIDATES), most)
    if not asked.k <= asked.candidates <= most:
        raise Invalid(
            f"candidates is {asked.candidates}; it must be from k, which is {asked.k}, up to the "
            f"limit of {most}"
        )
    return asked.candidates
