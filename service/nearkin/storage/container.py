"""The format of every file and log entry: named arrays, checksummed page by page.

    for each array:  its bytes, then an XXH3-64 of each 64 KiB page; both start on 64 bytes
    the directory:   JSON, with each array's type, shape and offset
    the trailer:     the directory's length and XXH3-64, the format version, the magic bytes

Numbers are little-endian. Opening reads only the directory; a page is verified on first use.
"""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from nearkin._native import PAGE_BYTES
from nearkin.arrays import Array, Bytes
from nearkin.errors import Damaged
from nearkin.storage.section import Section

FORMAT_VERSION = 2  # the one that is written; every earlier one is read
RUN_CHECK = "; run `nearkin check`"
_MAGIC = b"NKIN"
_TRAILER = struct.Struct("<QQI4s")
_ALIGNMENT = 64
# Large aligned writes let the kernel cache a file in huge pages, which a search then maps.
_WRITE_BYTES = 2**23


class UnknownFormat(Damaged):
    """A file of a later format version. A later Nearkin can read it, so it is never repaired."""


@dataclass(frozen=True)
class Stream:
    """An array too large to hold, as chunks of its rows."""

    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]
    chunks: Iterable[Array]


Contents = Mapping[str, Array | Stream]


class Container(dict[str, Section]):
    """The arrays of a file or a log entry, by name, and the format version that they are in."""

    version: int


class _Extent(msgspec.Struct):
    """An array's line in the directory: its type, and where it and its checksums start."""

    dtype: str
    shape: tuple[int, ...]
    start: int
    checksums: int


def serialize(contents: Contents) -> Iterator[memoryview]:
    directory: dict[str, _Extent] = {}
    written = 0
    for name, content in contents.items():
        start, checksums = written, list[int]()
        chunks = content.chunks if isinstance(content, Stream) else [content]
        for block in _whole_pages(chunks):
            pages = range(0, len(block), PAGE_BYTES)
            checksums += [xxh3_64_intdigest(block[at : at + PAGE_BYTES]) for at in pages]
            written += len(block)
            yield block
        if written - start != math.prod(content.shape) * content.dtype.itemsize:
            raise ValueError(f"the array {name} does not have its declared shape")
        padding = bytes(-written % _ALIGNMENT)
        directory[name] = _Extent(content.dtype.str, content.shape, start, written + len(padding))
        closing = padding + np.array(checksums, "<u8").tobytes()
        closing += bytes(-(written + len(closing)) % _ALIGNMENT)
        written += len(closing)
        yield memoryview(closing)
    listing = msgspec.json.encode(directory)
    trailer = _TRAILER.pack(len(listing), xxh3_64_intdigest(listing), FORMAT_VERSION, _MAGIC)
    yield memoryview(listing + trailer)


def _whole_pages(chunks: Iterable[Array]) -> Iterator[memoryview]:
    waiting: Bytes = np.empty(0, np.uint8)
    for chunk in chunks:
        data = np.ascontiguousarray(chunk).reshape(-1).view(np.uint8)
        waiting = np.concatenate([waiting, data]) if len(waiting) else data
        ready = len(waiting) - len(waiting) % _WRITE_BYTES
        yield waiting[:ready].data
        waiting = waiting[ready:]
    yield waiting.data


def parse(data: Bytes, name: str, on_damage: Callable[[], None] = lambda: None) -> Container:
    """`name` says where the bytes came from. `on_damage` may raise an error of its own."""

    def damaged(reason: str) -> Damaged:
        on_damage()
        return Damaged(f"{name} is damaged: {reason}{RUN_CHECK}")

    if len(data) < _TRAILER.size:
        raise damaged("it is cut short")
    end = len(data) - _TRAILER.size
    length, checksum, version, magic = _TRAILER.unpack(data[end:].tobytes())
    if magic != _MAGIC or length > end:
        raise damaged("it is cut short or overwritten")
    if not 1 <= version <= FORMAT_VERSION:
        on_damage()
        raise UnknownFormat(
            f"{name} has format version {version} and this Nearkin reads up to {FORMAT_VERSION}; "
            "upgrade Nearkin"
        )
    listing = data[end - length : end].tobytes()
    if xxh3_64_intdigest(listing) != checksum:
        raise damaged("its directory fails its checksum")

    sections = Container()
    sections.version = version
    for key, extent in msgspec.json.decode(listing, type=dict[str, _Extent]).items():
        size = math.prod(extent.shape) * np.dtype(extent.dtype).itemsize
        checksums_end = extent.checksums + 8 * -(-size // PAGE_BYTES)
        if checksums_end > end - length:
            raise damaged("part of it is missing")
        stored = data[extent.start : extent.start + size]
        checksums = data[extent.checksums : checksums_end].view("<u8")
        verifier = _page_verifier(stored, checksums, damaged)
        sections[key] = Section(stored.view(extent.dtype).reshape(extent.shape), verifier)
    return sections


def verify(sections: Mapping[str, Section]) -> None:
    for section in sections.values():
        section.whole()


def _page_verifier(
    stored: Bytes, checksums: Array, damaged: Callable[[str], Damaged]
) -> Callable[[int], None]:
    def verify_page(page: int) -> None:
        found = xxh3_64_intdigest(stored[page * PAGE_BYTES : (page + 1) * PAGE_BYTES].data)
        if found != int(checksums[page]):
            raise damaged("a page fails its checksum")

    return verify_page
