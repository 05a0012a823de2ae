"""The calls that differ from one host to another. Each does without what its host lacks.

macOS has no /proc, /dev/shm, affinity or scheduling policies, and a container may have no temporary
folder. `cgroups` likewise finds no limits where there are no control groups.
"""

import ctypes
import errno
import fcntl
import os
import platform
import resource
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

_IN_MEMORY = Path("/dev/shm")
_MOUNTS = Path("/proc/self/mountinfo")
_MOST_OPEN_FILES, _MOST_OPEN_FILES_ON_MACOS = 2**20, 10_240
_M_ARENA_MAX = -8  # from glibc's malloc.h


def allowed_cores() -> int:
    """How many cores the affinity mask allows."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def run_as_batch_process() -> None:
    """One that wakes does not interrupt a request. Unlike an idle one, it still gets a share of a
    busy machine, which it needs if it takes locks."""
    with suppress(AttributeError, OSError):  # some sandboxes have only one policy
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def offer_to_oom_killer(pid: int | None) -> None:
    """Asks Linux to end this process, and not the server, when memory runs out."""
    with suppress(OSError):  # the process has ended, or this is not Linux
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


def peak_memory_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def limit_malloc_arenas(most: int) -> None:
    """Makes later threads share heaps. glibc gives each its own, which stays as large as it got."""
    if (glibc := _glibc()) and "MALLOC_ARENA_MAX" not in os.environ:
        glibc.mallopt(_M_ARENA_MAX, most)


def return_free_memory() -> None:
    """Gives the system the pages that lie free between live blocks, which glibc otherwise keeps."""
    if glibc := _glibc():
        glibc.malloc_trim(ctypes.c_size_t(0))


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def mapped_file_pages() -> int:
    """The pages of files that this process has in memory, or 0 if the host does not say."""
    with suppress(FileNotFoundError):
        return int(Path("/proc/self/statm").read_text().split()[2])
    return 0


def lower_limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


def limit_memory(most_bytes: int) -> None:
    # macOS counts hundreds of GiB that it reserves for each process, and refuses any lower limit.
    with suppress(ValueError):
        lower_limit(resource.RLIMIT_DATA, most_bytes)


def raise_open_file_limit() -> None:
    """Each connection holds a descriptor, and the usual soft limit, 1,024 or 256, is soon met."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    for wanted in (most, _MOST_OPEN_FILES_ON_MACOS):  # which has a lower limit than it reports
        with suppress(ValueError, OSError):
            return resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return None


def sync_to_disk(descriptor: int) -> None:
    """On macOS, fsync alone leaves the bytes in the drive's cache."""
    os.fsync(descriptor)
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full_sync)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise


def file_system(path: Path) -> str | None:
    """The kind of file system that a path is or would be on, if the host says."""
    if not _MOUNTS.exists():
        return None
    device = next(place for place in (path, *path.parents) if place.exists()).stat().st_dev
    for fields in map(bytes.split, _MOUNTS.read_bytes().splitlines()):
        if fields[2] == b"%d:%d" % (os.major(device), os.minor(device)):
            return os.fsdecode(fields[fields.index(b"-") + 1])
    return None


def temporary_folder() -> Path | None:
    """The usual one, or None if none can be written to."""
    with suppress(FileNotFoundError):
        return Path(tempfile.gettempdir())
    return None


def runtime_folder(data_dir: Path) -> Path:
    """A place for sockets and small files: in memory if possible, which a full disk cannot stop."""
    if os.access(_IN_MEMORY, os.W_OK):
        return _IN_MEMORY
    return temporary_folder() or data_dir.absolute()
