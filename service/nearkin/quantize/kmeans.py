"""k-means on every slice of the columns at once.

`bounds` gives each slice's first column, then the number of columns. Centres are one matrix with
the slices' codebooks side by side, so that plain k-means is the case of a single slice.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from nearkin import _native
from nearkin.arrays import Floats, Positions
from nearkin.cores import map_chunks


def even_bounds(columns: int, slices: int) -> list[int]:
    return [columns * j // slices for j in range(slices + 1)]


def assign(rows: Floats, centres: Floats, bounds: Sequence[int]) -> Positions:
    """[row][slice]: the nearest centre."""
    assigner = _native.Assigner(centres, bounds)
    found = map_chunks(lambda part: assigner.assign(rows[part]), len(rows), 256, 8192)
    return np.concatenate(found)


def draw_centres(rows: Floats, count: int, rng: np.random.Generator) -> Floats:
    return rows[rng.choice(len(rows), count, replace=count > len(rows))]


def move_centres(
    rows: Floats,
    assigned: Positions,
    centres: Floats,
    bounds: Sequence[int],
    rng: np.random.Generator,
) -> Floats:
    """Moves each centre to the mean of its rows. One that has none restarts at a random row."""
    count = len(centres)
    sums = map_chunks(
        lambda part: _native.sum_by_centre(rows[part], assigned[part], bounds, count),
        len(rows),
        4096,
        len(rows),
    )
    moved: Floats = np.sum(sums, axis=0).astype(np.float32)
    for members, (start, stop) in zip(assigned.T, pairwise(bounds), strict=True):
        sizes = np.bincount(members, minlength=count)
        moved[:, start:stop] /= np.maximum(sizes, 1)[:, None]
        empty = np.flatnonzero(sizes == 0)
        moved[empty, start:stop] = rows[rng.integers(len(rows), size=len(empty)), start:stop]
    return moved


def lloyd(
    rows: Floats,
    centres: Floats,
    bounds: Sequence[int],
    rounds: int,
    rng: np.random.Generator,
    progress: Callable[[float], None] | None = None,
) -> Floats:
    for done in range(rounds):
        centres = move_centres(rows, assign(rows, centres, bounds), centres, bounds, rng)
        if progress:
            progress((done + 1) / rounds)
    return centres


def hartigan(
    rows: Floats, owners: Positions, candidates: Positions, clusters: int, rounds: int
) -> Positions:
    """Each row's cluster after Hartigan's method has moved it among its candidates.

    See native/training/hartigan.h. Unlike the rest of this module, it takes whole rows.
    """
    state = _native.Hartigan(rows, owners, clusters)
    for _ in range(rounds):
        proposed = map_chunks(
            lambda part: state.propose(part.start, candidates[part]), len(rows), 256, 8192
        )
        state.move(np.concatenate(proposed))
    return state.owners()


def train_codebooks(
    rows: Floats,
    bounds: Sequence[int],
    bits: int,
    rng: np.random.Generator,
    progress: Callable[[float], None] | None = None,
) -> Floats:
    """For shuffled rows. The first rounds move the centres far, and need only some of them."""
    some = rows[: 64 << bits]
    rough = lloyd(some, draw_centres(some, 2**bits, rng), bounds, 8, rng)
    return lloyd(rows, rough, bounds, 8, rng, progress)
