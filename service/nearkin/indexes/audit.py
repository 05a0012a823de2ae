"""Checks the recall target on the searches that users really send.

The latest queries are held with their filters, in memory only, and measured against exact search in
the background. If they fall short of the target, searches on that model take more caution. An
audit never brings the effort under what calibration set, so new traffic cannot find it low.

Each namespace has its own sample and its own caution, so one's queries never change another's.
"""

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct

from nearkin.arrays import Array, Floats, Integers, chunks
from nearkin.catalogue.indexes import read_index, save_live_calibration, update_field
from nearkin.errors import NotFound
from nearkin.index_record import IndexRecord
from nearkin.indexes.store import Store
from nearkin.search.effort import CALIBRATED_KS
from nearkin.search.filters import Filter
from nearkin.search.ground_truth import recalls_of, standard_error
from nearkin.search.plan import SearchOptions, make_plan
from nearkin.search.snapshot import Snapshot
from nearkin.storage.segments.namespaces import namespace_digest

T = TypeVar("T")

SAMPLE_QUERIES = 1000
AUDIT_EVERY = 250
# Across all indexes. Past it, the fullest samples lose their oldest queries.
_MOST_BYTES = 48 * 2**20
# Apart from those of first samples, an index's audits take at most these shares of the time: while
# queries keep coming, and once they have paused.
_BUSY_DUTY, _IDLE_DUTY, _PAUSE_SECONDS = 0.02, 0.25, 0.25
# An audit passes over the sample once for the truth and once for each caution that it tries. A pass
# stops after the batch in which its time runs out.
_PASS_SECONDS, _BATCH_QUERIES = 1.5, 64
_CAUTIONS = (0, 1, 2, 4, 8, 16)
# Caution this old must be earned again, so that effort can fall as well as rise. Only a process
# that has seen a full sample may lower it.
_STALE_SECONDS = 600


class _Query(Struct, frozen=True, gc=False):
    vector: bytes
    filter: Filter | None
    nbytes: int


@dataclass
class _Sample:
    """A namespace's latest queries, oldest first, and how many of them have been audited."""

    queries: deque[_Query] = field(default_factory=deque)
    nbytes: int = 0
    seen: int = 0
    audited_through: int = 0
    model_id: str | None = None
    audited_at: float = 0

    def add(self, vectors: Floats, condition: Filter | None) -> None:
        size = vectors.itemsize * vectors.shape[1]
        nbytes = size + (condition.nbytes if condition else 0)
        latest = vectors[-SAMPLE_QUERIES:].tobytes()
        for start in range(0, len(latest), size):
            self.queries.append(_Query(latest[start : start + size], condition, nbytes))
            self.nbytes += nbytes
        self.seen += len(vectors)
        self.trim(_MOST_BYTES)

    def trim(self, most_bytes: int) -> None:
        while len(self.queries) > SAMPLE_QUERIES or self.nbytes > most_bytes:
            self.nbytes -= self.queries.popleft().nbytes

    def is_due(self, model_id: str | None, is_rested: bool) -> bool:
        if model_id is None or self.seen < AUDIT_EVERY:
            return False
        if model_id != self.model_id or self.audited_through < SAMPLE_QUERIES <= self.seen:
            return True
        is_new = self.audited_through < SAMPLE_QUERIES
        return (is_new or is_rested) and self.seen - self.audited_through >= AUDIT_EVERY


@dataclass
class _Traffic:
    """A dense field's samples, by namespace, and the time that their audits have to share."""

    samples: defaultdict[bytes, _Sample] = field(default_factory=lambda: defaultdict(_Sample))
    seen_at: float = 0
    audited_at: float = 0
    audit_seconds: float = 0

    def next_due(self, model_id: str | None) -> tuple[bytes, _Sample] | None:
        """Of the samples that are due, the one that has waited longest."""
        now = time.monotonic()
        duty = _IDLE_DUTY if now - self.seen_at >= _PAUSE_SECONDS else _BUSY_DUTY
        is_rested = (now - self.audited_at) * duty >= self.audit_seconds
        due = [pair for pair in self.samples.copy().items() if pair[1].is_due(model_id, is_rested)]
        return min(due, key=lambda pair: pair[1].audited_at, default=None)


class _Batch(NamedTuple):
    """Queries with one filter, and their exact neighbours."""

    filter: Filter | None
    queries: Floats
    truth: Integers


