"""Upkeep: the jobs that an index needs. It is derived from the catalogue, so lost jobs return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from nearkin.catalogue import Connection
from nearkin.catalogue.jobs import ACTIVE, JobRecord, Kind, kinds_that_failed, read_jobs
from nearkin.catalogue.log import logs_with_tombstones
from nearkin.catalogue.manifest import (
    ModelSummary,
    SegmentSummary,
    read_model_summaries_of,
    read_summaries_of,
)
from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.indexes.store import Store
from nearkin.jobs.drift import has_drifted
from nearkin.jobs.merging import SegmentLimit, choose_merges
from nearkin.settings import Settings

# Below this, exact search is about as fast as an index.
TRAIN_FROM_ROWS = 5000
OUTGROWN_AT = 3
# Calibration is repeated once this share of the rows has changed.
CHANGED_SHARE = 0.05
_CROWDED_SEGMENTS = 24
# Of the latest jobs of a kind, which may be for several fields, this many decide a backoff.
_RECENT_JOBS, _MOST_DOUBLINGS = 128, 7
# A tail within both of these may stay in the log.
_HANDFUL_ROWS, _HANDFUL_BYTES = 100, 2**17
# One under this costs a search little, so it waits for more.
_SMALL_TAIL_BYTES = 2**20
# The worker erases what flushes leave in the database at least this often.
LOG_ERASURE_SECONDS = 3600


@dataclass(frozen=True)
class Backoff:
    """The wait that follows a job that failed or was cancelled, before the next of its kind."""

    job: JobRecord
    retry_at: float


@dataclass(frozen=True)
class Task:
    """Upkeep that an index needs, and that may not be queued yet.

    It waits until the writes have paused for `debounce` seconds, but for no more than `max_wait`.
    """

    kind: Kind
    debounce: float
    max_wait: float
    backoff: Backoff | None = None
    using: str = UNNAMED  # the dense field to train or calibrate

    @property
    def not_before(self) -> float:
        return self.backoff.retry_at if self.backoff else 0


class Upkeep(NamedTuple):
    """What an index needs now, and when it will need more even if nothing changes it."""

    tasks: list[Task]
    deadline: float


def read_upkeep(
    connection: Connection,
    indexes: Sequence[IndexRecord],
    store: Store,
    now: float,
    flush_all: bool = False,
) -> dict[str, Upkeep]:
    """Each index's upkeep by its id, in a few queries. `flush_all` leaves no row in a log."""
    if not indexes:
        return {}
    ids, settings = [index.id for index in indexes], store.settings
    segments_of = read_summaries_of(connection, ids)
    models_of = read_model_summaries_of(connection, [i.id for i in indexes if _has_model(i)])
    handfuls = {i.id for i in indexes if _is_handful(i, segments_of[i.id], settings)}
    deleting = logs_with_tombstones(connection, list(handfuls))
    most_bytes, found = SegmentLimit.most_bytes_in(store), {}
    for index in indexes:
        segments = segments_of[index.id]
        models = {model.id: model for model in models_of[index.id]}
        flush_at = 0 if index.tail_bytes else math.inf
        if index.id in handfuls and not flush_all:
            flush_at = _log_erasure(index, segments, settings) if index.id in deleting else math.inf
        tasks = [_flush(index, settings)] if flush_at <= now else []
        limit = SegmentLimit.of(index, store, most_bytes)
        tasks += _rewrites(index, models, segments, limit, now - settings.erasure_seconds)
        erasures = (s.created_at + settings.erasure_seconds for s in segments if s.dead_rows)
        deadline = min((at for at in (flush_at, *erasures) if at > now), default=math.inf)
        found[index.id] = Upkeep(tasks, deadline)
    _add_backoffs(connection, found)
    return found


def _is_handful(index: IndexRecord, segments: list[SegmentSummary], settings: Settings) -> bool:
    """Whether the tail is too small to deserve a segment, and has no model to be encoded by."""
    is_small = 0 < index.tail_bytes < _HANDFUL_BYTES and is_small_tail(index.tail_bytes, settings)
    rows = index.live_rows - sum(segment.live_rows for segment in segments)
    return is_small and rows <= _HANDFUL_ROWS and not _has_model(index)


