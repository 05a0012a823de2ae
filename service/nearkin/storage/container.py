"""The format of every file and log entry: named arrays, checksummed block by block.

    for each array:  its bytes, then an XXH3-64 of each block; both start on 64 bytes
    the directory:   JSON, with each array's type, shape, offset and size of block
    the trailer:     the directory's length and XXH3-64, the format version, the magic bytes

A block is 64 KiB in format 1, and for an array of up to that size. The blocks of a longer one are
the file's pages of 4 KiB, so that reading a row from the disk brings in little else.

Numbers are little-endian. Opening reads only the directory; a block is verified on first use.
"""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from nearkin._native import PAGE_BYTES, Checksums
from nearkin.arrays import Array, Bytes
from nearkin.errors import Damaged
from nearkin.storage.section import Section

FORMAT_VERSION = 2  # the one that is written; every earlier one is read
RUN_CHECK = "; run `nearkin check`"
_MAGIC = b"NKIN"
_TRAILER = struct.Struct("<QQI4s")
_ALIGNMENT = 64
_LARGE_BLOCK_BYTES = 2**16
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


def whole(content: Array | Stream) -> Array:
    if isinstance(content, Stream):
        return np.concatenate(list(content.chunks)).reshape(content.shape)
    return content


class Container(dict[str, Section]):
    """The arrays of a file or a log entry, by name, and the format version that they are in."""

    version: int


class _Extent(msgspec.Struct, omit_defaults=True):
    """An array's line in the directory: its type, and where it and its checksums start."""

    dtype: str
    shape: tuple[int, ...]
    start: int
    checksums: int
    block_bytes: int = _LARGE_BLOCK_BYTES


def serialize(contents: Contents) -> Iterator[memoryview]:
    directory: dict[str, _Extent] = {}
    written = 0
    for name, content in contents.items():
        size, block_bytes = math.prod(content.shape) * content.dtype.itemsize, _LARGE_BLOCK_BYTES
        if size > _LARGE_BLOCK_BYTES:
            block_bytes, gap = PAGE_BYTES, -written % PAGE_BYTES
            written += gap
            yield memoryview(bytes(gap))
        start, checksums = written, bytearray()
        for part in _whole_blocks(content.chunks if isinstance(content, Stream) else [content]):
            checksums += _checksums_of(part, block_bytes)
            written += len(part)
            yield part
        if written - start != size:
            raise ValueError(f"the array {name} does not have its declared shape")
        padding = bytes(-written % _ALIGNMENT)
        directory[name] = _Extent(
            content.dtype.str, content.shape, start, written + len(padding), block_bytes
        )
        closing = padding + checksums
        closing += bytes(-(written + len(closing)) % _ALIGNMENT)
        written += len(closing)
        yield memoryview(closing)
    listing = msgspec.json.encode(directory)
    trailer = _TRAILER.pack(len(listing), xxh3_64_intdigest(listing), FORMAT_VERSION, _MAGIC)
    yield memoryview(listing + trailer)


def _checksums_of(data: memoryview, block_bytes: int) -> bytes:
    starts = range(0, len(data), block_bytes)
    found = [xxh3_64_intdigest(data[start : start + block_bytes]) for start in starts]
    return struct.pack(f"<{len(found)}Q", *found)


def _whole_blocks(chunks: Iterable[Array]) -> Iterator[memoryview]:
    waiting: Bytes = np.empty(0, np.uint8)
    for chunk in chunks:
        data = np.ascontiguousarray(chunk).reshape(-1).view(np.uint8)
        waiting = np.concatenate([waiting, data]) if len(waiting) else data
        ready = len(waiting) - len(waiting) % _WRITE_BYTES
        yield waiting[:ready].data
        waiting = waiting[ready:]
    yield waiting.data


def parse(
    data: Bytes, name: str, on_damage: Callable[[], None] = lambda: None, is_mapped: bool = False
) -> Container:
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
        checksums_end = extent.checksums + 8 * -(-size // extent.block_bytes)
        if checksums_end > end - length:
            raise damaged("part of it is missing")
        stored = data[extent.start : extent.start + size]
        expected = data[extent.checksums : checksums_end]
        verifier = _block_verifier(stored, expected, extent.block_bytes, damaged)
        checksums = Checksums(expected, extent.block_bytes, verifier, is_mapped)
        sections[key] = Section(stored.view(extent.dtype).reshape(extent.shape), checksums)
    return sections


def verify(sections: Mapping[str, Section]) -> None:
    for section in sections.values():
        section.whole()


def _block_verifier(
    stored: Bytes, expected: Bytes, block_bytes: int, damaged: Callable[[str], Damaged]
) -> Callable[[int, int], None]:
    def verify_blocks(first: int, end: int) -> None:
        found = _checksums_of(stored[first * block_bytes : end * block_bytes].data, block_bytes)
        if found != expected[8 * first : 8 * end].tobytes():
            raise damaged("a page fails its checksum")

    return verify_blocks
