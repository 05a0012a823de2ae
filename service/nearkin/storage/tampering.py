"""Keeps other programs from changing a file while this process has it mapped.

A page is verified only once, and reading past the end of a file that was cut short is a SIGBUS. So
the server takes one of Linux's read leases on each file. Whoever then opens it for writing is made
to wait, the server gets a SIGIO and drops its maps, and the next request verifies the file afresh.
"""

import fcntl
import logging
import os
import re
import signal
import sys
from mmap import mmap
from pathlib import Path
from weakref import WeakSet

from nearkin.errors import Unavailable

logger = logging.getLogger(__name__)

_MOUNTS = Path("/proc/self/mountinfo")


class TamperGuard:
    def __init__(self) -> None:
        """Call on the main thread."""
        self._held: WeakSet[mmap] = WeakSet()
        self._wanted: list[WeakSet[mmap]] = []
        self._has_warned = False
        signal.signal(signal.SIGIO, self._on_writer)

    def _on_writer(self, *_: object) -> None:
        """The signal does not say which file, so all are let go."""
        self._wanted.append(self._held)
        self._held = WeakSet()

    def hold(self, key: str, descriptor: int, mapped: mmap) -> None:
        """The lease ends with the map."""
        self._held.add(mapped)
        try:
            if sys.platform == "linux":
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            if isinstance(error, BlockingIOError) and not _is_remote(descriptor):
                raise Unavailable(f"another program is writing to the file {key}") from None
            if not self._has_warned:
                logger.warning("files cannot be guarded against other programs here: %s", error)
            self._has_warned = True

    def keeps_a_writer_waiting(self) -> bool:
        while self._wanted and not self._wanted[0]:
            del self._wanted[0]
        return bool(self._wanted)


def _is_remote(descriptor: int) -> bool:
    """NFS and SMB refuse a lease with the same error as when there is a writer."""
    device = os.fstat(descriptor).st_dev
    mount = rb"^\d+ \d+ %d:%d .* - (nfs|cifs|smb)" % (os.major(device), os.minor(device))
    return re.search(mount, _MOUNTS.read_bytes(), re.MULTILINE) is not None
