"""Queries with their true neighbours, against which any way of searching can be measured."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, Floats, Integers, Metric, stretches
from nearkin.cores import map_stretches
from nearkin.quantize.holdout import distinct, is_held_out
from nearkin.search.assembly import Chosen, Searcher, Work, assemble
from nearkin.search.effort import CALIBRATED_KS, Effort
from nearkin.search.snapshot import Piece

MOST_COPIES = 100
# A copy's squared distance is under this share of that of the furthest neighbour found.
_COPY_GAP = 0.15


class RecallResult(NamedTuple):
    """What some queries found, and what it cost them."""

    recalls: Array  # per query
    work: Work

    @property
    def recall(self) -> float:
        return float(self.recalls.mean())


def recalls_of(found: Integers, truth: Integers) -> Array:
    """Per query, the share of its true places that were found. Both are padded with -1."""
    merged = np.sort(np.hstack([found, truth]), axis=1)
    shared = ((merged[:, 1:] == merged[:, :-1]) & (merged[:, 1:] >= 0)).sum(1)
    wanted = (truth >= 0).sum(1)
    return np.where(wanted > 0, shared / np.maximum(wanted, 1), 1.0)


def standard_error(recalls: Array, k: int) -> float:
    """Allows for one miss unseen, so that a few perfect answers do not pass for certainty."""
    return float(np.sqrt((recalls.var() + 1 / (k * len(recalls))) / len(recalls)))


def draw_stored_queries(
    pieces: Sequence[Piece], count: int, rng: np.random.Generator
) -> tuple[Floats, Integers]:
    """Up to `count` distinct live rows that no model was trained on, and their places.

    A vector counts once however often it is stored, or a placeholder would outvote the real rows.
    """
    ends = np.cumsum([piece.live.count for piece in pieces])
    drawn = rng.choice(ends[-1], min(ends[-1], 10 * count), replace=False)
    owners = np.searchsorted(ends, drawn, "right")
    has_model = any(piece.segment.model for piece in pieces)
    vectors, places = [], []
    for number, piece in enumerate(pieces):
        ranks = drawn[owners == number] - (ends[number] - piece.live.count)
        positions = piece.live.positions()[ranks]
        for part in stretches(len(positions), 1024):
            rows = piece.segment.best_vectors(positions[part])
            unseen = is_held_out(rows) | (not has_model)
            vectors.append(rows[unseen])
            places.append(number << 32 | positions[part][unseen].astype(np.int64))
    all_vectors, all_places = np.concatenate(vectors), np.concatenate(places)
    kept = rng.permutation(distinct(all_vectors))[:count]
    return all_vectors[kept], all_places[kept]


def _in_parts(compute: Callable[[slice], tuple[Array, Array]], count: int) -> tuple[Array, Array]:
    first, second = zip(*map_stretches(compute, count, 32, 512), strict=True)
    return np.concatenate(first), np.concatenate(second)


def true_neighbours(
    exact: Searcher, queries: Floats, own_places: Integers, metric: Metric
) -> tuple[Integers, Integers]:
    """For queries that are stored rows: the places to leave out, and the nearest of the others.

    A new query finds no copy of itself, so a stored one must not either. It leaves out rows that
    are far nearer than its other neighbours. The plan's k must have MOST_COPIES to spare.
    """

    def sift(part: slice) -> tuple[Integers, Integers]:
        answers = exact.search(queries[part], own_places[part, None])
        places = answers.places()
        left_out = np.full((len(places), 1 + MOST_COPIES), -1)
        left_out[:, 0] = own_places[part]
        nearest = np.full((len(places), places.shape[1] - MOST_COPIES), -1)
        for row, query in enumerate(queries[part]):
            gaps = np.array(answers.distances(row))
            gaps = gaps + float(query @ query) if metric == "dot" else gaps
            gaps = gaps**2 if metric == "l2" else gaps
            copies = np.flatnonzero(abs(gaps) < _COPY_GAP * gaps.max(initial=0))[:MOST_COPIES]
            left_out[row, 1 : 1 + len(copies)] = places[row, copies]
            nearest[row] = np.delete(places[row], copies)[: nearest.shape[1]]
        return np.sort(left_out), nearest

    return _in_parts(sift, len(queries))


class GroundTruth:
    """Stored rows as queries, each with its exact neighbours among the others.

    Requires pieces that all have vectors, and codes from one model.
    """

    def __init__(self, metric: Metric, pieces: Sequence[Piece], count: int) -> None:
        stored = pieces[0].segment.model
        assert stored
        self._stored, self.rows = stored, sum(piece.live.count for piece in pieces)
        self.queries, own_places = draw_stored_queries(pieces, count, np.random.default_rng(0))
        chosen = [Chosen(piece, piece.live) for piece in pieces]
        self._plan = partial(assemble, metric, self.queries.shape[1], chosen=chosen)
        exact = self._plan(CALIBRATED_KS[-1] + MOST_COPIES, efforts={})
        self._left_out, self._truth = true_neighbours(exact, self.queries, own_places, metric)

    def evaluate(self, k: int, effort: Effort, which: Integers | None = None) -> RecallResult:
        """Searches for the queries with these numbers, or for all."""
        numbers = np.arange(len(self.queries)) if which is None else which
        plan = self._plan(k, efforts={self._stored: effort})

        def search(part: slice) -> tuple[Integers, Array]:
            answers = plan.search(self.queries[numbers[part]], self._left_out[numbers[part]])
            return answers.places(), answers.work()

        found, work = _in_parts(search, len(numbers))
        return RecallResult(recalls_of(found, self._truth[numbers, :k]), Work(*work.T))

    def speed(self, k: int, effort: Effort) -> float:
        """Queries per second of one thread's own time, so that other work does not count."""
        plan = self._plan(k, efforts={self._stored: effort})
        started = time.thread_time()
        plan.search(self.queries, self._left_out)
        return len(self.queries) / (time.thread_time() - started)
