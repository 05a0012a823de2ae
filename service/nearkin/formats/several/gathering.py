"""Finds the files that a user means by paths, folders, patterns and streams."""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO, cast

from nearkin.errors import Invalid
from nearkin.formats.files import File, naming
from nearkin.formats.opening import format_by_content
from nearkin.formats.options import format_of
from nearkin.formats.several.names import DELTA_LOG, as_listed, delta_refusal, in_folder, natural

Input = str | PathLike[str] | BinaryIO | File
Inputs = Input | Iterable[Input]


@contextmanager
def gather(inputs: Inputs) -> Iterator[list[File]]:
    """At least one file, in the order of reading. A stream is kept in a temporary file meanwhile.

    Each is named from the folder that holds them all, so no more of its path is sent.
    """
    is_one = isinstance(inputs, str | PathLike | File) or hasattr(inputs, "read")
    given = cast(list[Input], [inputs] if is_one else list(cast(Iterable[Input], inputs)))
    paths = [Path(each) for each in given if isinstance(each, str | PathLike)]
    if not given:
        raise Invalid("no file was given")
    if all(isinstance(each, File) for each in given):
        yield cast(list[File], given)
    elif len(paths) == len(given) and not (len(paths) == 1 and paths[0].is_fifo()):
        yield _find(paths)
    elif len(given) > 1:
        raise Invalid("a stream cannot be one of several files; save it to a file first")
    else:
        with ExitStack() as stack, NamedTemporaryFile(prefix="nearkin-") as saved:
            stream = stack.enter_context(paths[0].open("rb")) if paths else given[0]
            if not isinstance(cast(BinaryIO, stream).read(0), bytes):
                raise Invalid("the file is open as text; open it with mode 'rb'")
            shutil.copyfileobj(cast(BinaryIO, stream), saved)
            saved.flush()
            name = getattr(stream, "name", None)  # a descriptor's is its number
            shown = _as_text(Path(name).name) if isinstance(name, str) else ""
            yield [File.at(Path(saved.name), shown)]


def format_for(files: Sequence[File], asked: str | None) -> str:
    """The format of what is sent for these files. Several go as one tar archive."""
    if len(files) > 1:
        return f"{asked}.tar" if asked else "tar"
    name = Path(files[0].name)
    with naming(files[0].name):
        return asked or (not name.suffix and format_by_content(files[0])) or format_of(name)


def name_for(files: Sequence[File]) -> str | None:
    """The name of what is sent for these files."""
    others = f" and {len(files) - 1} more" if len(files) > 1 else ""
    return f"{files[0].name}{others}" or None


def _find(given: list[Path]) -> list[File]:
    roots = [Path(os.path.abspath(root)) for path in given for root in _matches(path)]  # noqa: PTH100
    base, found = Path(os.path.commonpath([root.parent for root in roots])), {}
    for root in roots:
        for path in _walk(root) if root.is_dir() else [root]:
            found[path.relative_to(base).as_posix()] = path
    files = []
    for name in as_listed(list(found)):
        if not (path := found[name]).is_file():
            problem = "is not a plain file" if path.exists() else "is a link that leads nowhere"
            raise Invalid(f"{path} {problem}")
        files.append(File.at(path, _as_text(name)))
    if not files:
        raise Invalid(f"there is no file of rows in {', '.join(map(str, given[:3]))}")
    if len(given) > 1 or not given[0].is_file():  # a single file may be named outright
        _refuse_parts_of_delta_table(file.path for file in files)
    return files


def _refuse_parts_of_delta_table(paths: Iterable[Path]) -> None:
    """Refuses Parquet files that belong to a Delta table.

    Its log may be in any folder above, since Delta lets a table's subfolders have any names. A
    table that was Hive's has files with no extension.
    """
    parts = [path for path in paths if path.suffix in (".parquet", "")]
    folders = {path.parent for part in parts for path in (part, part.resolve())}
    for folder in sorted(folders.union(*(folder.parents for folder in folders))):
        if (folder / DELTA_LOG).is_dir():
            with naming(str(folder)):
                raise delta_refusal()


def _matches(path: Path) -> list[Path]:
    """The paths that a path or a pattern stands for.

    A name such as `a[1].csv` is a pattern only if no file has it.
    """
    if not set("*?[").intersection(str(path)) or path.exists():
        path.stat()  # raises if there is none
        return [path]
    if found := glob.glob(str(path), recursive=True):  # noqa: PTH207
        return [Path(name) for name in sorted(found, key=natural)]
    raise Invalid(f"no file matches {path}")


def _walk(folder: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    names = []
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]  # .git may be vast
        names += [Path(parent, name).relative_to(folder).as_posix() for name in files]
    with naming(str(folder)):
        return [folder / name for name in in_folder(names)]


def _as_text(name: str) -> str:
    """A file's name, with escapes for any bytes that are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")
