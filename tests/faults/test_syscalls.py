"""What a real server asks of the kernel, and in which order."""

import re
import shutil
import sys
from collections import defaultdict

import pytest

from tests.support.programs import require
from tests.support.server import wait_until
from tests.support.strace import events_in, story

_TRACED = "write,writev,sendto,pwrite64,fsync,fdatasync,rename,renameat,renameat2"
_EVENTS = {
    "log": r"pwrite64\(\d+<.*-wal>",
    "commit": r"f(data)?sync\(\d+<.*-wal>",
    "write": r"write\(\d+<.*\.partial>",
    "sync": r"f(data)?sync\(\d+<.*\.partial>",
    "rename": r"rename.*/files/.*\.partial",
    "sync-folder": r"f(data)?sync\(\d+<.*/files>",
    "reply": r"(writev?|sendto)\(\d+<socket:.*HTTP/1.1 2",
}


@pytest.fixture
def traced(start_server, tmp_path):
    require(shutil.which("strace"), "strace")
    strace = ["strace", "-Dfy", "--seccomp-bpf", "-e", _TRACED, "-o", tmp_path / "trace"]
    command = [*strace, sys.executable, "-m", "nearkin", "serve"]
    return start_server(command=command, background_worker=False), strace


def test_nothing_is_acknowledged_or_published_before_it_is_synced(traced, tmp_path, embeddings):
    (server, strace), rows, trace = traced, embeddings.rows[:300, :8], tmp_path / "trace"
    index = server.create(8)
    index.add(rows)
    index.call("vectors/update", items=[{"id": 1, "metadata": {"a": 1}}])
    index.call("vectors/delete", ids=[2])
    index.add_samples(rows)
    job = index.post("imports?format=fvecs", content=b"\x08\0\0\0" + rows[0].tobytes()).json()
    trained = index.post("train", {"bits": 4}).json()
    durable_file = "write sync rename sync-folder "
    replies = story(name for _, name in events_in(trace, _EVENTS)).split("reply ")
    for number, request in enumerate(replies[1:7]):
        assert re.fullmatch(f"((log commit )+{durable_file})?(log commit )+", request)
        assert (durable_file in request) == (number >= 4)

    strace[-1] = tmp_path / "worker-trace"
    with server.beside(*strace, sys.executable, "-m", "nearkin", "worker"):
        assert [server.finish(j)["state"] for j in (job, trained)] == ["succeeded"] * 2
        wait_until(lambda: index.describe()["pending_jobs"] == 0)
    threads = defaultdict(list)
    for thread, name in events_in(strace[-1], _EVENTS):
        threads[thread].append(name)
    jobs = [story(names) for names in threads.values() if "rename" in names]
    assert len(jobs) >= 2
    for steps in jobs:  # a commit alone is a checkpoint
        assert re.fullmatch(f"((log )?commit |{durable_file})*log commit ", steps)
