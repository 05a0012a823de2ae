"""Notices when the kernel may have evicted mapped pages, which reads take to be in memory.

A read asks the kernel about a page only once; see native/storage/pages.h.
"""

import resource
from contextlib import suppress
from pathlib import Path

from nearkin import _native


class EvictionWatch:
    """Watches for two signs: fewer of this process's file pages are mapped, or one was missing."""

    def __init__(self) -> None:
        self._mapped, self._faults = _mapped_pages(), _major_faults()

    def check(self) -> None:
        """After either sign, reads ask about each page again. Call it often."""
        mapped, faults = _mapped_pages(), _major_faults()
        if mapped < self._mapped or faults > self._faults:
            _native.forget_residency()
        self._mapped, self._faults = mapped, faults


def _mapped_pages() -> int:
    with suppress(FileNotFoundError):  # only Linux has it
        return int(Path("/proc/self/statm").read_text().split()[2])
    return 0


def _major_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt
