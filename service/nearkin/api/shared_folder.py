"""A private temporary folder that the processes of one server share, if it has several."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # which that library reads as it is imported
_IN_MEMORY = "/dev/shm"  # so that a full or read-only disk cannot stop the counting


@contextmanager
def sharing_a_folder(processes: int) -> Iterator[None]:
    """The processes must be started within this."""
    if processes == 1:
        yield
        return
    parent = _IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else None
    with TemporaryDirectory(prefix="nearkin-", dir=parent) as folder:
        os.environ[_VARIABLE] = folder
        yield


def shared_folder() -> Path | None:
    return Path(folder) if (folder := os.environ.get(_VARIABLE)) else None
