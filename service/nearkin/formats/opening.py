"""Opens one file with the reader for its format, and turns the libraries' failures into ours."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module

from nearkin.errors import Invalid, NearkinError
from nearkin.formats.files import File, naming
from nearkin.formats.rows import Batch, Layout, NoRows, Rows, Source, cut_short, unexpected

# Each is imported when it is needed, since pyarrow and h5py are slow to load.
_READERS = {
    "npy": "matrices",
    "fvecs": "matrices",
    "bvecs": "matrices",
    "npz": "npz",
    "hdf5": "hdf5",
    "parquet": "parquet",
    "csv": "delimited.reader",
    "tsv": "delimited.reader",
    "json": "records",
    "jsonl": "records",
    "vec": "words",
}
# How a file starts, the ending of the format that reads it, and what to say under any other.
_SIGNATURES = (
    (b"\x93NUMPY", "npy", "a .npy file; set format=npy"),
    (b"PAR1\x15", "parquet", "a Parquet file; set format=parquet"),
    (b"\x89HDF\r\n", "hdf5", "an HDF5 file; set format=hdf5"),
    (b"\x1f\x8b\x08", ".gz", "gzipped; unpack it or, for text, set a format such as csv.gz"),
    (b"PK\x03\x04", "npz", "a zip archive; unpack it, save .xlsx as CSV, or set format=npz"),
    (b"version https://git-lfs", None, "a Git LFS pointer; fetch the real one with git lfs pull"),
)


def format_by_content(file: File) -> str | None:
    """The format that a file's first bytes show. Only a binary one or JSON shows for certain."""
    start = _start_of(file)
    for signature, ending, _ in _SIGNATURES:
        if start.startswith(signature) and ending in _READERS:
            return ending
    return "json" if start.removeprefix(BOM_UTF8).lstrip().startswith((b"{", b"[")) else None


def open_rows(source: Source) -> AbstractContextManager[Rows]:
    return open_with(
        import_module(f"nearkin.formats.{_READERS[source.options.kind]}").open_rows, source
    )


@contextmanager
def open_with(
    reader: Callable[[Source], AbstractContextManager[Rows]], source: Source
) -> Iterator[Rows]:
    """Opens a file with this reader, and puts its name in every refusal and in each batch."""
    name = source.file.name

    def named(batches: Iterator[Batch]) -> Iterator[Batch]:
        with naming(name), _translated(source):
            for batch in batches:
                yield replace(batch.with_fields(source.fields), places=batch.places.within(name))

    with ExitStack() as stack:
        with naming(name):
            _check_start(source)
            with _translated(source):
                layout, batches = stack.enter_context(reader(source))
                if layout.vector_column and not layout.dimension:
                    next(batches, None)  # no cell could be measured, and this says why
            _check_dimension(layout, source)
        yield Rows(layout, named(batches))


def _start_of(file: File) -> bytes:
    with file.open() as stream:
        if not (start := stream.read(32)):
            raise NoRows("the file is empty: it has no rows, and nothing that gives a dimension")
    return start


def _check_start(source: Source) -> None:
    # The other formats have a header even with no rows, so an empty file is a failed copy.
    may_be_empty = source.options.is_plain_text or source.options.format in ("fvecs", "bvecs")
    if not (source.file.size or may_be_empty):
        raise cut_short(source.options.format)
    start = _start_of(source.file)
    for signature, ending, what in _SIGNATURES:
        if start.startswith(signature) and not (ending and source.options.format.endswith(ending)):
            raise Invalid(f"the file is not {source.options.format}: it is {what}")


def _check_dimension(layout: Layout, source: Source) -> None:
    if source.dimension in (None, layout.dimension):
        return
    where = f"{layout.vector_column!r} in " if layout.vector_column else "each row of "
    wanted = f"dimension {source.dimension}" if source.dimension else "no dimension"
    remedy = (
        f"import it into an index of dimension {layout.dimension}, or make its vectors with the "
        "model that this index is for"
    )
    if layout.vector_column and not source.options.vector_column:
        remedy += ". If the vectors are elsewhere, set vector_column=NAME"
    raise Invalid(
        f"{where}the .{source.options.kind} file has {layout.dimension} values, but this index "
        f"has {wanted}; {remedy}"
    )


@contextmanager
def _translated(source: Source) -> Iterator[None]:
    try:
        yield
    except (NearkinError, MemoryError):
        raise
    except Exception as error:
        if source.options.is_plain_text and not isinstance(error, UnicodeError):
            raise unexpected(error) from error  # its readers find any damage themselves
        # Given damaged bytes, the libraries raise all kinds.
        raise cut_short(source.options.format) from error
