"""The limits that a container, or any other control group, sets on this process.

A group is bound by its ancestors' limits too, so the least of those that can be seen counts.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_SELF = Path("/proc/self")
_NO_LIMIT = ("max", "-1")


def cpu_limit(process: Path = _SELF) -> float:
    """The limit in cores, or infinity."""
    v2, v1 = ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    found = _read_limits(process, "cpu", v2, v1)
    return min((int(quota) / int(period) for quota, period in found), default=math.inf)


@cache
def usable_memory(process: Path = _SELF) -> int:
    """The bytes that the memory limit allows or, if that is more, that the machine has."""
    names = ["memory.max"], ["memory.high"], ["memory.limit_in_bytes"]
    limits = [int(limit) for (limit,) in _read_limits(process, "memory", *names)]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def _read_limits(process: Path, controller: str, *ways: list[str]) -> Iterator[list[str]]:
    """The words of each limit that is set. A way to set one is a list of the files that hold it."""
    for folder in _folders(process, controller):
        for names in ways:
            with suppress(FileNotFoundError, PermissionError):
                words = " ".join((folder / name).read_text() for name in names).split()
                if words[0] not in _NO_LIMIT:
                    yield words


def _folders(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's own group and of its ancestors, under cgroup v1 and v2."""
    try:
        groups, mounts = ((process / name).read_text() for name in ("cgroup", "mountinfo"))
    except FileNotFoundError:  # this is not Linux
        return
    path_of: dict[str, PurePosixPath] = {}  # by controller, or by "" under v2
    for line in groups.splitlines():
        _, controllers, path = line.split(":", 2)
        path_of |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for fields in map(str.split, mounts.splitlines()):
        root, mount_point, file_system, options = *fields[3:5], fields[-3], fields[-1].split(",")
        is_v1 = file_system == "cgroup" and controller in options
        own = path_of.get(controller if is_v1 else "")
        if own and (is_v1 or file_system == "cgroup2"):
            # A container's mount may show only its own group, under the host's name for it.
            inside = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount_point, part) for part in (inside, *inside.parents))
