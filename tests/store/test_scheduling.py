"""Which upkeep is queued, in what order, and at what cost, as a worker's scheduler sees it."""

import pytest
from sqlalchemy import event, literal

from nearkin.catalogue.jobs import active_jobs
from nearkin.catalogue.reviews import read_awake, wake_all
from nearkin.engine.store_requests import IndexChanges, IndexChoice
from nearkin.jobs import scheduler
from tests.store.test_erasure import DAY, SECRET, files_with
from tests.support.stepped import NAME

BULKY = [{"text": "x" * 2000}]


@pytest.fixture
def after(monkeypatch):
    """Lets some seconds go by, makes a pass, and returns the active jobs in their turn."""

    def make_pass(local, seconds):
        database = local.store.database
        monkeypatch.setattr(database, "now", database.now + seconds)
        local.scheduler.queue_upkeep()
        with database.read() as connection:
            return local.scheduler.in_turn(active_jobs(connection), database.clock(connection))

    return make_pass


def stop_the_clock(local):
    """From here on only `after` moves it, so a slow moment is no pause in the writes."""
    database = local.store.database
    with database.read() as connection:
        database.now = literal(database.clock(connection))


def awake(local):
    with local.store.database.read() as connection:
        return len(read_awake(connection, local.store.database.clock(connection)))


def test_a_handful_stays_in_the_log_until_it_grows(local, vectors, after):
    local.create()
    local.upsert(range(20), vectors[:20])
    assert (after(local, 10), after(local, 30 * DAY), local.files()) == ([], [], set())
    assert (local.indexes.describe(NAME).pending_jobs, awake(local)) == (0, 0)
    local.upsert(range(20, 90), vectors[:70], BULKY * 70)
    assert local.indexes.describe(NAME).pending_jobs == 1
    assert [job.kind for job in after(local, 3)] == ["flush"]


def test_a_trickle_is_flushed_seldom_and_gets_its_codes_in_a_pause(local, vectors, after):
    local.create()
    local.upsert(range(300), vectors[:300])
    local.run("train")
    stop_the_clock(local)
    for row in range(300, 310):
        local.upsert([row], vectors[[row]])
        assert after(local, 0) == []
    [flush] = after(local, 3)
    local.attempt(local.claim(flush))
    assert local.snapshot().unindexed == 0


def test_a_small_log_that_fills_up_stops_waiting(open_local, vectors, after):
    local = open_local(max_tail_bytes=2**20)
    local.create()
    stop_the_clock(local)
    local.upsert(range(101), vectors[:101])
    assert after(local, 0) == []
    local.upsert(range(200), vectors[:200], BULKY * 200)
    assert [job.kind for job in after(local, 0)] == ["flush"]


def test_a_row_that_is_deleted_in_the_log_is_erased_by_the_deadline(local, vectors, after):
    local.create()
    local.upsert("ab", vectors[:2], [{"note": SECRET}, {"note": "public"}])
    local.delete("a")
    assert (after(local, 10), after(local, 10), awake(local)) == ([], [], 0)
    local.restart()
    [flush] = after(local, DAY - 3600)  # which leaves the hour that the database's erasure takes
    local.attempt(local.claim(flush))
    assert (local.snapshot().index.tail_bytes, files_with(local, SECRET.encode())) == (0, [])
    local.delete("b")
    assert [job.kind for job in after(local, 3)] == ["flush"], "a segment's rows do not wait"


def test_a_sleeping_index_is_trained_once_it_should_be(local, vectors, after, monkeypatch):
    monkeypatch.setattr("nearkin.jobs.upkeep.TRAIN_FROM_ROWS", 300)
    local.create()
    local.upsert(range(300), vectors[:300])
    local.run("flush")
    assert (after(local, 10), after(local, 10), awake(local)) == ([], [], 0)
    local.indexes.configure(NAME, IndexChanges(auto_train=True))
    assert [job.kind for job in after(local, 2)] == ["train"]


def test_the_fullest_log_goes_first_even_if_the_queue_is_full(
    open_local, vectors, after, monkeypatch
):
    monkeypatch.setattr(scheduler, "_MOST_QUEUED", 3)
    local = open_local(max_tail_bytes=2**20)
    for rows in (70, 100, 80, 110, 90):
        local.create(f"small-{rows}")
        local.upsert(range(rows), vectors[:rows], BULKY * rows, f"small-{rows}")
    assert [job.index_name for job in after(local, 3)] == ["small-110", "small-100", "small-90"]
    local.create("bulk")
    local.upsert(range(300), vectors[:300], BULKY * 300, "bulk")
    assert [job.index_name for job in after(local, 0)][:2] == ["bulk", "small-110"]
    while due := after(local, 0):
        local.attempt(local.claim(due[0]))
    assert {index.segments for index in local.indexes.find(IndexChoice()).indexes} == {1}


def test_a_compaction_goes_ahead_of_a_training_that_is_kept_waiting(local, vectors, after):
    local.create()
    for first in (0, 150):
        local.upsert(range(first, first + 150), vectors[first : first + 150])
        local.run("flush")
    training = local.request("train")
    [_, compaction] = after(local, 5)
    assert local.attempt(local.claim(compaction)).result == {"segments_replaced": 2}
    assert local.attempt(local.claim(training)).state == "succeeded"


def test_a_pass_costs_the_same_however_many_indexes_sleep(local, vectors, after):
    def statements_after_a_write():
        assert (after(local, 10), after(local, 10), awake(local)) == ([], [], 0)
        local.upsert([len(local.ids())], vectors[:1])
        seen = []

        def note(connection, cursor, statement, parameters, *_):
            seen.append((statement.split()[0], len(parameters) if "IN (" in statement else None))

        event.listen(local.store.database.engine, "before_cursor_execute", note)
        local.scheduler.queue_upkeep()
        event.remove(local.store.database.engine, "before_cursor_execute", note)
        assert awake(local) == 1
        return seen

    local.create()
    alone = statements_after_a_write()
    for number in range(20):
        local.create(f"other-{number}")
        local.upsert([0], vectors[:1], name=f"other-{number}")
    assert statements_after_a_write() == alone
    with local.store.database.write() as connection:
        wake_all(connection)
    assert awake(local) == 21
