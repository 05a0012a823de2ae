"""Files that live in an object store, and are mapped from a cache on this machine.

The bucket is laid out as a data folder is. A copy is verified whole when it is fetched, and kept
only if it is sound. So damage that is found in a copy is the cache's own, and mends itself.
"""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from nearkin.arrays import Bytes
from nearkin.errors import Damaged, Unavailable
from nearkin.storage.container import Container, parse, verify
from nearkin.storage.files.base import MARK, Files, MissingFile, disk_trouble
from nearkin.storage.files.cache import Cache
from nearkin.storage.files.s3 import S3

logger = logging.getLogger(__name__)

_TIDY_SECONDS = 60


class SpoiltCopy(Unavailable):
    """Damage to this machine's copy of a file, which a new download mends."""


class Bucket(Files):
    """Files in an S3 bucket, which are read through a cache on this machine."""

    setting = "NEARKIN_STORAGE_URL"
    is_remote = True

    def __init__(self, url: str, data_dir: Path, cache_bytes: int) -> None:
        self.location, self._s3 = url, S3(url)
        self._cache = Cache(data_dir / "cache", cache_bytes)
        self._tidied_at = time.monotonic()

    def reserve(self, key: str) -> None:
        """Does nothing. `catalogue.garbage.staging` checks again after the write instead."""

    def write(self, key: str, chunks: Iterable[memoryview], reserved: bool = False) -> int:
        try:
            with self._cache.fill(key, chunks) as file:
                self._s3.put(_path(key), self._cache.copies / key)
                return os.fstat(file.fileno()).st_size
        except BaseException as error:
            self._cache.drop(key)
            if isinstance(error, OSError):
                raise disk_trouble(error, key, "written") from error
            raise

    def map(self, key: str) -> Bytes:
        with self._held(key) as (file, _):
            return self._map_open(key, file)

    def open(self, key: str) -> Container:
        with suppress(SpoiltCopy):
            return self._open(key)
        return self._open(key)

    def _open(self, key: str) -> Container:
        name = f"the file {key}"
        with self._held(key) as (file, is_fresh):
            data = self._map_open(key, file)
            try:
                if is_fresh:
                    verify(parse(data, name, is_mapped=True))
            except Damaged:
                self._cache.drop(key)
                return parse(data, name, is_mapped=True)  # its sound pages still serve
        return parse(data, name, partial(self._disown, key), is_mapped=True)

    def _disown(self, key: str) -> None:
        logger.warning("the cached copy of %s is damaged, and will be fetched again", key)
        self._cache.drop(key)
        self._cache.ask_all_to_let_go()
        raise SpoiltCopy(f"the cached copy of {key} was damaged, and is being replaced; retry")

    @contextmanager
    def on_disk(self, key: str) -> Iterator[Path]:
        with self._held(key):
            yield self._cache.copies / key

    @contextmanager
    def _held(self, key: str) -> Iterator[tuple[BinaryIO, bool]]:
        """The cached copy, safe from eviction, and whether it has just been fetched."""
        try:
            file, is_fresh = self._cache.hold(key), False
            if file is None:
                with self._cache.fetching(key):
                    if (file := self._cache.hold(key)) is None:
                        file, is_fresh = self._fetch(key), True
        except OSError as error:
            raise disk_trouble(error, key, "cached") from error
        with file:
            yield file, is_fresh

    def _fetch(self, key: str) -> BinaryIO:
        size = self._s3.size(_path(key))
        return self._cache.fill(key, self._s3.read(_path(key), size), size)

    def exists(self, key: str) -> bool:
        try:
            self._s3.size(_path(key))
        except MissingFile:
            return False
        return True

    def names(self) -> set[str]:
        return self._s3.names("files")

    def remove(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        self._s3.delete(list(map(_path, keys)))
        for key in keys:
            self._cache.drop(key)

    def marks(self) -> list[str]:
        return [name.removeprefix(MARK) for name in self._s3.names(None) if name.startswith(MARK)]

    def mark(self, store_id: str) -> None:
        self._s3.put(MARK + store_id, b"")

    def is_there(self) -> bool:
        return self._cache.copies.is_dir()

    def must_let_go(self) -> bool:
        return self._cache.was_asked_to_let_go()

    def require_room(self, size: int, purpose: str) -> None:
        self._cache.require_room(size, purpose)

    def release(self, keys: Iterable[str]) -> None:
        self._cache.evict(keys)

    def tidy(self) -> None:
        if time.monotonic() - self._tidied_at >= _TIDY_SECONDS:
            self._tidied_at = time.monotonic()
            if copies := self._cache.names():
                self._cache.evict(copies - self.names())


def _path(key: str) -> str:
    return f"files/{key}"
