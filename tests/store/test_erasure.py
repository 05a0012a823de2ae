"""Deleted text leaves the store with no request to compact."""

import json
import subprocess
from contextlib import closing

import pytest
from sqlalchemy import insert, select, update

from nearkin.catalogue import jobs, tables
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.engine.requests import Listing
from nearkin.indexes.namespaces import MOST_TOMBSTONES
from tests.data.make_store import STORES
from tests.support.stepped import NAME, SteppedEngine

DAY = 24 * 3600
SECRET = "a-secret-of-row-7"


def files_with(local, data):
    local.sweep()
    return [path for path in local.folder.iterdir() if data in path.read_bytes()]


def age(local, table, seconds):
    with local.store.database.write() as connection:
        connection.execute(update(table).values(created_at=table.c.created_at - seconds))


def read_all(local, table):
    with local.store.database.read() as connection:
        return connection.execute(select(table)).all()


def forget_old(local):
    with local.store.database.write() as connection:
        jobs.forget_old(local.store.database, connection)


def fill(local, vectors):
    local.create()
    notes = [{"note": SECRET if row == 7 else "public"} for row in range(300)]
    local.upsert(range(300), vectors[:300], notes)
    local.settle()


@pytest.mark.parametrize("how", ["delete", "upsert", "update", "import"])
def test_a_row_is_erased_within_a_day_across_a_restart(local, vectors, how):
    fill(local, vectors)
    {
        "delete": lambda: local.delete([7]),
        "upsert": lambda: local.upsert([7], vectors[:1]),
        "update": lambda: local.update([7], [{"note": None}]),
        "import": lambda: local.request_import([7], vectors[:1], [{}]),
    }[how]()
    local.settle()
    ids = local.ids()
    age(local, tables.segments, DAY - 600)
    local.restart()
    assert local.settle() == []
    assert files_with(local, SECRET.encode())

    age(local, tables.segments, 600)
    local.restart()
    assert [job.kind for job in local.settle()] == ["compact"]
    assert files_with(local, SECRET.encode()) == []
    assert len(files_with(local, vectors[7].tobytes())) == (how == "update")
    assert local.ids() == ids

    age(local, tables.segments, 10 * DAY)
    local.restart()
    assert local.settle() == [], "a segment with no deleted row is left alone"


@pytest.mark.parametrize("rows", [5, MOST_TOMBSTONES + 1])
def test_a_dropped_namespace_is_erased_within_a_day_with_its_name(local, vectors, rows):
    local.create()
    local.upsert(range(rows), vectors[:rows], namespace=SECRET)
    for first in range(0, 6 * rows, 2 * rows):
        local.upsert(range(first, first + 2 * rows), vectors[: 2 * rows])
    local.settle()
    local.index(NAME).delete_namespace(SECRET)
    assert local.snapshot().index.tail_bytes < 5000, "the cost does not follow the rows"
    local.settle()
    assert files_with(local, SECRET.encode())
    age(local, tables.segments, DAY)
    local.restart()
    assert [job.kind for job in local.settle()] == ["compact"]
    assert files_with(local, SECRET.encode()) == []
    assert local.snapshot().count == 6 * rows


def test_an_idle_worker_notices_the_deadline(open_local, vectors, monkeypatch):
    local = open_local(erasure_seconds=600)
    fill(local, vectors)
    local.delete([7])
    assert [job.kind for job in local.settle()] == ["flush"]
    monkeypatch.setattr(local.store.database, "now", local.store.database.now + 600)
    [job] = local.due()
    local.attempt(local.claim(job))
    assert files_with(local, SECRET.encode()) == []


@pytest.mark.parametrize("archive", sorted(STORES.iterdir()), ids=lambda path: path.name)
def test_rows_that_an_earlier_release_deleted_are_erased(archive, tmp_path):
    subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", tmp_path], check=True)
    with closing(SteppedEngine(tmp_path / "data", None)) as local:
        age(local, tables.segments, DAY)
        ids = local.ids("codes")
        assert any(row.live_rows < row.rows for row in read_all(local, tables.segments))
        local.settle(most_jobs=50)
        assert all(row.live_rows == row.rows for row in read_all(local, tables.segments))
        assert local.ids("codes") == ids


def test_an_import_keeps_none_of_its_file_once_its_index_is_deleted(local, vectors, caplog):
    jobs = {}
    for name in (NAME, "other"):
        local.create(name)
        good = local.request_import(["a"], vectors[:1], [{}], name)
        bad = local.request_import(["a"], vectors[:1], [{"vector": [SECRET] * 8}], name)
        local.settle()
        jobs[name] = [good, bad, local.request_import(["b"], vectors[:1], [{}], name)]
        assert SECRET in local.job(bad).error
    untouched = list(map(local.job, jobs["other"]))
    local.indexes.delete(NAME)

    good, bad, _ = ended = list(map(local.job, jobs[NAME]))
    assert (good.state, good.result["rows"], good.result["vector_column"]) == ("succeeded", 1, None)
    assert (bad.state, bad.error) == ("failed", "the cause was erased when the index was deleted")
    assert [job.options for job in ended] == [{}] * 3
    assert list(map(local.job, jobs["other"])) == untouched
    assert SECRET not in caplog.text and bad.id in caplog.text


def test_an_import_keeps_nothing_of_a_namespace_that_is_deleted(local, vectors):
    local.create()
    for namespace, cell in [(SECRET, SECRET), ("other", "public")]:
        local.request_import(["a"], vectors[:1], [{}], namespace=namespace)
        local.request_import(["a"], vectors[:1], [{"vector": [cell] * 8}], namespace=namespace)
    local.settle()
    others = [job for job in read_all(local, tables.jobs) if "other" in job.options.values()]
    waiting = local.request_import(["b"], vectors[:1], [{}], namespace=SECRET)
    local.index(NAME).delete_namespace(SECRET)

    after = read_all(local, tables.jobs)
    assert [job.id for job in after if SECRET in json.dumps(list(job))] == [waiting.id]
    assert len(others) == 2 and all(job in after for job in others)
    local.settle()
    assert local.index(NAME).page(Listing(namespace=SECRET)).rows.ids == ["b"]


def test_imports_of_indexes_that_were_deleted_earlier_are_erased_too(local, vectors):
    local.create()
    local.request_import(["a"], vectors[:1], [{"vector": [SECRET] * 8}])
    local.settle()
    [job] = read_all(local, tables.jobs)
    with local.store.database.write() as connection:
        orphan = job._asdict() | {"id": tables.new_id(), "index_id": tables.new_id()}
        connection.execute(insert(tables.jobs).values(orphan))
    forget_old(local)
    quoting = [row.id for row in read_all(local, tables.jobs) if SECRET in json.dumps(list(row))]
    assert quoting == [job.id]


@pytest.mark.parametrize(("is_brief", "seconds"), [(False, DAY), (True, 3600)])
def test_a_reply_holds_no_text_and_expires_with_no_further_request(local, is_brief, seconds):
    local.create()
    retry, index = (
        KeyedRequest.of(SECRET, "any", SECRET.encode(), is_brief),
        local.store.record(NAME),
    )
    with local.store.database.write() as connection:
        retry.record(local.store.database, connection, index.id, 1)
    age(local, tables.idempotency_keys, seconds - 600)
    forget_old(local)
    [row] = read_all(local, tables.idempotency_keys)
    assert SECRET not in str(row)
    age(local, tables.idempotency_keys, 601)
    forget_old(local)
    assert read_all(local, tables.idempotency_keys) == []
