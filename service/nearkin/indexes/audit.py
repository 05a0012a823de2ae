"""Checks the recall promise on the queries that users really send.

Calibration uses stored rows as queries, and real ones (questions against passages) can be harder.
So the latest queries are held, in memory only, and marked against exact search in the background.
If they fall short of the target they get a calibration of their own, which only ever adds effort.
"""

import math
import time
from collections import deque
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from nearkin.arrays import Floats
from nearkin.catalogue.indexes import change_layout, read_index, update_index
from nearkin.indexes.store import Store
from nearkin.quantize.holdout import distinct
from nearkin.search.calibrate import calibrate
from nearkin.search.effort import CALIBRATED_KS, Calibration
from nearkin.search.exam import Exam, standard_error
from nearkin.search.plan import calibrated_effort
from nearkin.search.snapshot import Snapshot

SAMPLE_QUERIES = 1000
AUDIT_EVERY = 250
# Across all indexes. Past it, the fullest samples lose their oldest queries.
_MOST_BYTES = 48 * 2**20
# Once an index's first sample has been audited, audits take at most these shares of the time: while
# queries keep coming, and once they have paused.
_BUSY_DUTY, _IDLE_DUTY, _PAUSE_SECONDS = 0.02, 0.25, 0.25
# A live calibration this old is measured again, so that effort can fall as well as rise.
_STALE_SECONDS = 600


@dataclass
class _Sample:
    queries: deque[bytes] = field(default_factory=lambda: deque(maxlen=SAMPLE_QUERIES))
    seen: int = 0
    audited_through: int = 0
    model_id: str | None = None
    seen_at: float = 0
    audited_at: float = 0
    audit_seconds: float = 0

    def is_due(self, model_id: str | None) -> bool:
        if model_id is None or self.seen < AUDIT_EVERY:
            return False
        if model_id != self.model_id or self.audited_through < SAMPLE_QUERIES <= self.seen:
            return True
        now = time.monotonic()
        duty = _IDLE_DUTY if now - self.seen_at >= _PAUSE_SECONDS else _BUSY_DUTY
        is_rested = (now - self.audited_at) * duty >= self.audit_seconds
        is_new = self.audited_through < SAMPLE_QUERIES
        return (is_new or is_rested) and self.seen - self.audited_through >= AUDIT_EVERY


class Auditor:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._samples: dict[str, _Sample] = {}

    def observe(self, snapshot: Snapshot, queries: Floats) -> None:
        index = snapshot.index
        if self._store.settings.audit_queries and index.model_id and index.keep_vectors != "none":
            sample = self._samples.get(index.id) or self._samples.setdefault(index.id, _Sample())
            sample.queries.extend(map(np.ndarray.tobytes, queries[-SAMPLE_QUERIES:]))
            sample.seen, sample.seen_at = sample.seen + len(queries), time.monotonic()

    def is_pending(self, index_id: str, model_id: str | None) -> bool:
        sample = self._samples.get(index_id)
        return sample is not None and sample.is_due(model_id)

    def run_due(self, snapshots: list[Snapshot]) -> None:
        """`snapshots` are those of all open indexes."""
        self._forget_excess({s.index.id: s.index.dimension for s in snapshots})
        for snapshot in snapshots:
            index, sample = snapshot.index, self._samples.get(snapshot.index.id)
            if sample is None or not sample.is_due(index.model_id):
                continue
            started, seen = time.monotonic(), sample.seen
            queries = np.frombuffer(b"".join(sample.queries), np.float32).reshape(
                -1, index.dimension
            )
            try:
                self._audit(snapshot, queries, seen - sample.audited_through)
            finally:
                sample.audited_at = time.monotonic()
                sample.audit_seconds = sample.audited_at - started
                sample.audited_through, sample.model_id = seen, index.model_id

    def _forget_excess(self, dimensions: dict[str, int]) -> None:
        for closed in self._samples.keys() - dimensions.keys():
            del self._samples[closed]
        samples = [(s, 4 * dimensions.get(key, 0)) for key, s in list(self._samples.items())]
        while sum(len(sample.queries) * size for sample, size in samples) > _MOST_BYTES:
            fullest, _ = max(samples, key=lambda pair: len(pair[0].queries) * pair[1])
            for _ in range(-(-len(fullest.queries) // 8)):
                fullest.queries.popleft()

    def _audit(self, snapshot: Snapshot, queries: Floats, fresh: int) -> None:
        index = snapshot.index
        pieces = [p for p in snapshot.pieces if p.live.count and p.segment.model is snapshot.model]
        if not pieces or not len(queries):
            return

        def exam_of(chosen: Floats) -> Exam:
            return Exam(index.metric, pieces, chosen[distinct(chosen)])

        # The latest few tell cheaply whether the whole sample is worth marking.
        exam, live = exam_of(queries[-AUDIT_EVERY:]), snapshot.live_calibration
        recalls = _mark(snapshot, exam)
        is_stale = live is not None and (
            live.queries + AUDIT_EVERY // 2 < len(distinct(queries))
            or (fresh >= SAMPLE_QUERIES and time.time() - live.measured_at > _STALE_SECONDS)
        )
        if is_stale or any(recall < index.target_recall for recall, _ in recalls.values()):
            exam = exam_of(queries) if len(queries) > AUDIT_EVERY else exam
            recalls = _mark(snapshot, exam)
            if is_stale or _falls_short(recalls, exam, index.target_recall):
                snapshot = _recalibrated(snapshot, exam)
                recalls = _mark(snapshot, exam)
        report = {"recall": recalls[10][0], "k": 10, "queries": len(exam.queries)}
        self._save(snapshot, snapshot.live_calibration != live, report)

    def _save(self, snapshot: Snapshot, recalibrated: bool, report: dict[str, float]) -> None:
        with self._store.database.write() as connection:
            index = read_index(connection, snapshot.index.id, lock=True)
            report = report | {"measured_at": self._store.database.clock(connection)}
            update_index(connection, index.id, live_recall=report)
            if recalibrated:
                change_layout(connection, index, live_calibration=snapshot.index.live_calibration)


def _mark(snapshot: Snapshot, exam: Exam) -> dict[int, tuple[float, float]]:
    """Per calibrated k, the recall of a default search and its standard error."""
    marked = {}
    for k in CALIBRATED_KS:
        effort = calibrated_effort(
            snapshot, exam.stored, k, snapshot.index.target_recall, exam.rows
        )
        if effort is None:  # such a search is exact
            marked[k] = 1.0, 0.0
        else:
            marks = exam.sit(k, effort, np.arange(len(exam.queries)))
            marked[k] = marks.recall, standard_error(marks.recalls, k)
    return marked


def _falls_short(recalls: dict[int, tuple[float, float]], exam: Exam, target: float) -> bool:
    """A part of a sample must miss the target by more than its own noise; a full one, at all.

    Only k = 10 is held to that so strictly, or chance alone would often add effort.
    """
    allowance = 3 * math.sqrt(max(0, 1 - len(exam.queries) / SAMPLE_QUERIES))
    return any(
        recall + allowance * error + (0 if k == 10 else 0.005) < target
        for k, (recall, error) in recalls.items()
    )


def _recalibrated(snapshot: Snapshot, exam: Exam) -> Snapshot:
    def with_live(live: Calibration | None) -> Snapshot:
        encoded = msgspec.to_builtins(live, str_keys=True)
        return replace(snapshot, index=replace(snapshot.index, live_calibration=encoded))

    plain = with_live(None)
    is_needed = _falls_short(_mark(plain, exam), exam, snapshot.index.target_recall)
    return with_live(calibrate(exam)) if is_needed else plain
