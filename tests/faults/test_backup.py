import errno
import os
import shutil
from contextlib import closing

import pytest
from sqlalchemy import text

from nearkin.catalogue import tables
from nearkin.engine.keys import KeyRequest
from nearkin.errors import Conflict, Damaged, DiskFull, Misconfigured, NotFound
from nearkin.maintenance import backup
from nearkin.maintenance.backup import back_up, restore
from nearkin.maintenance.opening import existing_store
from nearkin.settings import Settings
from tests.faults.recorder import Image
from tests.faults.stocking import contents, described, stock
from tests.support.stepped import NAME, SteppedEngine


@pytest.fixture
def restored(tmp_path):
    """Restores the backup, and opens the result."""
    opened = []

    def restore_to(database_url=None, is_sound=True):
        folder = tmp_path / f"restored-{len(opened)}"
        report = restore(tmp_path / "backup", Settings(data_dir=folder, database_url=database_url))
        assert report.is_sound == is_sound
        opened.append(SteppedEngine(folder, database_url))
        return opened[-1]

    yield restore_to
    for local in opened:
        local.close()


def everything(local):
    catalogue, files = Image.of(local)
    del catalogue[tables.identity]
    return {table.name: sorted(rows, key=repr) for table, rows in catalogue.items()}, files


def test_everything_comes_back_on_either_database(
    local, vectors, tmp_path, restored, postgres, monkeypatch
):
    monkeypatch.setattr(backup, "_WRITE_BYTES", 1000)
    stock(local, vectors)
    stock(local, vectors, "codes", keep_vectors="none")
    local.samples.add(local.store.record(NAME), vectors[:10])
    local.indexes.set_alias("alias", "codes")
    with closing(
        SteppedEngine(local.settings.data_dir, local.settings.database_url, api_key="admin")
    ) as admin:
        key = admin.keys.create(KeyRequest(access="read", indexes=["alias"], namespace="acme"))
    assert back_up(local.store, tmp_path / "backup").is_sound
    saved = {p: p.read_bytes() for p in (tmp_path / "backup").rglob("*") if p.is_file()}

    for url in (None, postgres.new_database()):
        copy = restored(url)
        assert everything(copy) == everything(local)
        assert contents(copy, "alias") == contents(local, "codes")
        found, _ = copy.keys.look_up(key.key.encode())
        assert (found.index_ids, found.namespace) == ([copy.store.record("codes").id], b"acme")
        copy.upsert([4, 900], vectors[:2])
        copy.run("compact")
        assert copy.ids() == sorted([*local.ids(), "900"])
    assert {p: p.read_bytes() for p in (tmp_path / "backup").rglob("*") if p.is_file()} == saved


@pytest.mark.parametrize("moment", ["files_to_copy", "copy_tables", "_install"])
def test_a_backup_is_one_moment_whatever_jobs_and_writes_do(
    open_local, vectors, tmp_path, restored, monkeypatch, moment
):
    """Every file is replaced and swept: before the maps are made, after, or before the copy."""
    local, other = open_local(), open_local()
    stock(local, vectors)
    before, step, replaced = contents(local), getattr(backup, moment), local.files()

    def after_an_upheaval(*arguments):
        monkeypatch.setattr(backup, moment, step)
        other.upsert([6, 900], vectors[:2], described([1, 2]))
        other.run("train", seed=1)
        other.sweep()
        return step(*arguments)

    monkeypatch.setattr(backup, moment, after_an_upheaval)
    assert back_up(local.store, tmp_path / "backup").is_sound
    assert not replaced & local.files()
    assert contents(restored()) == (contents(local) if moment == "files_to_copy" else before)


def test_an_accepted_import_is_finished_after_a_restore(on_sqlite, vectors, tmp_path, restored):
    on_sqlite.create()
    job = on_sqlite.claim(on_sqlite.request_import("ab", vectors[:2], [{}, {}]))
    on_sqlite.attempt(
        job, lambda key: key.endswith(".rows") and back_up(on_sqlite.store, tmp_path / "backup")
    )
    copy = restored()
    copy.sweep()
    assert copy.ids() == []
    assert copy.settle()[0].id == job.id
    assert contents(copy) == contents(on_sqlite)
    copy.sweep()
    assert copy.files() == copy.catalogued_files()


def test_a_damaged_index_is_reported_and_the_rest_saved(on_sqlite, vectors, tmp_path, restored):
    stock(on_sqlite, vectors, "broken")
    lost = next(on_sqlite.folder.glob("*.vectors"))
    lost.unlink()
    stock(on_sqlite, vectors)
    broken, sound = back_up(on_sqlite.store, tmp_path / "backup").verdicts
    assert (lost.name in broken.problems[0], sound.problems) == (True, [])
    assert contents(restored(is_sound=False)) == contents(on_sqlite)


def test_nothing_is_overwritten(local, vectors, tmp_path):
    stock(local, vectors)
    back_up(local.store, tmp_path / "backup")
    before = everything(local)
    for folder in (tmp_path / "backup", local.settings.data_dir):
        with pytest.raises(Conflict, match="not empty"):
            back_up(local.store, folder)
    with pytest.raises(Conflict, match="already has indexes"):
        restore(tmp_path / "backup", local.settings)
    elsewhere = {"database_url": f"sqlite:///{tmp_path / 'empty.sqlite'}"}
    with pytest.raises(Conflict, match="already holds files"):
        restore(tmp_path / "backup", Settings(data_dir=local.settings.data_dir, **elsewhere))
    with pytest.raises(Conflict, match="already has indexes"):
        restore(tmp_path / "backup", Settings(data_dir=tmp_path / "backup"))
    assert everything(local) == before


def test_a_copy_that_is_cut_short_is_never_taken_for_a_store(
    on_sqlite, vectors, tmp_path, restored, monkeypatch
):
    stock(on_sqlite, vectors)
    folder = filling = tmp_path / "backup"
    fsync = os.fsync

    def fill_up(descriptor):
        if any((filling / "files").glob("*.vectors")):
            monkeypatch.setattr(os, "fsync", fsync)
            if filling == folder:
                shutil.copytree(folder, tmp_path / "killed")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(DiskFull):
        back_up(on_sqlite.store, folder)
    assert list(folder.iterdir()) == []
    with pytest.raises((Conflict, Damaged), match=r"not closed|never finished"):
        restore(tmp_path / "killed", Settings(data_dir=tmp_path / "nowhere"))
    with pytest.raises(Misconfigured, match="the database is empty"):
        SteppedEngine(tmp_path / "killed", None)

    back_up(on_sqlite.store, folder)
    filling = tmp_path / "restored-0"
    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(DiskFull):
        restored()
    assert contents(restored()) == contents(on_sqlite)


def test_what_is_no_store_or_a_newer_one_is_refused(on_sqlite, tmp_path, restored):
    with pytest.raises(NotFound, match="no backup"):
        restored()
    with (
        pytest.raises(NotFound, match="no store"),
        existing_store(Settings(data_dir=tmp_path / "x")),
    ):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["data"]

    back_up(on_sqlite.store, tmp_path / "backup")
    with (
        closing(SteppedEngine(tmp_path / "backup", None)) as newer,
        newer.store.database.write() as change,
    ):
        change.execute(text("UPDATE alembic_version SET version_num = 'future'"))
    with pytest.raises(Misconfigured, match="upgrade Nearkin"):
        restored()
