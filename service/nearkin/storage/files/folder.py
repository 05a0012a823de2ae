"""Files that live in the data folder."""

import os
import shutil
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from nearkin.arrays import Bytes
from nearkin.errors import Unavailable
from nearkin.host import sync_to_disk
from nearkin.storage.container import Container, parse
from nearkin.storage.files.base import MARK, Files, MissingFile, SweptAway, disk_trouble
from nearkin.storage.files.privacy import (
    FOLDER_MODE,
    create_private_file,
    make_private,
    make_read_only,
)


class Folder(Files):
    """Files in the data folder of this machine."""

    setting = "NEARKIN_DATA_DIR"
    is_remote = False

    def __init__(self, data_dir: Path) -> None:
        self.location, self._folder = str(data_dir), data_dir / "files"
        make_folder(self._folder)
        self._opened = os.open(self._folder, os.O_RDONLY)  # so that no other folder gets its inode
        weakref.finalize(self, os.close, self._opened)
        self._damaged: dict[str, int | None] = {}  # the inodes in which damage was found

    def reserve(self, key: str) -> None:
        with _filling(self._folder / key) as partial:
            create_private_file(partial)

    def write(self, key: str, chunks: Iterable[memoryview], reserved: bool = False) -> int:
        return _write(self._folder / key, chunks, reserved)

    def map(self, key: str) -> Bytes:
        try:
            with (self._folder / key).open("rb") as file:
                return self._map_open(key, file)
        except FileNotFoundError:
            raise MissingFile.named(key) from None
        except OSError as error:
            raise disk_trouble(error, key, "opened") from error

    def open(self, key: str) -> Container:
        inode = self._inode(key)

        def note_damage() -> None:
            self._damaged[key] = inode

        return parse(self.map(key), f"the file {key}", note_damage, is_mapped=True)

    def must_let_go(self) -> bool:
        """True once a damaged file has been replaced, as by a copy from a backup."""
        gone = [key for key, inode in self._damaged.copy().items() if self._inode(key) != inode]
        for key in gone:
            self._damaged.pop(key, None)
        return bool(gone)

    def _inode(self, key: str) -> int | None:
        with suppress(OSError):
            return (self._folder / key).stat().st_ino
        return None

    def on_disk(self, key: str) -> AbstractContextManager[Path]:
        return nullcontext(self._folder / key)

    def exists(self, key: str) -> bool:
        return (self._folder / key).exists()

    def names(self) -> set[str]:
        return {path.name for path in self._folder.iterdir()}

    def remove(self, keys: Iterable[str]) -> None:
        for path in map(self._folder.joinpath, keys):
            _partial(path).unlink(missing_ok=True)  # first, since a writer may be renaming it
            path.unlink(missing_ok=True)
        _sync_folder(self._folder)

    def marks(self) -> list[str]:
        return marks_in(self._folder.parent)

    def mark(self, store_id: str) -> None:
        _write(self._folder.parent / (MARK + store_id), [], reserved=False)

    def is_there(self) -> bool:
        try:
            return os.path.samestat(self._folder.stat(), os.fstat(self._opened))
        except OSError:
            return False

    def make_private(self) -> None:
        for path in (self._folder, *(self._folder.parent / (MARK + mark) for mark in self.marks())):
            make_private(path)
        for path in self._folder.iterdir():
            if path.is_file() and path.suffix != ".partial":
                make_read_only(path)

    def usual_segment_bytes(self) -> int:
        """Up to 8 GiB: large segments are searched faster, but rewriting one needs free space."""
        try:
            total, _, free = shutil.disk_usage(self._folder)
        except OSError as error:
            raise Unavailable(f"the data folder cannot be read: {error.strerror}") from error
        return max(super().usual_segment_bytes(), min(2**33, total // 16, free // 2))


def marks_in(data_dir: Path) -> list[str]:
    """The ids of the stores that have claimed a data folder, which need not exist."""
    return [mark.name.removeprefix(MARK) for mark in data_dir.glob(MARK + "?" * 32)]


def _write(path: Path, chunks: Iterable[memoryview], reserved: bool) -> int:
    with _filling(path) as partial:
        try:
            if not reserved:
                create_private_file(partial)
            with partial.open("r+b" if reserved else "wb") as file:
                size = sum(file.write(chunk) for chunk in chunks)
                file.flush()
                sync_to_disk(file.fileno())
            partial.rename(path)
        except FileNotFoundError:
            raise SweptAway from None
        make_read_only(path)
        _sync_folder(path.parent)
    return size


@contextmanager
def _filling(path: Path) -> Iterator[Path]:
    try:
        yield _partial(path)
    except OSError as error:
        _partial(path).unlink(missing_ok=True)
        raise disk_trouble(error, path.name, "written") from error


def _partial(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(FOLDER_MODE, exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync_to_disk(descriptor)
    finally:
        os.close(descriptor)
