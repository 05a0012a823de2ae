"""What only `nearkin.open` has: a folder, and a worker. The other files test its methods."""

import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

import nearkin
from nearkin.client import Invalid, NearkinError, Unavailable
from tests.support.server import Server, wait_until

# With no `if __name__` guard, so it would print twice if a worker imported it.
_SCRIPT = """
import os, signal, sys
import numpy as np
import nearkin

print("started", flush=True)
index = nearkin.open(sys.argv[1]).create_index("rows", 8)
index.upsert(range(600), np.random.default_rng(0).normal(size=(600, 8)))
index.train(quantizer="pq")
index.upsert(["last"], np.ones((1, 8)))
if sys.argv[2] == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
"""


def workers_on(folder):
    """The processes that were given this data folder."""
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"NEARKIN_DATA_DIR={folder}".encode() in environment.read_bytes().split(b"\0"):
                found.append(int(environment.parent.name))
    return found


@pytest.mark.parametrize(("ending", "status"), [("exits", 0), ("killed", -signal.SIGKILL)])
def test_a_script_that_never_closes_loses_nothing_and_leaves_no_worker(tmp_path, ending, status):
    (script := tmp_path / "script.py").write_text(_SCRIPT)
    folder = tmp_path / "new" / "data"
    ran = subprocess.run([sys.executable, script, folder, ending], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (status, "started\n", "")
    wait_until(lambda: not workers_on(folder), what="the worker to end")
    with nearkin.open(folder) as client:
        index = client.index("rows")
        assert (index.count(), index.describe().model.quantizer) == (601, "pq")
        assert index.search(np.ones(8), k=1).ids == ["last"]


def test_a_temporary_store_has_its_own_worker_and_goes_when_it_is_closed():
    with nearkin.open() as client, nearkin.open() as other:
        folder, index = Path(urlsplit(client.url).path), client.create_index("rows", 2)
        index.upsert(range(200), np.ones((200, 2)))
        assert index.settle().segments == 1
        assert workers_on(folder) and other.indexes() == []
    assert not folder.exists()
    wait_until(lambda: not workers_on(folder), what="the worker to end")
    with pytest.raises(Unavailable, match="has been closed"):
        index.count()
    client.close()


def test_a_store_stays_open_while_any_of_its_indexes_is_held():
    client = nearkin.open()
    folder, index = Path(urlsplit(client.url).path), client.create_index("rows", 2)
    del client
    assert index.count() == 0
    del index
    assert not folder.exists()


def test_a_forked_child_is_refused_and_leaves_its_parents_store():
    program = """
import os, sys, nearkin
index = nearkin.open().create_index("rows", 2)
if not os.fork():
    try:
        index.count()
    except nearkin.client.NearkinError as error:
        sys.exit(print(error))
os.wait()
print(index.upsert(["a"], [[1, 0]]))
"""
    refusal, written = subprocess.check_output([sys.executable, "-c", program]).splitlines()
    assert (b"before a fork" in refusal, written) == (True, b"1")


def test_it_shares_a_folder_with_a_server(tmp_path, new_database, monkeypatch):
    """On Postgres it is told of the database as the server is, and keeps it to that folder."""
    with Server(tmp_path / "data", new_database()) as server, nearkin.Client(server.url) as remote:
        if url := server.environment["NEARKIN_DATABASE_URL"]:
            with pytest.raises(NearkinError, match="elsewhere; set NEARKIN_DATABASE_URL"):
                nearkin.open(server.data_dir)
            monkeypatch.setenv("NEARKIN_DATABASE_URL", url)
        with nearkin.open(server.data_dir) as local, nearkin.open() as temporary:
            here, there = local.create_index("rows", 2), remote.index("rows")
            for n in range(10):
                writer, reader = (here, there) if n % 2 else (there, here)
                writer.upsert([n], [[1, n]])
                assert reader.search([1, n], k=1).ids == [str(n)]
            here.compact()
            assert temporary.indexes() == []
            assert temporary.create_index("rows", 2).compact().state == "succeeded"
        assert there.count() == 10


def test_a_path_that_cannot_be_a_store_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in ("", ":memory:", "http://localhost:8000"):
        with pytest.raises(Invalid, match="is not a folder's path"):
            nearkin.open(path)
    (file := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        nearkin.open(file)
    assert file.read_text() == "mine"
