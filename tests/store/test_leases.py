"""A job that is no longer its worker's can change nothing, and none is tried for ever."""

import pytest
from sqlalchemy import update

from nearkin.catalogue.queue import MOST_LOSSES
from nearkin.catalogue.tables import jobs


@pytest.fixture
def filled(local, vectors):
    local.create()
    local.upsert(range(300), vectors[:300])
    return local


def expire(local, job):
    with local.store.database.write() as connection:
        connection.execute(update(jobs).filter_by(id=job.id).values(lease_expires=0))


def test_a_worker_that_has_lost_its_lease_publishes_nothing(filled):
    first = filled.claim(filled.request("train"))
    assert filled.scheduler.queue.claim(first) is None
    expire(filled, first)
    second = filled.claim(first)

    assert filled.attempt(first).state == "running"
    assert filled.snapshot().model is None
    assert filled.snapshot().index.tail_bytes > 0
    assert filled.attempt(second).state == "succeeded"
    assert (filled.snapshot().count, filled.snapshot().unindexed) == (300, 0)
    filled.sweep()
    assert filled.files() == filled.catalogued_files()


def test_a_job_whose_workers_keep_dying_fails(filled):
    job = filled.request("train")
    for _ in range(MOST_LOSSES):
        expire(filled, filled.claim(job))
    assert filled.scheduler.queue.claim(job) is None
    assert filled.job(job).state == "failed"
    assert "stopped answering" in filled.job(job).error


def test_a_training_holds_back_a_compaction_but_not_a_flush(filled):
    filled.claim(filled.request("train"))
    assert filled.scheduler.queue.claim(filled.request("compact")) is None
    assert filled.run("flush").result == {"rows": 300}


def test_a_training_cancelled_at_the_last_moment_changes_nothing(filled):
    filled.run("train")
    before, job = filled.snapshot(), filled.claim(filled.request("train", seed=1))
    ended = filled.attempt(job, lambda key: key.endswith(".codes") and filled.cancel(job))
    assert ended.state == "cancelled"
    assert filled.snapshot() is before


def test_progress_only_rises(filled):
    reported = []
    filled.attempt(filled.claim(filled.request("train")), progress=reported.append)
    assert reported == sorted(reported)
    assert 0 <= reported[0] < 0.2 and 0.8 < reported[-1] <= 1


def test_calibration_does_not_loop_while_a_compaction_backs_off(local, vectors):
    """Rows flushed during a first training have no codes until a compaction gives them some."""
    local.create()
    local.upsert(range(500), vectors[:500])

    def add_as_many_again(key):
        if key.endswith(".codes"):
            local.upsert(range(500, 1000), vectors[-500:])
            local.run("flush")

    local.run("train", add_as_many_again)
    (compaction,) = local.due()
    assert local.cancel(compaction).kind == "compact"
    assert len(local.settle()) <= 1
