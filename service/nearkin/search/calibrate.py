"""Measures recall against effort, for each calibrated k.

From almost no effort, each step raises `reach` or `doubt`, whichever buys more recall for its cost,
until recall is all but perfect.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from nearkin.arrays import Array, Metric
from nearkin.search.assembly import HeldElsewhere
from nearkin.search.effort import (
    CALIBRATED_KS,
    DEFAULT_TARGET_RECALL,
    EXHAUSTIVE,
    Calibration,
    Effort,
    Rung,
)
from nearkin.search.exam import Exam, draw_stored_queries, standard_error
from nearkin.search.snapshot import Piece

# A query's recall varies less the larger k is, so fewer queries measure it as well.
QUERIES = {1: 2500, 10: 2500, 100: 500}
# The margin covers the error of this sample, and that of a user's own check on a thousand queries.
MARGIN_IN_STANDARD_ERRORS = 3
_USERS_QUERIES = 1000
_REACH_STEP = 0.08
_HIGHEST_FLOOR = 0.997
_MOST_STEPS = 80
_COSTED_QUERIES = 100


class _Point(NamedTuple):
    effort: Effort
    recalls: Array
    cost: float
    reranked: float


def calibrate_on_rows(
    metric: Metric,
    pieces: Sequence[Piece],
    progress: Callable[[float], None],
    codes_only: bool = False,
) -> Calibration:
    """`codes_only` also measures the recall that will be left once the vectors have gone."""
    # Each machine of several finds k rows of its own, so together they need less effort than one.
    # What is measured must still hold when machines are lost, down to the last.
    if isinstance(first := pieces[0].segment, HeldElsewhere):
        pieces = first.one_machines_share(pieces)
    queries, places = draw_stored_queries(pieces, max(QUERIES.values()), np.random.default_rng(0))
    exam = Exam(metric, pieces, queries, places)
    calibration = calibrate(exam, progress)
    if not codes_only or not len(queries):
        return calibration
    effort = calibration.effort(10, DEFAULT_TARGET_RECALL, exam.rows) or EXHAUSTIVE
    marks = exam.sit(10, effort, np.arange(len(queries)), rerank=False)
    return msgspec.structs.replace(calibration, recall_from_codes=marks.recall)


def calibrate(exam: Exam, progress: Callable[[float], None] = lambda done: None) -> Calibration:
    count = len(exam.queries)
    curves = {}
    for done, k in enumerate(CALIBRATED_KS):
        progress((1 + done) / (1 + len(CALIBRATED_KS)))
        curves[k] = climb(exam, k, min(count, QUERIES[k])) if count else []
    return Calibration(exam.rows, count, curves, time.time())


def climb(exam: Exam, k: int, count: int) -> list[Rung]:
    model = exam.stored.model
    # In bytes of codes scanned: a reranked vector is a miss to main memory.
    prices = np.array([1000, model.record_bytes, 3000 + 24 * exam.queries.shape[1], 0])
    costed = np.arange(count) < _COSTED_QUERIES

    def measure(reach: float, doubt: float, before: Array) -> _Point:
        """A query that is already perfect stays so with more effort, and need not run again."""
        which = np.flatnonzero((before < 1) | costed)
        marks = exam.sit(k, Effort(reach, doubt), which)
        recalls = before.copy()
        recalls[which] = marks.recalls
        work = marks.work[:_COSTED_QUERIES].mean(0)
        scanned = min(1.0, float(work[1]) / exam.rows)
        return _Point(Effort(reach, doubt, scanned), recalls, float(work @ prices), float(work[2]))

    point = measure(_idle_reach(exam, k), 0.6, np.zeros(count))
    curve = [_rung(point, k)]
    while point.recalls.min() < 1 and curve[-1].floor < _HIGHEST_FLOOR and len(curve) < _MOST_STEPS:
        reach, doubt, _ = point.effort
        more_reach, more_doubt = reach + _REACH_STEP, doubt + max(0.4, doubt / 8)
        moves = [
            measure(more_reach, doubt, point.recalls),
            measure(reach, more_doubt, point.recalls),
        ]
        yields = [
            (move.recalls.sum() - point.recalls.sum()) / max(move.cost - point.cost, 1)
            for move in moves
        ]
        if max(yields) > 0:
            point = moves[int(np.argmax(yields))]
        else:
            point = measure(more_reach + _REACH_STEP, more_doubt, point.recalls)
        curve.append(_rung(point, k))
    return curve


def _idle_reach(exam: Exam, k: int) -> float:
    """About the greatest reach at which queries visit no more lists than k forces them to."""
    few = np.arange(min(len(exam.queries), 32))

    def lists_visited(reach: float) -> float:
        return float(exam.sit(k, Effort(reach, 0), few, rerank=False).work[:, 0].mean())

    least, reach = lists_visited(-np.inf), -2.0
    while reach < 0.6 and lists_visited(reach + 0.2) < least + 0.5:
        reach += 0.2
    return reach


def _rung(point: _Point, k: int) -> Rung:
    recall = float(point.recalls.mean())
    error = standard_error(point.recalls, k) * math.sqrt(1 + len(point.recalls) / _USERS_QUERIES)
    return Rung(point.effort, recall, recall - MARGIN_IN_STANDARD_ERRORS * error, point.reranked)
