"""What an index says of upkeep that failed, as time passes."""

from sqlalchemy import update

from nearkin.catalogue import jobs, tables
from nearkin.jobs.pending import read_pending
from tests.support.stepped import NAME


def age_jobs(local, seconds):
    times = {name: tables.jobs.c[name] - seconds for name in ("created_at", "finished_at")}
    with local.store.database.write() as connection:
        connection.execute(update(tables.jobs).values(times))


def pending(local):
    index = local.store.record(NAME)
    with local.store.database.read() as connection:
        return read_pending(connection, [index], local.store)[index.id]


def fail_a_compaction(local, vectors):
    local.create()
    local.upsert(range(20), vectors[:20])
    local.settle()
    local.delete(range(10))
    local.run("flush")
    [job] = local.due()
    claimed = local.claim(job)
    with local.store.database.write() as connection:
        local.scheduler.queue.fail(connection, claimed, "no luck")


def test_failed_upkeep_is_pending_until_its_retry_succeeds(local, vectors):
    fail_a_compaction(local, vectors)
    count, backoff, is_backing_off = pending(local)
    assert (count, backoff.job.error, is_backing_off, local.due()) == (1, "no luck", True, [])

    age_jobs(local, 121)
    assert [job.kind for job in local.due()] == ["compact"]
    count, backoff, is_backing_off = pending(local)
    assert (count, backoff.job.error, is_backing_off) == (1, "no luck", False)
    local.settle()
    assert pending(local) == (0, None, False)


def test_a_failure_does_not_come_back_when_later_successes_are_forgotten(local, vectors):
    fail_a_compaction(local, vectors)
    age_jobs(local, 121)
    local.settle()
    age_jobs(local, 3600)
    with local.store.database.write() as connection:
        jobs.forget_old(local.store.database, connection)
        kept = connection.execute(tables.jobs.select()).all()
    assert sorted((job.kind, job.state) for job in kept) == [
        ("compact", "failed"),
        ("compact", "succeeded"),
        ("flush", "succeeded"),
    ]
    local.delete(range(15))
    local.run("flush")
    assert pending(local) == (1, None, False)
