"""Spreads work over the cores that this process may use.

BLAS is held to one thread while the pool runs, so that the two never compete for a core.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

from nearkin.arrays import stretches

T = TypeVar("T")


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that the affinity mask and the container's CPU limit leave."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        if (cgroup / names[0]).exists():
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota not in ("max", "-1"):
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores


@cache
def _pool() -> tuple[ThreadPoolExecutor, int]:
    cores = usable_cores()
    return ThreadPoolExecutor(cores, "compute"), cores


def map_stretches(compute: Callable[[slice], T], count: int, least: int, most: int) -> list[T]:
    """Calls `compute`, which must release the GIL, on stretches of `least` to `most` rows."""
    pool, cores = _pool()
    pieces = list(stretches(count, max(least, min(most, -(-count // cores)))))
    return list(pool.map(compute, pieces)) if len(pieces) > 1 else [compute(slice(0, count))]
