"""Files that are not in the page cache: what is read, and who waits for it."""

import ctypes
import mmap
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from nearkin import _native
from nearkin._native import PAGE_BYTES
from nearkin.errors import Damaged
from nearkin.storage.container import serialize
from nearkin.storage.files.folder import Folder
from nearkin.storage.residency import EvictionWatch
from tests.support.cold import disk_bytes_read, evict, on_a_disk
from tests.support.damage import writable

ROWS = np.random.default_rng(0).integers(256, size=(32_768, 512), dtype=np.uint8)
SCATTERED = np.arange(100, 30_000, 997, dtype=np.uint32)


@pytest.fixture
def folder():
    with on_a_disk() as path:
        folder = Folder(path)
        folder.write("cold", serialize({"odd": np.ones(100, np.uint8), "rows": ROWS}))
        evict([path / "files" / "cold"])
        yield folder


def in_memory(section, positions):
    with _native.InMemoryOnly():
        return section.take(positions)
    return None


def test_scattered_rows_cost_a_page_each(folder):
    section = folder.open("cold")["rows"]
    before = disk_bytes_read()
    assert np.array_equal(section.take(SCATTERED), ROWS[SCATTERED])
    read = disk_bytes_read() - before
    assert len(SCATTERED) * PAGE_BYTES <= read <= 10 * ROWS[SCATTERED].nbytes
    assert np.array_equal(section.whole(), ROWS)


def test_a_thread_that_must_not_wait_reads_only_what_is_in_memory(folder):
    section = folder.open("cold")["rows"]
    before = disk_bytes_read()
    assert (in_memory(section, SCATTERED), disk_bytes_read()) == (None, before)
    section.take(SCATTERED)
    assert np.array_equal(in_memory(section, SCATTERED), ROWS[SCATTERED])
    assert in_memory(section, SCATTERED + 100) is None
    with pytest.raises(Damaged, match="outside"):
        in_memory(section, np.array([len(ROWS)], np.uint32))


def test_an_eviction_is_noticed(folder):
    section = folder.open("cold")["rows"]
    rows, watch = section.whole(), EvictionWatch()
    assert in_memory(section, SCATTERED) is not None
    # As the kernel would: the pages leave the map, and then the cache.
    libc = ctypes.CDLL(None)
    assert not libc.madvise(ctypes.c_void_p(rows.ctypes.data), rows.nbytes, mmap.MADV_DONTNEED)
    evict(Path(folder.location).glob("files/*"))
    watch.check()
    assert in_memory(section, SCATTERED) is None
    assert np.array_equal(section.take(SCATTERED), ROWS[SCATTERED])


def test_a_page_from_the_disk_is_verified(folder):
    path = Path(folder.location, "files", "cold")
    with writable(path).open("r+b") as file:
        file.seek(PAGE_BYTES + int(SCATTERED[3]) * 512)
        file.write(b"damage")
    evict([path])
    section = folder.open("cold")["rows"]
    assert np.array_equal(section.take(SCATTERED[:3]), ROWS[SCATTERED[:3]])
    with pytest.raises(Damaged, match="checksum"):
        section.take(SCATTERED)


def test_a_map_holds_no_descriptor_and_ends_with_its_last_array(folder):
    def descriptors():
        """Only the folder's: the collector may close what earlier tests have left."""
        count = 0
        for link in Path("/proc/self/fd").iterdir():
            with suppress(FileNotFoundError):
                count += folder.location in str(link.readlink())
        return count

    def maps():
        return Path("/proc/self/maps").read_text().count(folder.location)

    before = descriptors()
    rows = folder.open("cold")["rows"].between(5, 7)
    assert (descriptors(), maps(), rows.flags.writeable) == (before, 1, 0)
    del rows
    assert maps() == 0
