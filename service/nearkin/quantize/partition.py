"""The inverted file's lists: their centroids, and which of them a row belongs to.

Under dot, rows are grouped by direction and not by distance. Grouping by distance leaves the short
rows in a few huge lists, and a search scans about half as many rows again for the same recall.

A multi-index (Babenko and Lempitsky 2012) has a codebook for each half of the coordinates and a
list for each pair of entries, so that many lists take few inner products to rank.

Where lists are many, they are numbered in groups of neighbours. A row is then compared only with
the centroids around its nearest group, so its cost barely grows with the number of lists.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from nearkin.arrays import Array, Floats, Positions, chunks, squared_lengths, unit_rows
from nearkin.cores import map_chunks
from nearkin.quantize.kmeans import (
    assign,
    draw_centres,
    even_bounds,
    hartigan,
    lloyd,
    move_centres,
)
from nearkin.quantize.quantizer import Progress, Rows
from nearkin.quantize.space import Space

_ROUNDS, _SPLITTING_ROUNDS, _SETTLING_ROUNDS = 10, 5, 2
_CANDIDATES, _HARTIGAN_ROUNDS = 16, 5  # in each round of settling
_ROWS_PER_SPLIT_LIST = 24
_ROWS_PER_CELL = 128  # enough to place the centre of a cell that will be split further
_LISTS_PER_GROUP = 56
_NEIGHBOURHOOD = 2048  # the centroids that a row is compared with
_TILE_ROWS = 96  # whose distances to a neighbourhood stay in cache
# SOAR's λ (Sun et al. 2023): what a second residual pays for pointing the same way as the first.
_SPILL_PENALTY = 1.5


@dataclass(frozen=True)
class Partition:
    """A set of lists, each known by its centroid.

    If `side` is 0, there is a centroid for each list. Otherwise, that of list i × side + j is the
    sum of rows i and side + j, each of which is zero in the other's half.
    """

    centroids: Floats
    side: int = 0
    # Each group's first list, then the number of lists; empty if there are no groups.
    group_starts: Positions = field(default_factory=lambda: np.empty(0, np.uint32))

    @property
    def lists(self) -> int:
        return self.side**2 or len(self.centroids)

    @cached_property
    def group_centres(self) -> Floats:
        sums = np.add.reduceat(self.centroids, self.group_starts[:-1])
        return np.asarray(sums / np.diff(self.group_starts)[:, None], np.float32)

    def centres(self, lists: Positions) -> Floats:
        if not self.side:
            return self.centroids[lists]
        first, second = np.divmod(lists, self.side)
        centres: Floats = self.centroids[first] + self.centroids[self.side + second]
        return centres

    def choose(self, rows: Floats, space: Space, spill: bool = False) -> Positions:
        """[row][entry]: the nearest list and, with `spill`, a second one.

        A query that misses a row's first list lies on the far side of the row from that centroid.
        So the second is a near list whose residual is at right angles to the first.
        """
        if side := self.side:
            halves = self.centroids[:side] + self.centroids[side:]
            cells = assign(rows, halves, even_bounds(rows.shape[1], 2))
            return cells[:, :1] * np.uint32(side) + cells[:, 1:]
        rows, centroids = _as_compared(rows, space), _as_compared(self.centroids, space)
        if not spill and self.lists <= _NEIGHBOURHOOD:
            return _nearest(rows, centroids)[:, None]
        return self._pick(rows, centroids, space, 1 + spill, partial(_choose, spill=spill))

    def settled(self, rows: Floats, space: Space, rng: np.random.Generator) -> Floats:
        """The centroids, once the rows have moved to better lists nearby."""
        compared, centroids = _as_compared(rows, space), _as_compared(self.centroids, space)
        candidates = self._pick(compared, centroids, space, _CANDIDATES, _near_lists)
        owners = hartigan(compared, candidates[:, 0], candidates, self.lists, _HARTIGAN_ROUNDS)
        return move_centres(rows, owners[:, None], self.centroids, [0, rows.shape[1]], rng)

    def split(self, points: Floats, space: Space) -> Rows:
        lists = self.choose(points, space)[:, 0]
        centres = self.centres(lists)
        return Rows(points, np.subtract(points, centres, out=centres), lists, space.origin()[None])

    def _pick(
        self,
        rows: Floats,
        centroids: Floats,
        space: Space,
        count: int,
        pick: Callable[[Floats, Floats], Array],
    ) -> Positions:
        """[row][count]: the lists that `pick` takes, of those that each row may join."""
        picked = np.empty((len(rows), count), np.uint32)
        tasks = list(self._neighbourhoods_of(rows, centroids, space))

        def pick_among(part: slice) -> None:
            for members, lists in tasks[part]:
                picked[members] = lists[pick(rows[members], centroids[lists])]

        map_chunks(pick_among, len(tasks), 1, 8)
        return picked

    def _neighbourhoods_of(
        self, rows: Floats, centroids: Floats, space: Space
    ) -> Iterator[tuple[Array, Array]]:
        """Sets of rows, each with the lists that its rows may join."""
        if self.lists <= _NEIGHBOURHOOD or not len(self.group_starts):
            for part in chunks(len(rows), 1024):
                yield np.arange(part.start, part.stop), np.arange(self.lists)
            return
        centres, known = _as_compared(self.group_centres, space), self._neighbourhoods
        members = _members(_nearest(rows, centres))
        new = [group for group in members if group not in known]
        half_squares = squared_lengths(centroids) / 2
        for part in chunks(len(new), 32):
            costs = half_squares - centres[new[part]] @ centroids.T
            nearest = np.argpartition(costs, _NEIGHBOURHOOD)[:, :_NEIGHBOURHOOD]
            known.update(zip(new[part], np.sort(nearest.astype(np.uint32)), strict=True))
        for group, some in members.items():
            yield some, known[group]

    @cached_property
    def _neighbourhoods(self) -> dict[int, Positions]:
        return {}


def _as_compared(points: Floats, space: Space) -> Floats:
    """Under dot, directions: the nearest unit vector is the one with the largest product."""
    return unit_rows(points - space.origin()) if space.metric == "dot" else points


def _nearest(rows: Floats, centres: Floats) -> Positions:
    return assign(rows, centres, [0, rows.shape[1]])[:, 0]


def _members(owners: Positions) -> dict[int, Array]:
    order = np.argsort(owners, kind="stable")
    names, starts = np.unique(owners[order], return_index=True)
    return dict(zip(names.tolist(), np.split(order, starts[1:]), strict=False))


def _choose(rows: Floats, centroids: Floats, spill: bool) -> Array:
    chosen = np.empty((len(rows), 1 + spill), np.int64)
    half_squares = squared_lengths(centroids) / 2
    for part in chunks(len(rows), _TILE_ROWS):
        costs = rows[part] @ centroids.T
        np.subtract(half_squares, costs, out=costs)
        chosen[part, 0] = first = costs.argmin(1)
        if spill:
            away = unit_rows(rows[part] - centroids[first]) * math.sqrt(_SPILL_PENALTY / 2)
            overlaps = away @ centroids.T
            overlaps -= np.vecdot(away, rows[part])[:, None]
            costs += np.square(overlaps, out=overlaps)
            costs[np.arange(len(first)), first] = np.inf
            chosen[part, 1] = costs.argmin(1)
    return chosen


def _near_lists(rows: Floats, centroids: Floats) -> Array:
    """Several near lists for each row, the nearest first.

    The lists are dealt into hands, and each hand gives its nearest, which is far cheaper than
    sorting. Neighbours are numbered together, so they fall into different hands.
    """
    hands = np.resize(np.arange(len(centroids)), (-(-len(centroids) // _CANDIDATES), _CANDIDATES)).T
    dealt, near = centroids[hands.ravel()], np.empty((len(rows), _CANDIDATES), np.int64)
    half_squares = squared_lengths(dealt) / 2
    for part in chunks(len(rows), _TILE_ROWS):
        costs = rows[part] @ dealt.T
        costs = np.subtract(half_squares, costs, out=costs).reshape(-1, *hands.shape)
        best = costs.argmin(2)
        order = np.take_along_axis(costs, best[..., None], 2)[..., 0].argsort(1)
        near[part] = hands[order, np.take_along_axis(best, order, 1)]
    return near


def train_inverted_file(
    rows: Floats, lists: int, space: Space, rng: np.random.Generator, progress: Progress
) -> Partition:
    """Plain k-means, whose cost grows with the rows times the lists."""
    return Partition(_kmeans(rows, lists, _ROUNDS, space, rng, progress))


def train_grouped_inverted_file(
    rows: Floats, lists: int, space: Space, rng: np.random.Generator, progress: Progress
) -> Partition:
    """Splits each of a few cells by itself, then lets the centroids settle across the borders."""
    count = math.isqrt(lists)
    coarse = Partition(_kmeans(rows[: _ROWS_PER_CELL * count], count, _ROUNDS, space, rng))
    some = rows[: _ROWS_PER_SPLIT_LIST * lists]
    cells = list(_members(coarse.choose(some, space)[:, 0]).values())
    ends = np.cumsum([len(cell) for cell in cells]) * lists // len(some)
    centroids = np.vstack(
        [
            _kmeans(rows[cell], share, _SPLITTING_ROUNDS, space, rng)
            for cell, share in zip(cells, np.diff(ends, prepend=0).tolist(), strict=True)
            if share
        ]
    )
    for done in range(_SETTLING_ROUNDS):
        progress((1 + done) / (1 + _SETTLING_ROUNDS))
        centroids = _in_groups(centroids, space, rng).settled(rows, space, rng)
    return _in_groups(centroids, space, rng)


def _in_groups(centroids: Floats, space: Space, rng: np.random.Generator) -> Partition:
    """A query ranks every group and scans the lists of a few, so both grow as the lists' root."""
    count = max(1, min(len(centroids) // _LISTS_PER_GROUP, 3 * math.isqrt(len(centroids))))
    groups = Partition(_kmeans(centroids, count, _SPLITTING_ROUNDS, space, rng))
    members = list(_members(groups.choose(centroids, space)[:, 0]).values())
    starts = np.cumsum([0, *map(len, members)]).astype(np.uint32)
    return Partition(centroids[np.concatenate(members)], group_starts=starts)


def _kmeans(
    rows: Floats,
    count: int,
    rounds: int,
    space: Space,
    rng: np.random.Generator,
    progress: Progress = lambda done: None,
) -> Floats:
    centroids, compared = draw_centres(rows, count, rng), _as_compared(rows, space)
    for done in range(rounds):
        chosen = _nearest(compared, _as_compared(centroids, space))[:, None]
        centroids = move_centres(rows, chosen, centroids, [0, rows.shape[1]], rng)
        progress((done + 1) / rounds)
    return centroids


def train_multi_index(
    rows: Floats, lists: int, space: Space, rng: np.random.Generator, progress: Progress
) -> Partition:
    side, bounds = math.isqrt(lists), even_bounds(rows.shape[1], 2)
    halves = lloyd(rows, draw_centres(rows, side, rng), bounds, _ROUNDS, rng, progress)
    is_first = np.arange(rows.shape[1]) < bounds[1]
    return Partition(np.vstack([halves * is_first, halves * ~is_first]), side)


def list_radii(lists: Positions, squares: Floats, count: int) -> Floats:
    """From each residual's list and squared length. A thin list's residuals are short by
    construction, so each list gets two typical ones."""
    totals = np.bincount(lists, squares, count) + 2 * max(float(squares.mean()), 1e-6)
    return np.sqrt(totals / (np.bincount(lists, minlength=count) + 2)).astype(np.float32)
