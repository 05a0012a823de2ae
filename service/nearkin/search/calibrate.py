"""Measures recall against effort, by searching for stored rows at ever lower tolerances."""

import math
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from nearkin.arrays import Array, Metric
from nearkin.search.effort import (
    CALIBRATED_KS,
    DEFAULT_TARGET_RECALL,
    EXHAUSTIVE,
    Calibration,
    Curve,
    CurvePoint,
    Difficulty,
    Effort,
)
from nearkin.search.executor import Executor
from nearkin.search.ground_truth import GroundTruth, standard_error
from nearkin.search.selection import LiveSegment

# A query's recall varies less the larger k is, so fewer queries measure it as well.
QUERIES = {1: 2500, 10: 2500, 100: 500}
# The margin covers the error of this sample, and that of a user's own check on a thousand queries.
MARGIN_IN_STANDARD_ERRORS = 3
_USERS_QUERIES = 1000
_HIGHEST_FLOOR = 0.997
_TOLERANCES = [2.0**-halvings for halvings in range(24)]
# A sweep goes on to this tolerance even if recall is perfect, to learn what searches will cost.
_LOW_TOLERANCE = 0.01
_COSTED_QUERIES = 200
_JUDGED_QUERIES = 500
# In the model's space, where the rows' mean square is 1. Distances that spread further come from
# rows of two sorts, with near relatives and without, and the second sort must still count as hard.
_MOST_DISTANCE_SPREAD = 0.35


def calibrate(
    executor: Executor,
    metric: Metric,
    segments: Sequence[LiveSegment],
    progress: Callable[[float], None],
    codes_only: bool = False,
    most_queries: int = max(QUERIES.values()),
) -> Calibration:
    """`codes_only` also measures the recall that will be left once the vectors have gone."""
    # Each machine of several finds k rows of its own, so together they need less effort than one.
    # What is measured must still hold when machines are lost, down to the last.
    share = executor.one_machines_share(segments)
    truth, curves = GroundTruth(executor, metric, share, most_queries), {}
    for done, k in enumerate(CALIBRATED_KS, 1):
        progress(done / (1 + len(CALIBRATED_KS)))
        curves[k] = sweep(truth, k)
    calibration = Calibration(truth.rows, len(truth.queries), curves)
    if not (codes_only and len(truth.queries)):
        return calibration
    effort, _ = calibration.effort(10, DEFAULT_TARGET_RECALL) or (EXHAUSTIVE, 1)
    from_codes = truth.evaluate(10, effort._replace(rerank=0)).recall
    return msgspec.structs.replace(calibration, recall_from_codes=from_codes)


def sweep(truth: GroundTruth, k: int) -> Curve:
    queries = min(len(truth.queries), QUERIES[k])
    curve = Curve(*_usual_difficulty(truth, k), [])
    recalls, is_costed = np.zeros(queries), np.arange(queries) < _COSTED_QUERIES
    for tolerance in _TOLERANCES if queries else ():
        # A query that is already perfect stays so with more effort, and need not run again.
        which = np.flatnonzero((recalls < 1) | is_costed)
        recalls[which], work = truth.evaluate(k, curve.effort(tolerance), which)
        if not curve.points:  # only the first pass runs every query
            signs = work.distance, work.crowding
        recall, worst = float(recalls.mean()), min(_worst_third(recalls, sign) for sign in signs)
        error = standard_error(recalls, k) * math.sqrt(1 + queries / _USERS_QUERIES)
        floor = recall - MARGIN_IN_STANDARD_ERRORS * error
        scanned = min(1.0, float(work.scanned[:_COSTED_QUERIES].mean()) / truth.entries)
        reranked = float(work.reranked[:_COSTED_QUERIES].mean())
        curve.points.append(CurvePoint(tolerance, recall, floor, scanned, reranked, worst))
        if tolerance < _LOW_TOLERANCE and (recall == 1 or floor >= _HIGHEST_FLOOR):
            break
    return curve


def _worst_third(recalls: Array, sign: Array) -> float:
    """The lowest recall of any third of the queries that lie together in a sign of difficulty.

    An app's queries may all resemble one sort of row.
    """
    in_order, count = recalls[np.argsort(sign, kind="stable")], math.ceil(len(recalls) / 3)
    return float(np.convolve(in_order, np.ones(count), "valid").min() / count)


def _usual_difficulty(truth: GroundTruth, k: int) -> tuple[Difficulty, Difficulty]:
    """The median of each sign, and how far the 95th percentile lies above it."""
    tolerance = 1 - DEFAULT_TARGET_RECALL
    some = np.arange(min(len(truth.queries), _JUDGED_QUERIES))
    work = truth.evaluate(k, Effort(tolerance, math.inf, rerank=0), some).work

    def summary(sign: Array) -> tuple[float, float]:
        judged = sign[np.isfinite(sign)]
        # With nothing to go by, every query counts as unusual.
        median, high = np.quantile(judged, [0.5, 0.95]) if len(judged) else (-1e9, -1e9)
        return float(median), max(float(high - median), 1e-6)

    medians, spreads = zip(summary(work.distance), summary(work.crowding), strict=True)
    return Difficulty(*medians), Difficulty(min(spreads[0], _MOST_DISTANCE_SPREAD), spreads[1])
