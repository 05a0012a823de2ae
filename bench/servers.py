"""Real servers for the benchmarks that go over HTTP."""

import os
import re
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from bench.sets import DataSet
from nearkin.catalogue.garbage import GRACE_SECONDS
from tests.support.server import Index, Server, wait_until


@contextmanager
def scratch_server(**settings: object) -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory(prefix="nearkin-bench-") as folder,
        Server(Path(folder) / "data", **settings) as server,
    ):
        yield server


def load(server: Server, data: DataSet, **options: object) -> Index:
    """Only creates and adds; the service does the rest."""
    index = server.create(data.dimension, metric=data.metric, **options)
    index.add(data.rows, metadata=data.metadata)
    index.settle(3600)
    return index


def folder_bytes(server: Server) -> int:
    """Once replaced files have been swept."""
    time.sleep(GRACE_SECONDS + 2)
    return sum(file.stat().st_size for file in server.data_dir.rglob("*") if file.is_file())


@contextmanager
def listening(command: list[str], port: int, environment: Mapping[str, str]) -> Iterator[str]:
    """Runs another server on loopback, and gives its URL."""

    def accepts() -> bool:
        assert process.poll() is None, f"{command[0]} ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(accepts)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def usage(pid: int) -> tuple[float, int]:
    """The CPU seconds and the bytes written to disk of a process and all that it has started."""
    process = Path(f"/proc/{pid}")
    try:
        ticks = sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:15]))
        written = int(re.findall(r"(?m)^write_bytes: (\d+)", (process / "io").read_text())[0])
        children = list(map(usage, _children(process)))
    except (FileNotFoundError, ProcessLookupError):  # its parent now counts it
        return 0, 0
    seconds = ticks / os.sysconf("SC_CLK_TCK")
    return seconds + sum(s for s, _ in children), written + sum(w for _, w in children)


def _children(process: Path) -> list[int]:
    listed = process.glob("task/*/children")
    return [int(child) for path in listed for child in path.read_text().split()]


def private_bytes(pid: int, with_children: bool = False) -> int:
    """Anonymous memory: all but the mapped files, which the kernel can drop and read again."""
    process = Path(f"/proc/{pid}")
    try:
        found = re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())
        children = _children(process) if with_children else []
    except (FileNotFoundError, ProcessLookupError):  # a job's process has just ended
        return 0
    own = 1024 * int(found[1]) if found else 0
    return own + sum(private_bytes(child, True) for child in children)


@contextmanager
def peak_memory(server: Server) -> Iterator[list[int]]:
    """Samples of the private memory of the server, its worker and their children together."""
    samples, done = [0], threading.Event()

    def sample() -> None:
        while not done.wait(0.05):
            samples.append(private_bytes(server.process.pid, with_children=True))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()
