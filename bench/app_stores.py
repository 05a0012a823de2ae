"""Servers that hold a set with an app's metadata. Each set is built once, and then restored."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from bench import workloads
from bench.servers import load, scratch_server
from bench.sets import DataSet
from tests.support.cold import on_a_disk
from tests.support.server import Index, Server

_NAME = "app"


@contextmanager
def backup_of(data: DataSet, stores: Path | None) -> Iterator[Path]:
    """It is kept in `stores` for later runs, if that is given."""
    with ExitStack() as stack:
        folder = stores or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        if not (backup := folder.resolve() / f"traffic-{data.name}").exists():
            with scratch_server() as server:
                load(server, replace(data, metadata=workloads.metadata(len(data.rows))), name=_NAME)
                server.run("backup", backup).check_returncode()
        yield backup


@contextmanager
def restored(backup: Path, database_url: str | None = None, **settings: object) -> Iterator[Index]:
    with on_a_disk() as folder:
        server = Server(folder / "data", database_url, **settings)
        server.run("restore", backup).check_returncode()
        with server:
            yield Index(server, _NAME)
