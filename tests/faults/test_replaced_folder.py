"""A data folder that is moved, deleted or written over while it is in use."""

import shutil
import subprocess
from contextlib import closing

import pytest

from nearkin.catalogue.database import sqlite
from nearkin.errors import Unavailable
from nearkin.maintenance.backup import back_up
from nearkin.maintenance.check import check_store
from tests.support.server import Index, ok, wait_until
from tests.support.stepped import SteppedEngine

# Run by a shell beside `data`, and `saved`, which is a backup of it.
FOLDER_CHANGES = {
    "moved": "mv data old",
    "deleted": "rm -r data",
    "emptied": "rm -r data/*",
    "replaced by a backup": "mv data old && cp -a saved data",
    "deleted and restored": "rm -r data && cp -a saved data",
    "its files replaced": "rm -r data/files && cp -a saved/files data",
}
CATALOGUE_CHANGES = {
    "swapped": "mv saved/catalogue.sqlite data",
    "deleted catalogue": "rm data/catalogue.sqlite",
    "deleted WAL": "rm data/catalogue.sqlite-wal",
    "deleted shared memory": "rm data/catalogue.sqlite-shm",
    "overwritten": "cp saved/catalogue.sqlite data",
    "copied over": "cp -rf saved/. data",
    "copied over with its times": "cp -af saved/. data",
}


def shell(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def stock(local, vectors, tmp_path):
    local.create()
    local.upsert("a", vectors[:1])
    local.run("flush")
    back_up(local.store, tmp_path / "saved")
    local.upsert("b", vectors[:1])


def assert_refuses_writes(local, vectors):
    for write in (lambda: local.upsert("c", vectors[:1]), lambda: local.create("other")):
        with pytest.raises(Unavailable, match="moved, deleted or replaced"):
            write()


@pytest.mark.parametrize("change", FOLDER_CHANGES)
def test_no_write_is_taken_once_the_folder_has_changed(local, vectors, tmp_path, change):
    stock(local, vectors, tmp_path)
    shell(tmp_path, FOLDER_CHANGES[change])
    left = sorted(tmp_path.rglob("*"))
    assert_refuses_writes(local, vectors)
    assert sorted(tmp_path.rglob("*")) == left


@pytest.mark.parametrize("change", CATALOGUE_CHANGES)
def test_nothing_is_answered_once_the_catalogue_has_changed(on_sqlite, vectors, tmp_path, change):
    stock(on_sqlite, vectors, tmp_path)
    shell(tmp_path, CATALOGUE_CHANGES[change])
    assert_refuses_writes(on_sqlite, vectors)
    with pytest.raises(Unavailable):
        on_sqlite.ids()


def test_an_older_copy_of_the_same_folder_is_noticed(on_sqlite, vectors, tmp_path):
    stock(on_sqlite, vectors, tmp_path)
    on_sqlite.run("flush")
    on_sqlite.close()
    shell(tmp_path, "cp -a data older")
    on_sqlite.restart()
    on_sqlite.upsert("later", vectors[:5])
    on_sqlite.run("flush")
    shell(tmp_path, "cp -af older/. data")
    assert_refuses_writes(on_sqlite, vectors)


def test_a_write_under_way_is_not_acknowledged(local, tmp_path):
    with pytest.raises(Unavailable, match="replaced"), local.store.database.write():
        shutil.rmtree(tmp_path / "data")


def test_a_folder_that_is_put_back_serves_again(local, vectors, tmp_path):
    stock(local, vectors, tmp_path)
    shell(tmp_path, "mv data old")
    assert_refuses_writes(local, vectors)
    shell(tmp_path, "mv old data")
    local.upsert("d", vectors[:1])
    local.restart()
    assert local.ids() == ["a", "b", "d"]


def test_a_job_that_starts_in_another_folder_takes_nothing_from_the_log(
    postgres, vectors, tmp_path
):
    with closing(SteppedEngine(tmp_path / "data", postgres.new_database())) as local:
        stock(local, vectors, tmp_path)
        job = local.claim(local.request("flush"))
        shell(tmp_path, "mv data old && cp -a saved data")
        local.restart()  # a job's process opens the store for itself
        assert local.attempt(job).state != "succeeded"
        shell(tmp_path, "rm -r data && mv old data")
        local.restart()
        assert local.ids() == ["a", "b"]


def test_both_catalogues_outlive_a_swap(on_sqlite, vectors, tmp_path):
    """SQLite would apply the old one's WAL to the new one."""
    stock(on_sqlite, vectors, tmp_path)
    shell(tmp_path, "mv data/catalogue.sqlite old && mv saved/catalogue.sqlite data")
    on_sqlite.restart()
    assert on_sqlite.ids() == ["a"]
    assert check_store(on_sqlite.store).is_sound
    on_sqlite.close()
    shell(tmp_path, "mv old data/catalogue.sqlite")
    on_sqlite.restart()
    assert on_sqlite.ids() == ["a", "b"]


def test_checkpoints_and_harmless_changes_are_not_taken_for_a_replacement(
    on_sqlite, vectors, tmp_path, monkeypatch
):
    monkeypatch.setattr(sqlite, "_WAL_BYTES", 2**17)
    with closing(SteppedEngine(tmp_path / "data", None)) as other:
        other.create()
        for row in range(40):
            writing, reading = (other, on_sqlite) if row % 8 else (on_sqlite, other)
            writing.upsert([row], vectors[:1], [{"text": "x" * 50_000}])
            assert len(reading.ids()) == row + 1
        assert (tmp_path / "data" / "catalogue.sqlite-wal").stat().st_size < 2**19
        shell(tmp_path, "chmod -R g+r data && cp -al data linked && cp -a data copied")
        assert (other.delete([0]), on_sqlite.delete([1])) == (1, 1)


def test_a_server_says_why_it_refuses_and_loses_nothing(start_server, tmp_path):
    server = start_server()
    index = server.create(2)
    index.add([[1, 0]], ids=["before"])
    assert server.run("backup", tmp_path / "saved").returncode == 0
    shell(tmp_path, "mv data old")
    assert server.run("restore", tmp_path / "saved").returncode == 0

    wait_until(lambda: index.post("search", {"vector": [1, 0]}).status_code == 503, 30)
    refused = index.post("vectors", {"items": [{"id": "refused", "vector": [1, 0]}]})
    for answer in (refused, server.http.get("/readyz")):
        assert "replaced" in ok(answer, 503)["error"]["message"]
    server.stop()
    assert "Traceback" not in server.log.read_text()

    restarted = start_server()
    assert [hit["id"] for hit in Index(restarted, index.name).search([1, 0])] == ["before"]
    restarted.stop()
