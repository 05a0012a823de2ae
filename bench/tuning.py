"""Finds each library's fastest setting for a recall, and times settings against each other."""

import statistics
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from bench.contenders.base import Contender, K, Searcher
from nearkin.arrays import Array, Floats

_TRIAL_QUERIES = 200
Timer = Callable[[Searcher, Floats], float]


class Setting(NamedTuple):
    contender: Contender
    effort: float
    refinement: float
    recall: float

    def searcher(self) -> Searcher:
        return self.contender.at(self.effort, self.refinement)


def recall_of(searcher: Searcher, queries: Floats, truth: Array) -> float:
    found = searcher.labels(searcher.many(queries))
    return float((found[:, :, None] == truth[:, None, :K]).any(1).mean())


def one_by_one(searcher: Searcher, queries: Floats) -> float:
    """Queries per second."""
    rows, search = [query[None] for query in queries], searcher.one
    for row in rows[-30:]:  # brings the index's own tables back into cache
        search(row)
    started = time.perf_counter()
    for row in rows:
        search(row)
    return len(rows) / (time.perf_counter() - started)


def in_one_batch(searcher: Searcher, queries: Floats) -> float:
    searcher.many(queries[-30:])
    started = time.perf_counter()
    searcher.many(queries)
    return len(queries) / (time.perf_counter() - started)


def interleaved(timings: Sequence[Callable[[], float]], rounds: int = 7) -> list[float]:
    """Each one's median over rounds in which they take turns, so that noise falls on all alike."""
    results = [[timing() for timing in timings] for _ in range(rounds)]
    return [statistics.median(taken) for taken in zip(*results, strict=True)]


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


def _rough_settings(
    contender: Contender, queries: Floats, truth: Array, targets: Sequence[float]
) -> Iterator[tuple[float, Setting]]:
    """Per target and refinement, the least effort that reaches it."""
    efforts = contender.efforts[::2]

    @cache
    def recall(refinement: float, place: int) -> float:
        return recall_of(contender.at(efforts[place], refinement), queries, truth)

    start = 0
    for target in targets:
        place, most = start, len(efforts) - 1
        for number, refinement in enumerate(sorted(contender.refinements, reverse=True)):
            found = _least_effort(partial(recall, refinement), target, place, most)
            if found is None:
                break
            place = found
            if number == 0:  # less refinement cannot pay for twice the effort
                start, most = place, min(most, place + 12)
            yield target, Setting(contender, efforts[place], refinement, recall(refinement, place))


def _exact_setting(rough: Setting, queries: Floats, truth: Array, target: float) -> Setting | None:
    contender, efforts = rough.contender, rough.contender.efforts

    @cache
    def recall(place: int) -> float:
        return recall_of(contender.at(efforts[place], rough.refinement), queries, truth)

    guess = efforts.index(rough.effort)
    place = _least_effort(recall, target, guess, min(len(efforts) - 1, guess + 32))
    return None if place is None else rough._replace(effort=efforts[place], recall=recall(place))


def best_settings(
    contenders: Sequence[Contender], queries: Floats, truth: Array, targets: Sequence[float]
) -> dict[float, list[Setting]]:
    """Tries everything on a few of the queries, then sets the most promising on all of them."""
    few = queries[:_TRIAL_QUERIES]
    rough = [
        found
        for contender in contenders
        for found in _rough_settings(contender, few, truth[:_TRIAL_QUERIES], targets)
    ]
    best = {}
    for target in targets:
        trials = [setting for reached, setting in rough if reached == target]
        best[target] = []
        for timer, some, count in ((one_by_one, few[:100], 4), (in_one_batch, few, 2)):
            # One that reached the target on the few may not on all; then the next gets its place.
            ranked = fastest(trials, timer, some, len(trials))
            exact = (_exact_setting(setting, queries, truth, target) for setting in ranked)
            reaching = list(islice(filter(None, exact), count))
            best[target] += [setting for setting in reaching if setting not in best[target]]
    return best


def fastest(settings: list[Setting], timer: Timer, queries: Floats, count: int) -> list[Setting]:
    return sorted(settings, key=lambda setting: -timer(setting.searcher(), queries))[:count]
