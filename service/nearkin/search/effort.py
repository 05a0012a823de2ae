"""How hard to search for a recall target, read off the curves that calibration measured."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from nearkin import _native
from nearkin.storage.segments.namespaces import DEFAULT_NAMESPACE, namespace_digest

CALIBRATED_KS = (1, 10, 100)  # a decade apart
DEFAULT_TARGET_RECALL = 0.95
# In the model's space. A distance that grows faster has stepped out of a family of rows, just once.
_MOST_GROWTH_PER_DECADE = 0.25
_TOLERANCE_PER_UNMEASURED_DECADE = 0.2  # for a k past those that were calibrated
# With no families among the rows, k = 10 gets up to this many times the tolerance of k = 100.
_USUAL_TOLERANCE_RATIO = 3
# The queries that fare worst have up to about this much caution of their own. A least caution gives
# them only what it has beyond theirs, so it must be a multiple of what they are missing.
_OWN_CAUTION_OF_WORST, _LEAST_CAUTION_PER_MISSING = 1, 2.5


class Difficulty(NamedTuple):
    """The two signs by which a search judges a query; see native/search/nearest.h."""

    distance: float
    crowding: float


class Effort(NamedTuple):
    """When a search stops; service/native/search/stopping.h defines the fields."""

    scan_tolerance: float
    rerank_tolerance: float
    usual: Difficulty = Difficulty(math.inf, math.inf)
    spread: Difficulty = Difficulty(1, 1)
    caution: float = 0
    least_caution: float = 0
    usual_rows: int = 0
    growth: float = 0
    least_lists: int = 1
    rerank: int | None = None

    def native(self) -> _native.Effort:
        usual, spread = _native.Difficulty(*self.usual), _native.Difficulty(*self.spread)
        return _native.Effort(
            self.scan_tolerance,
            self.rerank_tolerance,
            self.caution,
            self.least_caution,
            usual,
            spread,
            self.usual_rows,
            self.growth,
            self.least_lists,
            self.rerank,
        )


EXHAUSTIVE = Effort(0, 0)


def _most_tolerance(target: float, k: int) -> float:
    """A limit that holds on every index: 0.37 for a target of 0.90, 0.073 for 0.95, and so on.

    Stored rows can be so easy to find, as the chunks of one document are, that any tolerance meets
    the target for them. Other queries would then fall short. At a large k a search predicts a
    smaller part of its misses, so the limit is lower; at k = 1 it predicts too many.
    """
    misses = 1 - target
    if k == 1:
        return misses * (2 + 14 * misses)
    return misses * (0.7 + 300 * misses**2 if k <= 10 else 0.45 + 9 * misses)


class CurvePoint(msgspec.Struct, frozen=True):
    """What the calibration queries got at one tolerance."""

    tolerance: float
    recall: float
    floor: float  # the recall less a margin for sampling error
    scanned: float  # the share of the lists' entries that a query scanned
    reranked: float  # rows per query
    worst: float = 1  # the recall of the worst third of the queries, by a sign of difficulty


class Curve(msgspec.Struct, frozen=True):
    """Recall against effort for one k, and how hard the queries that measured it were."""

    usual: Difficulty
    spread: Difficulty
    points: list[CurvePoint]  # in rising effort

    def effort(self, tolerance: float) -> Effort:
        return Effort(tolerance, tolerance, self.usual, self.spread)

    def tolerance_for(self, target: float) -> float:
        """The greatest whose floor is the target, or the least measured. Requires a point."""
        return self._tolerance_at(target, [point.floor for point in self.points])

    def least_caution(self, target: float, tolerance: float) -> float:
        """About what the worst third needs to reach the target as well. Requires a point.

        A hard query's own caution more than pays for it, so the mean hides a shortfall among those
        that look ordinary. A lower tolerance would mend that too, but would mostly be spent on the
        hard ones, which already take most of the time.
        """
        needed = self._tolerance_at(target, [point.worst for point in self.points])
        missing = max(math.log(tolerance / needed), 0)
        return min(missing * _LEAST_CAUTION_PER_MISSING, missing + _OWN_CAUTION_OF_WORST)

    def _tolerance_at(self, target: float, recalls: list[float]) -> float:
        """Recall is concave in the tolerance's log, so a line between two points is safe."""
        logs = np.log([point.tolerance for point in self.points])
        return math.exp(np.interp(target, np.maximum.accumulate(recalls), logs))

    def point_for(self, target: float, k: int, most: float = math.inf) -> CurvePoint | None:
        """The least effort that meets the target with a tolerance of at most `most`.

        None means that no measured effort has a floor so high.
        """
        if not self.points or self.points[-1].floor < target:
            return None
        table = np.array([msgspec.structs.astuple(point) for point in self.points])
        tolerance = min(self.tolerance_for(target), _most_tolerance(target, k), most)
        logs, needed = -np.log(table[:, 0]), -math.log(tolerance)
        return CurvePoint(tolerance, *(float(np.interp(needed, logs, c)) for c in table.T[1:]))


