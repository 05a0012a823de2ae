"""How hard to search for a recall, read off the curves that calibration measured."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from nearkin import _native

CALIBRATED_KS = (1, 10, 100)
DEFAULT_TARGET_RECALL = 0.95
_DOUBT_OF_ROUNDING = 4
# What a tenth of the k needs more, at the least.
_REACH_PER_DECADE, _DOUBT_PER_DECADE = 0.1, 0.5


class Effort(NamedTuple):
    """service/native/probe.h says what `reach` and `doubt` do."""

    reach: float
    doubt: float
    scanned: float = 1.0  # the share of the rows that a typical query scans

    def native(self, rerank: int | None = None, least_lists: int = 1) -> _native.Effort:
        doubt = _DOUBT_OF_ROUNDING if rerank == 0 else self.doubt
        return _native.Effort(self.reach, doubt, least_lists, -1 if rerank is None else rerank)

    def at_least(self, other: "Effort") -> "Effort":
        return Effort(*map(max, self, other))

    def for_a_tenth_of_the_k(self) -> "Effort":
        return self._replace(
            reach=self.reach + _REACH_PER_DECADE, doubt=self.doubt + _DOUBT_PER_DECADE
        )


EXHAUSTIVE = Effort(math.inf, math.inf)


class Rung(msgspec.Struct, frozen=True):
    effort: Effort
    recall: float
    floor: float  # the recall less a margin for sampling error
    reranked: float = 0  # rows per query


def _between(low: Effort, high: Effort, share: float) -> Effort:
    return Effort(*(a + (b - a) * share for a, b in zip(low, high, strict=True)))


def rung_for(curve: list[Rung], target: float) -> Rung | None:
    """The least effort whose floor is the target; None if no measured effort is sure to reach it.

    Recall is concave in effort, so a straight line between two rungs errs on the safe side.
    """
    for below, above in zip([None, *curve], curve, strict=False):
        if above.floor >= target:
            if below is None:
                return above
            share = (target - below.floor) / (above.floor - below.floor)
            recall = below.recall + (above.recall - below.recall) * share
            return Rung(_between(below.effort, above.effort, share), recall, target)
    return None


class Calibration(msgspec.Struct, frozen=True):
    rows: int
    queries: int
    curves: dict[int, list[Rung]]  # by k
    measured_at: float = 0
    # At k = 10 with no reranking: all that an index without vectors can do.
    recall_from_codes: float | None = None

    def effort(self, k: int, target: float, rows: int, or_most: bool = False) -> Effort | None:
        """`rows` is how many there are now. None means that only exact search is sure to do,
        unless `or_most` settles for the most effort that was measured."""
        efforts = self._efforts(target, or_most)
        for small, large in self._flattered():
            own, other = efforts[small], efforts[large]
            efforts[small] = own and other and own.at_least(other.for_a_tenth_of_the_k())
        low = max(known for known in CALIBRATED_KS if known <= k)
        high = min(known for known in CALIBRATED_KS if known >= min(k, CALIBRATED_KS[-1]))
        below, above = efforts[low], efforts[high]
        if below is None or above is None:
            return None
        share = float(np.interp(math.log(k), [math.log(low), math.log(high)], [0, 1]))
        effort = _between(below, above, share)
        return effort._replace(reach=effort.reach + self._allowance_for_growth(efforts, rows))

    def expected_recall(self, target: float) -> float:
        """At k = 10, as measured at the effort that this target gets."""
        if self.recall_from_codes is not None:
            return self.recall_from_codes
        rung = rung_for(self.curves[10], target)
        return rung.recall if rung else 1.0

    def _efforts(self, target: float, or_most: bool = False) -> dict[int, Effort | None]:
        rungs = {
            k: rung_for(curve, target) or (curve[-1] if or_most else None)
            for k, curve in self.curves.items()
        }
        return {k: rung.effort if rung else None for k, rung in rungs.items()}

    def _flattered(self) -> Iterator[tuple[int, int]]:
        """Each k whose curve is too good to be true, with the next larger, from the top down.

        Where rows come in families (crops of an image, chunks of a page), a stored row's nearest
        are its relatives, which are easy to find and which a new query does not have. That shows
        as a small k that needs less effort than a large one, where it would else need more.
        """
        efforts, is_flattered = self._efforts(DEFAULT_TARGET_RECALL), False
        for large, small in pairwise(reversed(CALIBRATED_KS)):
            if (own := efforts[small]) and (other := efforts[large]):
                is_flattered |= (
                    own.reach < other.reach - _REACH_PER_DECADE or own.doubt < other.doubt
                )
            if is_flattered:
                yield small, large

    def _allowance_for_growth(self, efforts: dict[int, Effort | None], rows: int) -> float:
        """Ten times the rows draw the k-th neighbour in as a tenth of the k would."""
        first, tenth = efforts[1], efforts[10]
        slope = first.reach - tenth.reach if first and tenth else 0.3
        return max(slope, _REACH_PER_DECADE) * math.log10(max(rows / self.rows, 1))
