"""One index comes back from a backup into a store that is in use."""

import errno
from contextlib import closing

import numpy as np
import pytest

from nearkin.catalogue import garbage
from nearkin.errors import Conflict, Damaged, DiskFull, Invalid, NotFound
from nearkin.maintenance.backup import back_up
from nearkin.maintenance.check import check_store
from nearkin.maintenance.index_restore import restore_index
from nearkin.storage.files.base import disk_trouble
from tests.faults.stocking import contents, stock
from tests.support.server import Index, b64, ok
from tests.support.stepped import NAME, SteppedEngine, watch_writes


def described(local, name):
    return local.indexes.describe(name).model_dump(exclude={"name", "aliases"})


@pytest.mark.parametrize("keep_vectors", ["float32", "none"])
def test_beside_its_original_and_in_its_place(local, vectors, tmp_path, keep_vectors):
    stock(local, vectors, keep_vectors=keep_vectors, metadata={"model": "e5"})
    local.samples.add(local.store.record(NAME), vectors[:300])
    saved, about = contents(local), described(local, NAME)
    back_up(local.store, backup := tmp_path / "backup")
    local.delete(range(100))
    since = contents(local)

    assert restore_index(backup, NAME, local.store, "earlier").problems == []
    assert (contents(local, "earlier"), contents(local)) == (saved, since)
    assert described(local, "earlier") == about

    local.indexes.delete(NAME)  # whose files are yet to be swept
    restore_index(backup, NAME, local.store)
    local.upsert(["new"], vectors[:1], name="earlier")
    local.run("train", name="earlier")
    local.sweep()
    assert contents(local) == saved
    assert contents(local, "earlier").keys() == {*saved, b"new"}
    assert local.files() == local.catalogued_files()


def test_into_a_bucket(on_sqlite, postgres, s3, vectors, tmp_path):
    stock(on_sqlite, vectors)
    back_up(on_sqlite.store, tmp_path / "backup")
    shared = {"database_url": postgres.new_database(), "storage_url": s3.new_url()}
    with closing(SteppedEngine(tmp_path / "operator", **shared)) as operator:
        operator.create("other")
        restore_index(tmp_path / "backup", NAME, operator.store)
    with closing(SteppedEngine(tmp_path / "replica", **shared)) as replica:
        assert contents(replica) == contents(on_sqlite)
        assert replica.files() == replica.catalogued_files()


def test_what_goes_wrong_leaves_nothing(local, vectors, tmp_path):
    stock(local, vectors)
    local.create("empty")
    back_up(local.store, backup := tmp_path / "backup")
    before, write = local.files(), local.store.files.write

    def refused(error, cause, name=NAME, new_name="copy", after_write=lambda key: None):
        watch_writes(local.store.files, after_write)
        with pytest.raises(error, match=cause):
            restore_index(backup, name, local.store, new_name)
        local.store.files.write = write
        local.sweep()
        assert local.files() == before
        assert "copy" not in [verdict.index.name for verdict in check_store(local.store).verdicts]

    def fill_the_disk(key):
        raise disk_trouble(OSError(errno.ENOSPC, ""), key, "written")

    def take_the_name(_key):
        local.indexes.set_alias("late", NAME)

    refused(NotFound, "it has empty, rows", name="absent")
    refused(Conflict, "--as", new_name=None)
    refused(Invalid, "a name is", new_name="../copy")
    refused(DiskFull, "full", after_write=fill_the_disk)
    refused(Conflict, "'late'", new_name="late", after_write=take_the_name)
    next((backup / "files").glob("*.vectors")).unlink()
    refused(Damaged, "nothing was restored")
    assert restore_index(backup, "empty", local.store, "copy").index.live_rows == 0


def test_its_files_are_kept_for_as_long_as_it_makes_progress(
    on_sqlite, vectors, tmp_path, monkeypatch
):
    stock(on_sqlite, vectors)
    back_up(on_sqlite.store, tmp_path / "backup")
    database = on_sqlite.store.database

    def most_of_an_hour_passes(_key):
        monkeypatch.setattr(database, "now", database.now + 0.9 * garbage._UPLOAD_SECONDS)
        on_sqlite.sweep()

    watch_writes(on_sqlite.store.files, most_of_an_hour_passes)
    restore_index(tmp_path / "backup", NAME, on_sqlite.store, "copy")
    assert contents(on_sqlite, "copy") == contents(on_sqlite)


def test_the_command_beside_a_server_with_every_kind_of_field(start_server, tmp_path, vectors):
    server = start_server()
    fields = {"image": {"dimension": 8}, "terms": {"sparse": True}}
    index = server.create(None, text_fields=["text"], vectors=fields, auto_train=False)

    def add(numbers):
        items = [
            {
                "id": n,
                "metadata": {"text": f"word{n % 7}"},
                "vectors": {"image": b64(vectors[n]), "terms": {"indices": [n % 5], "values": [n]}},
            }
            for n in numbers
        ]
        index.call("vectors", items=items, namespace="acme")

    def answers(each):
        sparse = {"using": "terms", "vector": {"indices": [2], "values": [1]}}
        dense = {"using": "image", "vector": np.ones(8).tolist(), "exact": True}
        return [
            each.call("search", **query, namespace="acme", k=400, include_vector=True)
            for query in ({"text": "word3"}, sparse, dense)
        ]

    add(range(1, 300))
    index.train(using="image", bits=4, lists=4)
    add(range(290, 320))
    expected = answers(index)
    assert server.run("backup", tmp_path / "saved").returncode == 0
    index.drop()
    ran = server.run("restore", tmp_path / "saved", "--index", index.name, "--as", "back")
    assert ran.stdout.splitlines()[0] == "back: 319 rows, sound", ran.stderr
    back = Index(server, "back")
    assert back.settle()["vectors"]["image"]["model"]
    assert answers(back) == expected
    assert server.finish(ok(back.post("compact"), 202))["state"] == "succeeded"
    assert "--index" in server.run("restore", tmp_path / "saved", "--as", "other").stderr
