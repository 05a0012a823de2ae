"""Other users of the machine can read nothing that Nearkin stores."""

import os
import stat
import tarfile

import pytest

from nearkin.maintenance.backup import restore
from nearkin.maintenance.opening import existing_store
from nearkin.settings import Settings
from nearkin.storage.files.cache import Cache
from tests.faults.test_old_stores import STORES
from tests.support.server import Server, ok
from tests.support.stepped import SteppedEngine


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def exposed(folder):
    return [path for path in (folder, *folder.rglob("*")) if mode(path) & 0o077]


def modes_of_files(data_dir):
    return set(map(mode, (data_dir / "files").iterdir()))


def expose(folder):
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def test_a_store_its_backup_and_its_restored_copy(new_database, start_server, tmp_path, vectors):
    server = start_server(new_database())
    index = server.create(8, auto_train=False)
    index.add(vectors[:300])
    index.add_samples(vectors[:300])
    index.train(bits=4)
    saved, restored = tmp_path / "saved", Server(tmp_path / "restored", new_database())
    assert server.run("backup", saved).returncode == 0
    assert restored.run("restore", saved).returncode == 0
    index.settle()  # a job that is cut short leaves partial files
    server.stop()
    with Server(
        server.data_dir, server.environment["NEARKIN_DATABASE_URL"], background_worker=False
    ) as idle:
        ok(idle.http.post(f"{index.path}/imports?format=csv", content=b"1,2"), 202)
        kinds = {path.suffix for path in (server.data_dir / "files").iterdir()}
        assert kinds == {".rows", ".vectors", ".codes", ".model", ".samples", ".upload"}
        assert [exposed(folder) for folder in (server.data_dir, saved, restored.data_dir)] == [
            []
        ] * 3
        for folder in (server.data_dir, saved, restored.data_dir):
            assert modes_of_files(folder) == {0o400}


@pytest.mark.parametrize("command", ["serve", "check"])
def test_a_store_that_was_open_to_all(tmp_path, command):
    with tarfile.open(STORES / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path / "old")
    [catalogue] = (tmp_path / "old").rglob("catalogue.sqlite")
    server = Server(catalogue.parent, background_worker=False)
    if command == "check":  # which migrates nothing
        server.start().stop()
    expose(server.data_dir)
    if command == "check":
        assert server.run("check").returncode == 0
    else:
        server.start().stop()
    assert exposed(server.data_dir) == []
    assert modes_of_files(server.data_dir) == {0o400}


def test_a_backup_that_was_open_to_all_is_closed_when_it_is_restored(tmp_path):
    with tarfile.open(STORES / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path)
    expose(backup := tmp_path / "data")
    contents = {path: path.read_bytes() for path in backup.rglob("*") if path.is_file()}
    assert restore(backup, Settings(data_dir=tmp_path / "restored")).is_sound
    assert exposed(backup) == exposed(tmp_path / "restored") == []
    assert {path: path.read_bytes() for path in backup.rglob("*") if path.is_file()} == contents


def test_what_else_is_in_the_folder_is_left_as_it_is(tmp_path):
    local = SteppedEngine(tmp_path, f"sqlite:///{tmp_path}/elsewhere.db")
    local.close()
    (notes := tmp_path / "store-notes.txt").touch()
    (tmp_path / "files" / "link").symlink_to(notes)
    expose(tmp_path)
    with existing_store(local.settings):
        assert set(exposed(tmp_path)) == {tmp_path, notes, tmp_path / "files" / "link"}


def test_a_folder_for_everyone_such_as_tmp_stays_so(tmp_path):
    tmp_path.chmod(0o1777)
    SteppedEngine(tmp_path, None).close()
    assert (mode(tmp_path), exposed(tmp_path)) == (0o1777, [tmp_path])


def test_a_cache(tmp_path):
    for key in ("new", "opened again"):
        cache = Cache(tmp_path / "data" / "cache", 100)
        with cache.fetching(key):
            cache.fill(key, [memoryview(b"text")]).close()
        cache.ask_all_to_let_go()
        assert exposed(tmp_path / "data" / "cache") == []
        expose(tmp_path)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_what_root_writes_in_a_store_is_its_owners(on_sqlite, vectors, tmp_path):
    """Or after `sudo nearkin check`, the server could not read what was repaired."""
    on_sqlite.create()
    on_sqlite.upsert("a", vectors[:1])
    os.chown(on_sqlite.folder, 10001, 10001)
    on_sqlite.run("flush")
    assert {path.stat().st_uid for path in on_sqlite.folder.iterdir()} == {10001}
