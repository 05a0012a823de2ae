"""What is no longer wanted leaves the data folder, and nothing else does."""

import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearkin.catalogue import garbage
from nearkin.errors import DiskFull, Invalid
from nearkin.formats import FileOptions
from nearkin.indexes import uploads
from nearkin.jobs.scheduler import Scheduler
from nearkin.jobs.worker import Worker
from tests.support.server import wait_until
from tests.support.stepped import NAME


def holders(local, marker):
    """SQLite's files are read by another process: closing them here would drop its locks."""
    script = """
import contextlib, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*"):
    with contextlib.suppress(FileNotFoundError):  # a worker has just swept it
        if path.is_file() and bytes.fromhex(sys.argv[2]) in path.read_bytes():
            print(path.name)
"""
    command = [sys.executable, "-c", script, local.settings.data_dir, marker.hex()]
    return subprocess.check_output(command, text=True).split()


@pytest.mark.parametrize("flushed", [False, True])
def test_deleted_rows_leave_the_disk_once_compacted(local, vectors, flushed):
    local.create()
    local.upsert(range(300), vectors[:300], [{"text": "kept-text"}] * 300)
    local.upsert(["secret-id"], vectors[300:301], [{"text": "secret-text"}])
    markers = [b"secret", vectors[300].tobytes()]
    if flushed:
        local.run("train")
        assert all(holders(local, marker) for marker in markers)
    local.delete(["secret-id"])
    local.run("compact")
    local.sweep()
    assert [holders(local, marker) for marker in markers] == [[], []]
    assert holders(local, b"kept-text")


def test_a_deleted_index_leaves_nothing(local, vectors):
    local.create()
    local.samples.add(local.store.record(NAME), vectors[:300])
    local.upsert(range(300), vectors[:300], [{"text": "secret"}] * 300)
    local.run("train")
    local.upsert(["secret-in-the-log"], vectors[:1])
    assert holders(local, b"secret")
    local.indexes.delete(NAME)
    local.sweep()
    assert local.files() == set()
    assert holders(local, b"secret") == []


def test_an_index_of_codes_alone_keeps_no_vector(local, vectors):
    local.create(keep_vectors="none")
    local.upsert(range(2000), vectors[:2000])
    local.run("flush")
    assert holders(local, vectors[5].tobytes())
    local.run("train")
    local.upsert(["late"], vectors[5:6])
    local.settle()
    local.sweep()
    assert holders(local, vectors[5].tobytes()) == []


def test_samples_that_are_refused_or_deleted_leave_no_file(open_local, vectors):
    local = open_local(max_samples=10)
    local.create()
    local.samples.add(local.store.record(NAME), vectors[:10])
    with pytest.raises(Invalid):
        local.samples.add(local.store.record(NAME), vectors[:1])
    local.sweep()
    assert len(local.files()) == 1
    local.samples.delete(NAME)
    local.sweep()
    assert local.files() == set()


def test_a_slow_upload_is_kept_while_it_arrives_and_no_longer(local, monkeypatch):
    local.create()
    store, database = local.store, local.store.database
    monkeypatch.setattr(uploads, "_RENEW_SECONDS", -1)

    def slowly():
        for _ in range(3):
            monkeypatch.setattr(database, "now", database.now + 0.6 * garbage._UPLOAD_SECONDS)
            local.sweep()
            yield b"part"

    with uploads.receive(store, local.snapshot().index, FileOptions("csv"), slowly()) as upload:
        upload.verify(store)
    local.sweep()
    assert not store.files.names()


def test_a_file_that_the_catalogue_never_listed_is_left_alone(local):
    (local.folder / "from-another-database.rows").write_bytes(b"rows")
    local.sweep()
    assert local.files() == {"from-another-database.rows"}


@pytest.mark.parametrize("ending", ["cancel", "drop"])
@pytest.mark.parametrize("kind", ["flush", "train"])
def test_a_job_that_runs_on_after_its_end_leaves_no_file(local, vectors, kind, ending):
    local.create()
    local.upsert(range(300), vectors[:300])
    job = local.claim(local.request(kind))

    def end_and_sweep(key):
        if key.endswith(".rows") and local.job(job).state == "running":
            local.cancel(job) if ending == "cancel" else local.indexes.delete(NAME)
            local.sweep()

    assert local.attempt(job, end_and_sweep).state == "cancelled"
    local.sweep()
    assert local.files() == set()


def test_a_full_disk_fails_a_flush_and_loses_nothing(local, vectors, monkeypatch):
    local.create()
    local.upsert("abc", vectors[:3])

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_space)
        job = local.attempt(local.claim(local.request("flush")))
    assert (job.state, "disk is full" in job.error) == ("failed", True)
    local.sweep()
    assert local.files() == set()
    assert local.run("flush").result == {"rows": 3}
    assert local.ids() == ["a", "b", "c"]


def test_the_worker_frees_space_even_when_it_cannot_queue_jobs(local, vectors, monkeypatch):
    local.create()
    local.samples.add(local.store.record(NAME), vectors[:10])
    local.samples.delete(NAME)

    def no_space(scheduler):
        raise DiskFull("full")

    monkeypatch.setattr(Scheduler, "queue_upkeep", no_space)
    assert local.files()
    stopping = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(Worker(local.store).run, stopping)
        try:
            wait_until(lambda: not local.files(), 30, "the sweep")
        finally:
            stopping.set()
    running.result()