def _most_tolerance_for_strangers(curves: dict[int, Curve], target: float, k: int) -> float:
    """A limit for rows that come in families, which is infinite for other rows.

    A stored row's ten nearest are then its relatives, and easy to find. A query that has none is as
    hard as the search for a hundred, which leaves the family. Its own search for a hundred is
    harder still, since none of them come easily.
    """
    if not (curves[10].points and curves[100].points):
        return math.inf
    within, beyond = (curves[each].tolerance_for(target) for each in (10, 100))
    if (ratio := within / beyond) <= _USUAL_TOLERANCE_RATIO:
        return math.inf
    return beyond * max(1 if k <= 10 else 0.5, _USUAL_TOLERANCE_RATIO**2 / ratio)


class _Choice(NamedTuple):
    """What a target gets at a calibrated k."""

    point: CurvePoint
    least_caution: float


class Calibration(msgspec.Struct, frozen=True, dict=True):
    """A model's curves, as measured by searching for `queries` stored rows among `rows`."""

    rows: int
    queries: int
    curves: dict[int, Curve]  # by k
    # At k = 10 with no reranking: all that an index without vectors can do.
    recall_from_codes: float | None = None
    changes: int = 0  # how many of the index's changes those rows reflect
    # By digest, the namespaces that were measured: apart or, where None, as nearly all these rows.
    namespaces: dict[str, "Calibration | None"] = msgspec.field(
        default_factory=lambda: {namespace_digest(DEFAULT_NAMESPACE): None}
    )

    @classmethod
    def decode(cls, stored: dict[str, Any], changes: int) -> "Calibration":
        return msgspec.convert(stored | {"changes": changes}, cls, str_keys=True)

    @cached_property
    def _choice(self) -> Callable[[int, float], _Choice | None]:
        """By k and target. It remembers them, since each write is followed by new plans."""
        curves = self.curves

        def choice(k: int, target: float) -> _Choice | None:
            point = curves[k].point_for(target, k, _most_tolerance_for_strangers(curves, target, k))
            if point is None:
                return None
            return _Choice(point, curves[k].least_caution(target, point.tolerance))

        return lru_cache(16)(choice)

    def effort(self, k: int, target: float) -> tuple[Effort, float] | None:
        """The effort, and the share of the rows that a usual query scans with it.

        None means that only exact search is sure to reach the target.
        """
        below = max(known for known in CALIBRATED_KS if known <= k)
        above = min((known for known in CALIBRATED_KS if known >= k), default=below)
        low, high = self.curves[below], self.curves[above]
        first, second = self._choice(below, target), self._choice(above, target)
        if first is None or second is None:
            return None
        decades = math.log10(k / below)

        def between(a: float, b: float) -> float:
            return a + (b - a) * decades

        ratio = second.point.tolerance / first.point.tolerance
        tolerance = first.point.tolerance * ratio**decades
        usual = Difficulty(*map(between, low.usual, high.usual))
        spread = Difficulty(*map(between, low.spread, high.spread))
        # The k-th distance goes on growing as it did over the last decade. Selecting a tenth of the
        # rows has the same effect on it as asking for ten times as many.
        per_decade = self.curves[100].usual.distance - self.curves[10].usual.distance
        if k > above:
            usual = usual._replace(distance=usual.distance + per_decade * decades)
            tolerance *= _TOLERANCE_PER_UNMEASURED_DECADE**decades
        growth = min(max(per_decade, 0), _MOST_GROWTH_PER_DECADE) / math.log(10)
        effort = Effort(
            tolerance,
            tolerance,
            usual,
            spread,
            least_caution=between(first.least_caution, second.least_caution),
            usual_rows=self.rows,
            growth=growth,
        )
        return effort, between(first.point.scanned, second.point.scanned)

    def expected_recall(self, target: float) -> float:
        """At k = 10, as measured at the tolerance that this target gets."""
        if self.recall_from_codes is not None:
            return self.recall_from_codes
        choice = self._choice(10, target)
        return choice.point.recall if choice else 1.0

    def unseen_share(self, changes: int, rows: int) -> float:
        """How much of an index has changed since, from 0 to 1, given its changes and rows now."""
        return min(max(changes - self.changes, 0) / rows, 1) if rows else 0
