"""The tar archive in which several files travel. It is never unpacked: each is read in place."""

import tarfile
from collections.abc import Sequence
from itertools import islice
from posixpath import normpath

from nearkin.errors import Invalid
from nearkin.formats.files import File, naming
from nearkin.formats.rows import cut_short
from nearkin.formats.several.names import as_listed, in_folder

MOST_FILES = 100_000
_BLOCK = tarfile.BLOCKSIZE
_LONGEST_NAME = 1024


def as_archive(files: Sequence[File]) -> list[bytes | File]:
    """The pieces of a tar archive of these files, which can be measured and sent with no copy."""
    _check_count(len(files))
    pieces: list[bytes | File] = []
    for file in files:
        entry = tarfile.TarInfo(file.name)
        entry.size = file.size
        pieces += [entry.tobuf(), file, bytes(-file.size % _BLOCK)]
    return [*pieces, bytes(2 * _BLOCK)]


def members(archive: File) -> list[File]:
    """An archive's files of rows. `tar c a b` stands for `a b`, be they files or folders."""
    entries: dict[str, tarfile.TarInfo] = {}
    given: dict[str, dict[str, str]] = {}  # each outermost entry's files, by their paths within it
    root, prefix = "", None
    for entry in _entries(archive):
        name = normpath(entry.name).encode(errors="backslashreplace").decode()
        if len(name) > _LONGEST_NAME or name in entries:
            raise Invalid(f"the name {name[:200]!r} is too long, or stands twice; rename the file")
        entries[name] = entry
        if prefix is None or not name.startswith(prefix) or _leads_out(name.removeprefix(prefix)):
            root, given[name] = name, {}
            prefix = f"{name}/".removeprefix("./") if entry.isdir() else None
        elif not entry.isdir():
            given[root][name.removeprefix(prefix)] = name
    names = []
    for root, within in given.items():
        is_folder = entries[root].isdir()
        names += [within[path] for path in in_folder(within)] if is_folder else [root]
    if not (names := as_listed(names)):
        raise Invalid("the archive holds no file of rows")
    return [_member(archive, name, entries[name]) for name in names]


def _leads_out(path: str) -> bool:
    return path.partition("/")[0] in ("", "..")


def _entries(archive: File) -> list[tarfile.TarInfo]:
    with archive.open() as stream:
        if stream.peek(2).startswith(b"\x1f\x8b"):
            raise Invalid("the archive is gzipped; unpack it, or make it without compression")
        try:
            with tarfile.open(fileobj=stream, mode="r:") as tar:
                entries = list(islice(tar, MOST_FILES + 1))
                stream.seek(tar.offset)
        except (tarfile.TarError, ValueError, OSError, OverflowError, RecursionError):
            raise cut_short("tar") from None
        _check_count(len(entries))
        if stream.read(_BLOCK) != bytes(_BLOCK):  # tarfile takes a bad header for the end
            raise cut_short("tar")
    return entries


def _member(archive: File, name: str, entry: tarfile.TarInfo) -> File:
    if not entry.isreg() or entry.issparse():
        with naming(name):
            raise Invalid(
                "this is not a plain file, and links are not followed; make the archive with "
                "tar --dereference --hard-dereference"
            )
    return File(archive.path, name, entry.size, entry.offset_data)


def _check_count(count: int) -> None:
    if count > MOST_FILES:
        raise Invalid(f"there are over {MOST_FILES} files, the limit; import some at a time")
