"""Takes a test's own files out of the page cache, and counts what is then read from the disk."""

import os
import re
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def on_a_disk():
    """A temporary folder. /tmp is often in memory, where nothing can be evicted."""
    with TemporaryDirectory(prefix="nearkin-", dir="/var/tmp") as folder:
        yield Path(folder)


def evict(paths):
    """Pages that a process has mapped stay."""
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def disk_bytes_read(task="thread-self"):
    """`task` is a process's id, or PID/task/TID for one of its threads."""
    return int(re.search(r"read_bytes: (\d+)", Path(f"/proc/{task}/io").read_text())[1])