class Auditor:
    """Keeps a sample of each namespace's searches in this process, and audits it when due."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._traffic: defaultdict[tuple[str, str], _Traffic] = defaultdict(_Traffic)
        self._lock = threading.Lock()

    def observe(
        self, snapshot: Snapshot, namespace: bytes, condition: Filter | None, queries: Floats
    ) -> None:
        index = snapshot.index
        if self._store.settings.audit_queries and index.model_id and index.keep_vectors != "none":
            with self._lock:
                traffic = self._traffic[index.id, index.field_name]
                traffic.samples[namespace].add(queries, condition)
                traffic.seen_at = time.monotonic()

    def is_pending(self, index: IndexRecord, read_at: float) -> bool:
        """Whether the record, whose read began at this monotonic time, lacks an audit's result."""
        if (traffic := self._traffic.get((index.id, index.field_name))) is None:
            return False
        # In this order, since an audit notes its time before it stops being due.
        return traffic.next_due(index.model_id) is not None or traffic.audited_at >= read_at

    def run_due(self, snapshots: list[Snapshot]) -> None:
        """`snapshots` are those of all open indexes."""
        self._forget_excess({snapshot.index.id for snapshot in snapshots})
        fields = [(whole, index) for whole in snapshots for index in whole.index.fields]
        for whole, index in fields:
            traffic = self._traffic.get((index.id, index.field_name))
            if traffic is None or not (due := traffic.next_due(index.model_id)):
                continue
            snapshot = whole.using(index.field_name)
            namespace, sample = due
            with self._lock:
                started, seen, queries = time.monotonic(), sample.seen, list(sample.queries)
            try:
                with suppress(NotFound):  # the index was deleted meanwhile
                    self._audit(snapshot, namespace, queries, may_lower=seen >= SAMPLE_QUERIES)
            finally:
                traffic.audited_at = sample.audited_at = time.monotonic()
                traffic.audit_seconds = traffic.audited_at - started
                sample.audited_through, sample.model_id = seen, index.model_id

    def _forget_excess(self, open_ids: set[str]) -> None:
        with self._lock:
            for closed in [key for key in self._traffic if key[0] not in open_ids]:
                del self._traffic[closed]
            samples = [s for traffic in self._traffic.values() for s in traffic.samples.values()]
            while sum(sample.nbytes for sample in samples) > _MOST_BYTES:
                most_bytes = max(sample.nbytes for sample in samples) * 7 // 8
                for sample in samples:
                    sample.trim(most_bytes)

    def _audit(
        self, snapshot: Snapshot, namespace: bytes, queries: list[_Query], may_lower: bool
    ) -> None:
        searched = _for_one_pass(_with_truth(snapshot, namespace, queries))
        if not (batches := [batch for batch in searched if (batch.truth >= 0).any()]):
            return
        live = (snapshot.index.live_calibration or {}).get(namespace_digest(namespace))
        current, target = snapshot.live_caution(namespace), snapshot.index.target_recall
        is_stale = live and time.time() - live["measured_at"] > _STALE_SECONDS
        least = 0 if is_stale and may_lower else current
        for caution in (caution for caution in _CAUTIONS if caution >= least):
            recalls = _measure(snapshot, namespace, batches, caution)
            # Chance must not raise the caution, but once it has to rise it rises far enough.
            if not _falls_short(recalls, target, allow_for_chance=caution == least):
                break
        at_ten = np.concatenate([found for (k, _), found in recalls.items() if k == 10])
        is_new = caution != current or least < caution
        self._save(snapshot, namespace, at_ten, caution if is_new else None)

    def _save(
        self, audited: Snapshot, namespace: bytes, recalls: Array, caution: float | None
    ) -> None:
        with self._store.database.write() as connection:
            then = audited.index
            index = read_index(connection, then.id, lock=True).using(then.field_name)
            if (index.model_id, index.target_recall) != (then.model_id, then.target_recall):
                return
            digest, cautions = namespace_digest(namespace), dict(index.live_calibration or {})
            saved, known = cautions.pop(digest, None), (then.live_calibration or {}).get(digest)
            if saved and saved != known and saved["caution"] > (caution or 0):
                return  # another process has found meanwhile that its queries need more
            when = {"measured_at": self._store.database.clock(connection)}
            report = {"recall": float(recalls.mean()), "k": 10, "queries": len(recalls)}
            update_field(connection, index, live_recall=report | when)
            if caution is not None:
                if caution:
                    cautions[digest] = when | {"caution": caution}
                save_live_calibration(connection, index, cautions or None)


def _for_one_pass(steps: Iterable[T]) -> Iterator[T]:
    deadline = time.monotonic() + _PASS_SECONDS
    for step in steps:
        yield step
        if time.monotonic() > deadline:
            return


def _with_truth(snapshot: Snapshot, namespace: bytes, queries: list[_Query]) -> Iterator[_Batch]:
    """The distinct queries, latest first, so that a short pass sees those."""
    latest = list(dict.fromkeys(reversed(queries)))
    for part in chunks(len(latest), AUDIT_EVERY):
        by_filter = defaultdict(list)
        for query in latest[part]:
            by_filter[query.filter].append(np.frombuffer(query.vector, np.float32))
        for condition, vectors in by_filter.items():
            options = SearchOptions(CALIBRATED_KS[-1], condition, exact=True, namespace=namespace)
            exact = make_plan(snapshot, options)
            for some in chunks(len(vectors), _BATCH_QUERIES):
                batch = np.stack(vectors[some])
                yield _Batch(condition, batch, exact.searcher.search(batch).addresses())


def _measure(
    snapshot: Snapshot, namespace: bytes, batches: list[_Batch], caution: float
) -> dict[tuple[int, bool], Array]:
    """Each query's recall at the index's target, by k and by whether it had a filter."""
    cautions = {namespace_digest(namespace): {"caution": caution}}
    trial = replace(snapshot, index=replace(snapshot.index, live_calibration=cautions))
    recalls = defaultdict(list)
    for condition, queries, truth in _for_one_pass(batches):
        for k in CALIBRATED_KS:
            plan = make_plan(trial, SearchOptions(k, condition, namespace=namespace))
            found = plan.searcher.search(queries).addresses()
            recalls[k, condition is not None].append(recalls_of(found, truth[:, :k]))
    return {kind: np.concatenate(parts) for kind, parts in recalls.items()}


def _falls_short(
    recalls: dict[tuple[int, bool], Array], target: float, allow_for_chance: bool
) -> bool:
    """A part of a sample may miss the target by its own noise; a full one at k = 10, not at all."""

    def allowance(k: int, found: Array) -> float:
        errors = 3 * math.sqrt(max(0, 1 - len(found) / SAMPLE_QUERIES))
        return errors * standard_error(found, k) + (0 if k == 10 else 0.005)

    return any(
        found.mean() + allow_for_chance * allowance(k, found) < target
        for (k, _), found in recalls.items()
    )
