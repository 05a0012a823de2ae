"""Maps files, and notices when the kernel may have evicted pages that reads take to be in memory.

A read asks the kernel about a page only once; see native/storage/pages.h.
"""

import resource
import weakref

from nearkin import _native
from nearkin.arrays import Bytes
from nearkin.host import mapped_file_pages

_unmapped_pages = 0  # of all the files that this process has let go of


def map_file(descriptor: int, size: int) -> Bytes:
    """Maps a file. Unlike Python's mmap it holds no descriptor, but it does keep file locks."""
    mapped = _native.map_file(descriptor, size)
    weakref.finalize(mapped, _note_unmapped, size)
    return mapped


def _note_unmapped(size: int) -> None:
    global _unmapped_pages
    _unmapped_pages += -(-size // resource.getpagesize())


class EvictionWatch:
    """Watches for two signs: pages have left the process's maps, or one was missing."""

    def __init__(self) -> None:
        self._pages, self._faults = _file_pages(), _major_faults()

    def check(self) -> None:
        """After either sign, reads ask about each page again. Call it often."""
        pages, faults = _file_pages(), _major_faults()
        if pages < self._pages or faults > self._faults:
            _native.forget_residency()
        self._pages, self._faults = pages, faults


def _file_pages() -> int:
    """The pages that are mapped, plus those of unmapped files. Only eviction lowers the sum."""
    return mapped_file_pages() + _unmapped_pages


def _major_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt
