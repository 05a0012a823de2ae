"""A kill or a power cut at every step of every operation."""

import os
import stat

import pytest

from nearkin import host
from nearkin.errors import Damaged
from tests.faults.crashes import OPERATIONS, Crashes


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_crash_at_any_step_leaves_the_operation_whole_or_absent(local, vectors, operation):
    crashes = Crashes(local, vectors, operation)
    assert crashes.changed_something == (operation not in ("flush", "compact", "train"))
    for wreck in crashes.after_each_commit():
        crashes.recover(wreck, resume=True)
    if local.store.database.is_local:  # what befalls the files is the same under either database
        for wreck in crashes.wrecks:
            crashes.recover(wreck, resume=False)


def test_the_steps_of_a_flush(on_sqlite, vectors):
    kinds = ["rows", "vectors", "codes"]
    assert Crashes(on_sqlite, vectors, "flush").steps == [
        "commit jobs",
        "reply",
        "commit jobs",
        "commit loose_files",
        *(f"create {kind}" for kind in kinds),
        *(s for kind in kinds for s in (f"sync {kind}", f"rename {kind}", "sync the folder")),
        "commit indexes, jobs, log, loose_files, models, segments",
        "commit jobs",
        "the end",
    ]


@pytest.mark.parametrize("forgotten", [stat.S_ISREG, stat.S_ISDIR])
def test_a_forgotten_sync_would_be_noticed(on_sqlite, vectors, monkeypatch, forgotten):
    class Forgetful:
        def __getattr__(self, name):
            return getattr(os, name)

        def fsync(self, descriptor):
            if not forgotten(os.fstat(descriptor).st_mode):
                os.fsync(descriptor)

    monkeypatch.setattr(host, "os", Forgetful())
    crashes = Crashes(on_sqlite, vectors, "flush")
    with pytest.raises(Damaged):
        for wreck in reversed(crashes.wrecks):
            crashes.recover(wreck, resume=False)
