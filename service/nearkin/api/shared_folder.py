"""A private temporary folder that the processes of one server share, if it has several."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from nearkin.host import runtime_folder
from nearkin.settings import Settings

_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # which that library reads as it is imported


@contextmanager
def sharing_a_folder(settings: Settings) -> Iterator[None]:
    """Creates the folder, and removes it at the end. Start the processes within this context."""
    if settings.workers == 1:
        yield
        return
    with TemporaryDirectory(prefix="nearkin-", dir=runtime_folder(settings.data_dir)) as folder:
        os.environ[_VARIABLE] = folder
        yield


def shared_folder() -> Path | None:
    return Path(folder) if (folder := os.environ.get(_VARIABLE)) else None
