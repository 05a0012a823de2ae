"""The inverted file's lists: their centroids, and which one a row belongs to.

Under dot, rows are grouped by direction and not by distance. Grouping by distance leaves the short
rows in a few huge lists, and a search scans about half as many rows again for the same recall.

A multi-index (Babenko and Lempitsky 2012) has a codebook for each half of the coordinates and a
list for each pair of entries, so that many lists take few inner products to rank.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Positions, squared_lengths, unit_rows
from nearkin.quantize.kmeans import assign, draw_centres, even_bounds, lloyd, move_centres
from nearkin.quantize.quantizer import Progress, Rows
from nearkin.quantize.space import Space

_ROUNDS = 10


class Partition(NamedTuple):
    """If `side` is 0, there is a centroid for each list. Otherwise, that of list i × side + j is
    the sum of rows i and side + j, each of which is zero in the other's half."""

    centroids: Floats
    side: int = 0

    @property
    def lists(self) -> int:
        return self.side**2 or len(self.centroids)

    def centres(self, lists: Positions) -> Floats:
        if not self.side:
            return self.centroids[lists]
        first, second = np.divmod(lists, self.side)
        centres: Floats = self.centroids[first] + self.centroids[self.side + second]
        return centres

    def choose(self, rows: Floats, space: Space) -> Positions:
        centroids, side, dimension = self.centroids, self.side, rows.shape[1]
        if side:
            halves = assign(rows, centroids[:side] + centroids[side:], even_bounds(dimension, 2))
            return halves[:, 0] * np.uint32(side) + halves[:, 1]
        if space.metric == "dot":  # the nearest unit vector is the one with the largest product
            rows, centroids = (unit_rows(some - space.origin()) for some in (rows, centroids))
        return assign(rows, centroids, [0, dimension])[:, 0]

    def split(self, points: Floats, space: Space) -> Rows:
        lists = self.choose(points, space)
        centres = self.centres(lists)
        return Rows(points, np.subtract(points, centres, out=centres), lists, space.origin()[None])


def train_inverted_file(
    rows: Floats, lists: int, space: Space, rng: np.random.Generator, progress: Progress
) -> Partition:
    centroids = draw_centres(rows, lists, rng)
    for done in range(_ROUNDS):
        chosen = Partition(centroids).choose(rows, space)[:, None]
        centroids = move_centres(rows, chosen, centroids, [0, rows.shape[1]], rng)
        progress((done + 1) / _ROUNDS)
    return Partition(centroids)


def train_multi_index(
    rows: Floats, lists: int, space: Space, rng: np.random.Generator, progress: Progress
) -> Partition:
    side, bounds = math.isqrt(lists), even_bounds(rows.shape[1], 2)
    halves = lloyd(rows, draw_centres(rows, side, rng), bounds, _ROUNDS, rng, progress)
    is_first = np.arange(rows.shape[1]) < bounds[1]
    return Partition(np.vstack([halves * is_first, halves * ~is_first]), side)


def list_radii(rows: Rows, count: int) -> Floats:
    """A thin list's residuals are short by construction, so each list gets two typical ones."""
    squares = squared_lengths(rows.residuals)
    totals = np.bincount(rows.lists, squares, count) + 2 * max(float(squares.mean()), 1e-6)
    return np.sqrt(totals / (np.bincount(rows.lists, minlength=count) + 2)).astype(np.float32)
