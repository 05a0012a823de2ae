"""SQLite as machines have it: in an old version, or with its folder on a network."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from nearkin import host
from nearkin.catalogue.indexes import read_versions
from nearkin.errors import Misconfigured
from nearkin.maintenance.backup import back_up
from nearkin.maintenance.opening import existing_store
from tests.faults.stocking import contents, stock
from tests.support.programs import require
from tests.support.stepped import NAME, SteppedEngine

_LIFE_OF_AN_INDEX = """
import pathlib, sqlite3, sys
import numpy as np
from nearkin.maintenance.backup import back_up
from tests.faults.stocking import contents, stock
from tests.support.stepped import NAME, SteppedEngine

folder = pathlib.Path(sys.argv[1])
local = SteppedEngine(folder / "data", None)
stock(local, np.random.default_rng(0).random((600, 8)), text_fields=["text"])
local.run("train")
local.run("compact")
local.settle()
print(sqlite3.sqlite_version, len(contents(local)), back_up(local.store, folder / "saved").is_sound)
local.indexes.delete(NAME)
"""


def test_the_oldest_sqlite_that_is_supported(tmp_path):
    require(library := os.environ.get("OLD_SQLITE"), "SQLite 3.26, which OLD_SQLITE names,")
    command = [sys.executable, "-c", _LIFE_OF_AN_INDEX, tmp_path]
    # Python links to some newer functions, which it never calls here. The usual library has those.
    usual = re.search(r"/\S+/libsqlite3\S+", Path("/proc/self/maps").read_text())[0]
    environment = os.environ | {"LD_PRELOAD": f"{library} {usual}"}
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ran.stdout.split() == ["3.26.0", "316", "True"], ran.stderr


def test_an_older_one_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    with pytest.raises(Misconfigured, match=r"SQLite 3\.26.*Postgres"):
        SteppedEngine(tmp_path / "data", None)
    assert list(tmp_path.rglob("catalogue*")) == []


def test_a_statement_may_name_more_indexes_than_sqlite_has_variables(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    with closing(SteppedEngine(tmp_path / "data", None)) as local:
        local.create()
        ids = [local.store.record(NAME).id, *(f"it's {number} ?" for number in range(2000))]
        with local.store.database.read() as connection:
            driver = connection.connection.driver_connection
            driver.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
            assert list(read_versions(connection, ids)) == ids[:1]


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.gcsfuse"])
def test_a_network_file_system_takes_backups_but_no_live_catalogue(
    on_sqlite, postgres, vectors, tmp_path, monkeypatch, kind
):
    stock(on_sqlite, vectors)
    device = tmp_path.stat().st_dev
    (mounts := tmp_path / "mountinfo").write_text(
        "20 1 4095:1 / / rw - ext4 /dev/sda1 rw\n"
        f"90 20 {os.major(device)}:{os.minor(device)} / /a\\040b rw shared:7 - {kind} nas:/x rw\n"
    )
    monkeypatch.setattr(host, "_MOUNTS", mounts)
    for folder in (tmp_path / "data", tmp_path / "new" / "data"):
        with pytest.raises(Misconfigured, match=rf"\({kind}\).*local disk"):
            SteppedEngine(folder, None)
    assert not (tmp_path / "new").exists()
    SteppedEngine(tmp_path / "only-files", postgres.new_database()).close()
    with existing_store(on_sqlite.settings) as store:
        assert back_up(store, tmp_path / "saved").is_sound
    monkeypatch.undo()
    with closing(SteppedEngine(tmp_path / "saved", None)) as moved:
        assert contents(moved) == contents(on_sqlite)
