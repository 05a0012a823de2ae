"""Upkeep: the jobs that an index needs. It is derived from the catalogue, so lost jobs return."""

from dataclasses import dataclass
from itertools import takewhile

from nearkin.catalogue import Connection
from nearkin.catalogue.jobs import ACTIVE, JobRecord, Kind, read_jobs
from nearkin.catalogue.manifest import (
    ModelSummary,
    SegmentSummary,
    read_model_summaries,
    read_summaries,
)
from nearkin.index_record import IndexRecord
from nearkin.indexes.store import Store
from nearkin.jobs.drift import has_drifted
from nearkin.jobs.merging import SegmentLimit, choose_merges, erasure_cutoff

# Below this, exact search is about as fast as an index.
TRAIN_FROM_ROWS = 5000
OUTGROWN_AT = 3
# Calibration is repeated once this share of the rows has changed.
CHANGED_SHARE = 0.05
_CROWDED_SEGMENTS = 24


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

    @property
    def not_before(self) -> float:
        return self.backoff.retry_at if self.backoff else 0


def read_tasks(connection: Connection, index: IndexRecord, store: Store) -> list[Task]:
    summaries = read_summaries(connection, index.id)
    model = read_model_summaries(connection, index.id).get(index.model_id)
    wanted: list[tuple[Kind, float, float]] = []
    if index.tail_bytes:
        is_large = index.tail_bytes >= store.settings.max_tail_bytes // 4
        wanted.append(("flush", 0.3, 0 if is_large else 5))
    if index.auto_train and _needs_training(index, model):
        wanted.append(("train", 1, 60))
    limit, cutoff = SegmentLimit.of(index, store), erasure_cutoff(connection, store)
    if merges := choose_merges(summaries, index.model_id, limit, erase_through=cutoff):
        wanted.append(("compact", 1, 0 if max(map(len, merges)) > _CROWDED_SEGMENTS else 60))
    if model and (changed := _changed_share(index, model, summaries)) >= CHANGED_SHARE:
        wanted.append(("calibrate", 1, 60 if changed >= 0.5 else 600))
    return [Task(*task, _read_backoff(connection, index, task[0])) for task in wanted]


def _needs_training(index: IndexRecord, model: ModelSummary | None) -> bool:
    if index.live_rows < max(TRAIN_FROM_ROWS, index.training_options.get("lists", 0)):
        return False
    if model is None or index.live_rows >= OUTGROWN_AT * model.sized_for:
        return True
    return has_drifted(index, model)


def _changed_share(
    index: IndexRecord, model: ModelSummary, summaries: list[SegmentSummary]
) -> float:
    """Of the rows that a calibration would see, since the last one."""
    coded = min(
        sum(s.live_rows for s in summaries if s.model_id == index.model_id), index.live_rows
    )
    # Rows that have no codes yet would teach a calibration nothing.
    changed = index.changes - model.calibrated_at_changes - (index.live_rows - coded)
    return float(changed / index.live_rows) if coded and index.keep_vectors != "none" else 0


def _read_backoff(connection: Connection, index: IndexRecord, kind: Kind) -> Backoff | None:
    """Each failure or cancel in a row doubles the wait, which is short if writes depend on it."""
    latest = read_jobs(connection, 7, index_id=index.id, kind=kind)
    ended = [job for job in latest if job.state not in ACTIVE]
    failures = list(takewhile(lambda job: job.state != "succeeded", ended))
    if not failures:
        return None
    # A write waits 20 s for room by default, so one sent after the cause has gone is taken.
    wait = min(0.5 * 2.0 ** len(failures), 16) if kind == "flush" else 60 * 2.0 ** len(failures)
    return Backoff(failures[0], (failures[0].finished_at or 0) + wait)
