"""Queries with their true neighbours, against which any way of searching can be measured."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, Floats, Integers, Metric, chunks
from nearkin.cores import map_chunks
from nearkin.quantize.training.holdout import distinct, is_held_out
from nearkin.search.answers import RowAddresses, Searcher, Work
from nearkin.search.effort import CALIBRATED_KS, Effort
from nearkin.search.executor import Executor, Retrieval
from nearkin.search.selection import LiveSegment, Selection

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
    """Per query, the share of its true addresses that were found. Both are padded with -1."""
    merged = np.sort(np.hstack([found, truth]), axis=1)
    shared = ((merged[:, 1:] == merged[:, :-1]) & (merged[:, 1:] >= 0)).sum(1)
    wanted = (truth >= 0).sum(1)
    return np.where(wanted > 0, shared / np.maximum(wanted, 1), 1.0)


def standard_error(recalls: Array, k: int) -> float:
    """Allows for one miss unseen, so that a few perfect answers do not pass for certainty."""
    return float(np.sqrt((recalls.var() + 1 / (k * len(recalls))) / len(recalls)))


def draw_stored_queries(
    segments: Sequence[LiveSegment], count: int, rng: np.random.Generator
) -> tuple[Floats, Integers]:
    """Up to `count` distinct live rows that no model was trained on, and their addresses.

    A vector counts once however often it is stored, or a placeholder would outvote the real rows.
    """
    ends = np.cumsum([segment.live.count for segment in segments])
    drawn = rng.choice(ends[-1], min(ends[-1], 10 * count), replace=False)
    owners = np.searchsorted(ends, drawn, "right")
    has_model = any(segment.dense.model for segment in segments)
    vectors, addresses = [], []
    for number, segment in enumerate(segments):
        ranks = drawn[owners == number] - (ends[number] - segment.live.count)
        positions = segment.live.positions()[ranks]
        for part in chunks(len(positions), 1024):
            rows = segment.dense.best_vectors(positions[part])
            unseen = is_held_out(rows) | (not has_model)
            vectors.append(rows[unseen])
            addresses.append(
                RowAddresses(np.full(len(rows), number), positions[part]).pack()[unseen]
            )
    all_vectors, all_addresses = np.concatenate(vectors), np.concatenate(addresses)
    kept = rng.permutation(distinct(all_vectors))[:count]
    return all_vectors[kept], all_addresses[kept]


def _in_parts(compute: Callable[[slice], tuple[Array, Array]], count: int) -> tuple[Array, Array]:
    first, second = zip(*map_chunks(compute, count, 32, 512), strict=True)
    return np.concatenate(first), np.concatenate(second)


def true_neighbours(
    exact: Searcher, queries: Floats, own_addresses: Integers, metric: Metric
) -> tuple[Integers, Integers]:
    """For queries that are stored rows: the addresses to leave out, and the nearest of the others.

    A new query finds no copy of itself, so a stored one must not either. It leaves out rows that
    are far nearer than its other neighbours. The plan's k must have MOST_COPIES to spare.
    """

    def sift(part: slice) -> tuple[Integers, Integers]:
        answers = exact.search(queries[part], own_addresses[part, None])
        addresses = answers.addresses()
        left_out = np.full((len(addresses), 1 + MOST_COPIES), -1)
        left_out[:, 0] = own_addresses[part]
        nearest = np.full((len(addresses), addresses.shape[1] - MOST_COPIES), -1)
        for row, query in enumerate(queries[part]):
            gaps = np.array(answers.distances(row))
            gaps = gaps + float(query @ query) if metric == "dot" else gaps
            gaps = gaps**2 if metric == "l2" else gaps
            copies = np.flatnonzero(abs(gaps) < _COPY_GAP * gaps.max(initial=0))[:MOST_COPIES]
            left_out[row, 1 : 1 + len(copies)] = addresses[row, copies]
            nearest[row] = np.delete(addresses[row], copies)[: nearest.shape[1]]
        return left_out, nearest

    return _in_parts(sift, len(queries))


class GroundTruth:
    """Stored rows as queries, each with its exact neighbours among the others.

    Requires segments that all have vectors, and codes from one model.
    """

    def __init__(
        self, executor: Executor, metric: Metric, segments: Sequence[LiveSegment], count: int
    ) -> None:
        stored = segments[0].dense.model
        assert stored
        self._stored, self.rows = stored, sum(segment.live.count for segment in segments)
        self.entries = self.rows * stored.model.entries_per_row
        self.queries, own_addresses = draw_stored_queries(segments, count, np.random.default_rng(0))
        selections = [Selection(segment.data, segment.live) for segment in segments]
        k = CALIBRATED_KS[-1] + MOST_COPIES
        self._executor = executor
        self._exact = Retrieval(metric, self.queries.shape[1], k, selections, {})
        exact = executor.searcher(self._exact)
        self._left_out, self._truth = true_neighbours(exact, self.queries, own_addresses, metric)

    def _searcher(self, k: int, effort: Effort) -> Searcher:
        return self._executor.searcher(self._exact._replace(k=k, efforts={self._stored: effort}))

    def evaluate(self, k: int, effort: Effort, which: Integers | None = None) -> RecallResult:
        """Searches for the queries with these numbers, or for all."""
        numbers = np.arange(len(self.queries)) if which is None else which
        searcher = self._searcher(k, effort)

        def search(part: slice) -> tuple[Integers, Array]:
            answers = searcher.search(self.queries[numbers[part]], self._left_out[numbers[part]])
            return answers.addresses(), answers.work()

        found, work = _in_parts(search, len(numbers))
        return RecallResult(recalls_of(found, self._truth[numbers, :k]), Work(*work.T))

    def speed(self, k: int, effort: Effort) -> float:
        """Queries per second of one thread's own time, so that other work does not count."""
        searcher = self._searcher(k, effort)
        started = time.thread_time()
        searcher.search(self.queries, self._left_out)
        return len(self.queries) / (time.thread_time() - started)
