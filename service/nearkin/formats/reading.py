"""Opens a file with the reader for its format, and turns the libraries' failures into ours."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from nearkin.errors import Invalid, NearkinError
from nearkin.formats.options import FileOptions
from nearkin.formats.rows import Batch, Layout, Rows, Source

# Each is imported when it is needed, since pyarrow and h5py are slow to load.
_READERS = {
    "npy": "matrices",
    "fvecs": "matrices",
    "bvecs": "matrices",
    "hdf5": "hdf5",
    "parquet": "parquet",
    "csv": "delimited.reader",
    "tsv": "delimited.reader",
    "json": "records",
    "jsonl": "records",
}
# How a file starts, the ending of the format that reads it, and what to say under any other.
_SIGNATURES = (
    (b"\x93NUMPY", "npy", "a .npy file; set format=npy"),
    (b"PAR1\x15", "parquet", "a Parquet file; set format=parquet"),
    (b"\x89HDF\r\n", "hdf5", "an HDF5 file; set format=hdf5"),
    (b"\x1f\x8b\x08", ".gz", "gzipped; unpack it or, for text, set a format such as csv.gz"),
    (b"PK\x03\x04", None, "a zip archive, as .xlsx and .npz are; save it as CSV or .npy"),
    (b"version https://git-lfs", None, "a Git LFS pointer; fetch the real one with git lfs pull"),
)


def describe(
    path: Path, options: FileOptions, dimension: int | None = None, vector_names: Sequence[str] = ()
) -> Layout:
    """Reads only the start, unless that is refused: the rest may settle what it leaves in doubt.

    `dimension` and `vector_names` are the index's, if there is one yet.
    """
    source = Source(path, options, dimension, vector_names=tuple(vector_names))
    with suppress(Invalid):
        return _layout(replace(source, only_start=True))
    return _layout(source)


def _layout(source: Source) -> Layout:
    with open_rows(source) as rows:
        next(rows.batches, None)
        return rows.layout


def read_rows(path: Path, options: FileOptions, dimension: int | None = None) -> Iterator[Batch]:
    with open_rows(Source(path, options, dimension)) as rows:
        yield from rows.batches


def read_queries(path: Path, options: FileOptions, dimension: int) -> Iterator[Batch]:
    """Takes an ann-benchmarks file's `test` set, and a 1-D .npy as one query."""
    if options.kind == "hdf5" and not options.vector_column:
        options = replace(options, vector_column="test")
    with open_rows(Source(path, options, dimension, holds_queries=True)) as rows:
        yield from rows.batches


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    _check_start(source)
    module = import_module(f"nearkin.formats.{_READERS[source.options.kind]}")
    opened: AbstractContextManager[Rows] = module.open_rows(source)
    with _translated(source):
        layout, batches = opened.__enter__()

    def translated_batches() -> Iterator[Batch]:
        with _translated(source):
            yield from batches

    try:
        if layout.vector_column and not layout.dimension:
            next(translated_batches(), None)  # no cell could be measured, and this says why
        if source.dimension not in (None, layout.dimension):
            where = f"{layout.vector_column!r} in " if layout.vector_column else "each row of "
            was_guessed = layout.vector_column and not source.options.vector_column
            advice = "; if the vectors are elsewhere, set vector_column=NAME" if was_guessed else ""
            wanted = f"dimension {source.dimension}" if source.dimension else "no dimension"
            raise Invalid(
                f"{where}the .{source.options.kind} file has {layout.dimension} values, but this "
                f"index has {wanted}{advice}"
            )
        yield Rows(layout, translated_batches())
    finally:
        opened.__exit__(None, None, None)


def _check_start(source: Source) -> None:
    with source.path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise Invalid("the file is empty: it has no rows, and nothing that gives a dimension")
    for signature, ending, what in _SIGNATURES:
        if start.startswith(signature) and not (ending and source.options.format.endswith(ending)):
            raise Invalid(f"the file is not {source.options.format}: it is {what}")


@contextmanager
def _translated(source: Source) -> Iterator[None]:
    try:
        yield
    except (NearkinError, MemoryError):
        raise
    except Exception as error:  # given damaged bytes, the libraries raise all kinds
        reason = str(error).replace(str(source.path), "the file")[:300]
        reason = "".join(c if c.isprintable() else " " for c in reason)
        raise Invalid(f"this is not a complete .{source.options.format} file: {reason}") from error
