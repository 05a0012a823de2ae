"""Finds each library's fastest setting for a recall, and times settings against each other.

Searches are timed by the processor time of the whole process. For one thread on an idle machine
that is the time on the wall, and it changes far less when the machine is busy.
"""

import statistics
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from bench.contenders.base import Contender, K, Searcher
from bench.quick import sized
from bench.sets import DataSet
from nearkin.arrays import Array, Floats

TARGETS = (0.90, 0.95, 0.99)
Timer = Callable[[Searcher, Floats], float]


class Setting(NamedTuple):
    """An index with its knobs set, and the recall that this reached."""

    contender: Contender
    effort: float
    refinement: float
    k: int
    recall: float = 0

    def searcher(self) -> Searcher:
        """It is valid until the same index is next asked for one."""
        return self.contender.knobs.at(self.effort, self.refinement, self.k)


def recall_of(searcher: Searcher, queries: Floats, truth: Array) -> float:
    """`truth` has the k nearest rows of each query."""
    found = searcher.labels(searcher.many(queries))
    return float((found[:, :, None] == truth[:, None, :]).any(1).mean())


def one_by_one(searcher: Searcher, queries: Floats) -> float:
    """Queries per second."""
    rows, search = [query[None] for query in queries], searcher.one
    for row in rows[-30:]:  # brings the index's own tables back into cache
        search(row)
    started = time.process_time()
    for row in rows:
        search(row)
    return len(rows) / (time.process_time() - started)


def in_one_batch(searcher: Searcher, queries: Floats) -> float:
    searcher.many(queries[-30:])
    started = time.process_time()
    searcher.many(queries)
    return len(queries) / (time.process_time() - started)


def interleaved(timings: Sequence[Callable[[], float]], rounds: int = 7) -> list[float]:
    """Each one's median over rounds in which they take turns, so that noise falls on all alike."""
    results = [[timing() for timing in timings] for _ in range(sized(rounds, quick=1))]
    return [statistics.median(taken) for taken in zip(*results, strict=True)]


def _trial_queries(data: DataSet, k: int) -> Floats:
    """A few, for rough comparisons. At a large k, each takes longer and tells more."""
    return data.queries[: 200 if k <= K else 60]


def _least_effort(
    recall: Callable[[int], float], target: float, guess: int, most: int
) -> int | None:
    """Gallops from the guess, since a high effort is slow to try. Efforts are given by place."""
    low, high, step = guess, guess, 1
    while recall(high) < target:
        if high == most:
            return None
        low, high, step = high + 1, min(most, high + step), min(2 * step, 16)
    while low and recall(low - 1) >= target:
        low, high, step = max(0, low - step - 1), low - 1, 2 * step
    return bisect_left(range(high), target, low, key=recall)


def _rough_settings(contender: Contender, data: DataSet, k: int) -> Iterator[tuple[float, Setting]]:
    """Per target and refinement, the least effort that reaches it on a few of the queries."""
    efforts, refinements, at = contender.knobs
    efforts = efforts[::2]
    few = _trial_queries(data, k)
    truth = data.neighbours[: len(few), :k]

    @cache
    def recall(refinement: float, place: int) -> float:
        return recall_of(at(efforts[place], refinement, k), few, truth)

    start = 0
    for target in TARGETS:
        place, most = start, len(efforts) - 1
        for number, refinement in enumerate(reversed(refinements)):
            found = _least_effort(partial(recall, refinement), target, place, most)
            if found is None:
                break
            place = found
            if number == 0:  # less refinement cannot pay for twice the effort
                start, most = place, min(most, place + 12)
            yield target, Setting(contender, efforts[place], refinement, k)


def adjusted(rough: Setting, data: DataSet, target: float) -> Setting | None:
    """With the least effort that reaches the target on all the queries, if one nearby does."""
    efforts, truth = rough.contender.knobs.efforts, data.neighbours[:, : rough.k]

    @cache
    def recall(place: int) -> float:
        return recall_of(rough._replace(effort=efforts[place]).searcher(), data.queries, truth)

    guess = efforts.index(rough.effort)
    place = _least_effort(recall, target, guess, min(len(efforts) - 1, guess + 32))
    return None if place is None else rough._replace(effort=efforts[place], recall=recall(place))


def best_settings(
    contenders: Sequence[Contender], data: DataSet, k: int
) -> dict[float, list[Setting]]:
    """Tries everything on a few of the queries, then sets the most promising on all of them."""
    rough = [found for contender in contenders for found in _rough_settings(contender, data, k)]
    few, best = _trial_queries(data, k), {}
    # How many to keep for each way of sending queries. Batches are raced only at the usual k.
    kept = {one_by_one: 3, in_one_batch: 2} if k == K else {one_by_one: 2}
    for target in TARGETS:
        trials = [setting for reached, setting in rough if reached == target]
        exact, chosen = cache(partial(adjusted, data=data, target=target)), []
        for timer, count in kept.items():
            # One that reached the target on the few may not on all; then the next gets its place.
            ranked = sorted(trials, key=lambda setting: -timer(setting.searcher(), few))
            chosen += islice(filter(None, map(exact, ranked)), count)
        best[target] = list(dict.fromkeys(chosen))
    return best