def _has_model(index: IndexRecord) -> bool:
    return any(index.model_ids.values())


def _log_erasure(index: IndexRecord, segments: list[SegmentSummary], settings: Settings) -> float:
    """When a log with tombstones must be flushed. Compaction sees only those that have been.

    An index is older than its deletions, so its age bounds theirs with nothing more stored.
    """
    return 0 if segments else index.created_at + settings.erasure_seconds - LOG_ERASURE_SECONDS


def is_small_tail(tail_bytes: int, settings: Settings) -> bool:
    return tail_bytes < min(_SMALL_TAIL_BYTES, settings.max_tail_bytes // 4)


def _flush(index: IndexRecord, settings: Settings) -> Task:
    if is_small_tail(index.tail_bytes, settings):
        return Task("flush", 2, 120)
    if index.tail_bytes >= settings.max_tail_bytes // 4:
        return Task("flush", 0, 0)
    return Task("flush", 0.3, 2 if _has_model(index) else 5)


def _rewrites(
    index: IndexRecord,
    models: dict[str, ModelSummary],
    segments: list[SegmentSummary],
    limit: SegmentLimit,
    erase_through: float,
) -> list[Task]:
    tasks = []
    for field in index.fields:
        model = models[field.model_id] if field.model_id else None
        if field.auto_train and _needs_training(field, model):
            tasks.append(Task("train", 1, 60, using=field.field_name))
        if model and (changed := _changed_share(field, model, segments)) >= CHANGED_SHARE:
            tasks.append(
                Task("calibrate", 1, 60 if changed >= 0.5 else 600, using=field.field_name)
            )
    if any(segment.text_signature != index.text_signature for segment in segments):
        tasks.append(Task("compact", 0, 0))  # searches of the text are refused until it has run
    elif merges := choose_merges(segments, index, limit, erase_through=erase_through):
        tasks.append(Task("compact", 1, 0 if max(map(len, merges)) > _CROWDED_SEGMENTS else 60))
    return tasks


def _needs_training(index: IndexRecord, model: ModelSummary | None) -> bool:
    if index.trainable_rows < max(TRAIN_FROM_ROWS, index.training_options.get("lists", 0)):
        return False
    if model is None or index.live_rows >= OUTGROWN_AT * model.sized_for:
        return True
    return has_drifted(index, model)


def _changed_share(
    index: IndexRecord, model: ModelSummary, summaries: list[SegmentSummary]
) -> float:
    """The share of rows that have changed since the last calibration, and have codes."""
    current = (s for s in summaries if s.model_ids[index.field_name] == index.model_id)
    coded = min(sum(s.live_rows for s in current), index.live_rows - index.unindexed)
    # Rows that have no codes yet would teach a calibration nothing.
    changed = index.changes - model.calibrated_at_changes - (index.live_rows - coded)
    return float(changed / index.live_rows) if coded > 0 and index.keep_vectors != "none" else 0


def _add_backoffs(connection: Connection, upkeep: dict[str, Upkeep]) -> None:
    needy = [index_id for index_id, needed in upkeep.items() if needed.tasks]
    for index_id, kind in kinds_that_failed(connection, needy):
        tasks = upkeep[index_id].tasks
        for number, task in enumerate(tasks):
            if task.kind == kind:
                tasks[number] = replace(task, backoff=_read_backoff(connection, index_id, task))


def _read_backoff(connection: Connection, index_id: str, task: Task) -> Backoff | None:
    """The task's backoff. It doubles with each failure or cancel, and is short for a flush."""
    kind = task.kind
    latest = read_jobs(connection, _RECENT_JOBS, index_id=index_id, kind=kind)
    ended = [job for job in latest if job.state not in ACTIVE and job.using == task.using]
    failures = list(takewhile(lambda job: job.state != "succeeded", ended[:_MOST_DOUBLINGS]))
    if not failures:
        return None
    # A write waits 20 s for room by default, so one sent after the cause has gone is taken.
    wait = min(0.5 * 2.0 ** len(failures), 16) if kind == "flush" else 60 * 2.0 ** len(failures)
    return Backoff(failures[0], (failures[0].finished_at or 0) + wait)
