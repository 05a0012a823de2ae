"""The main job with what only Linux has taken away. This stands in for macOS, which is not run."""

import errno
import fcntl
import os
import re
import resource
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import Client, host
from tests.api.helpers import SMALL_MODEL, scrape
from tests.hosting.patching import patched_python
from tests.support.server import Server

LINUX_ONLY = (
    r"sched_[gs]et\w+|sched_param|SCHED_(BATCH|IDLE)|memfd_create|eventfd\w*|pidfd_\w+|pipe2|"
    r"fdatasync|posix_f(advise|allocate)|splice|copy_file_range|(get|set|list)xattr|getrandom|"
    r"O_(DIRECT|TMPFILE|PATH|NOATIME)|prlimit|RUSAGE_THREAD|F_[GS]ETLEASE|F_[GS]ETPIPE_SZ|"
    r"MAP_POPULATE|MADV_HUGEPAGE|TCP_(KEEPIDLE|USER_TIMEOUT|CORK|QUICKACK)|SO_PEERCRED|epoll"
)
WITHOUT_LINUX = f"""
import fcntl, mmap, os, re, resource, select, signal, socket, sys

for module in (fcntl, mmap, os, resource, select, signal, socket):
    for name in dir(module):
        if re.fullmatch({LINUX_ONLY!r}, name):
            delattr(module, name)
os.process_cpu_count = os.cpu_count  # as Python has it where there is no affinity
for name in ("selectors", "socket"):  # which have chosen among those already
    sys.modules.pop(name, None)

def is_absent(path):
    is_threadpoolctls = path == "/proc/self/maps"  # which has another way for macOS
    return str(path).startswith(("/proc", "/sys", "/dev/shm")) and not is_threadpoolctls

def refuse_absent(event, arguments):
    if event in ("open", "os.mkdir", "os.listdir", "os.scandir") and is_absent(arguments[0]):
        raise FileNotFoundError(2, "No such file or directory", arguments[0])

def access(path, *arguments, real=os.access, **options):
    return not is_absent(path) and real(path, *arguments, **options)

def stat(path, *arguments, real=os.stat, **options):
    refuse_absent("open", [path])
    return real(path, *arguments, **options)

def setrlimit(kind, limits, real=resource.setrlimit):
    is_too_many = kind == resource.RLIMIT_NOFILE and limits[0] > 10240
    if is_too_many or kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS):
        raise ValueError("current limit exceeds maximum limit")
    real(kind, limits)

sys.addaudithook(refuse_absent)
os.access, os.stat, resource.setrlimit = access, stat, setrlimit
"""


def test_several_processes_import_a_table_train_and_search(tmp_path):
    rows = np.random.default_rng(0).standard_normal((400, 16), np.float32)
    pq.write_table(pa.table({"vector": list(rows)}), tmp_path / "rows.parquet")
    server = Server(tmp_path / "data", workers=2)
    server.environment |= patched_python(tmp_path, WITHOUT_LINUX)
    with server, Client(server.url) as client:
        index = client.create_index("rows", 16)
        index.import_file(tmp_path / "rows.parquet")
        index.upsert(["small"], -rows[:1])
        index.train(**SMALL_MODEL)
        assert [hits.ids for hits in index.search_many([rows[7], -rows[0]], 1)] == [
            ["7"],
            ["small"],
        ]
        assert scrape(server)["index_rows", "rows"] == 401
    assert server.run("check").returncode == 0
    assert not re.search("Traceback|sitecustomize", server.log.read_text())


def test_only_the_hosts_own_modules_name_what_is_linuxs():
    linux = re.compile(rf"\.({LINUX_ONLY})\b|[\"']/(proc|sys|dev/shm)\b|RLIMIT_DATA|os\.fsync")
    sources = Path(host.__file__).parent.rglob("*.py")
    assert {path.name for path in sources if linux.search(path.read_text())} == {
        "cgroups.py",
        "host.py",
    }


def test_a_sync_reaches_the_drive_where_that_takes_a_call_of_its_own(tmp_path, monkeypatch):
    calls, failures = [], [None, errno.ENOTSUP, errno.EIO]

    def control(*arguments):
        calls.append(arguments)
        if code := failures.pop(0):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    with (tmp_path / "file").open("w") as file:
        host.sync_to_disk(file.fileno())
        host.sync_to_disk(file.fileno())  # on a file system that lacks it
        with pytest.raises(OSError, match="Input/output"):
            host.sync_to_disk(file.fileno())
        assert calls == [(file.fileno(), 51)] * 3


def test_the_open_file_limit_rises_as_far_as_macos_lets_it(monkeypatch):
    limits = [256, resource.RLIM_INFINITY]

    def setrlimit(_, wanted):
        if wanted[0] > 24_576:
            raise ValueError("current limit exceeds maximum limit")
        limits[:] = wanted

    monkeypatch.setattr(resource, "getrlimit", lambda _: limits)
    monkeypatch.setattr(resource, "setrlimit", setrlimit)
    host.raise_open_file_limit()
    assert limits[0] == 10_240
