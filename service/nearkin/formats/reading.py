"""Reads the rows of a file, of an archive, or of several files."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

from nearkin.errors import Invalid
from nearkin.formats.files import File, naming
from nearkin.formats.opening import open_rows
from nearkin.formats.options import FileOptions, format_of
from nearkin.formats.rows import Batch, Layout, Rows, Source
from nearkin.formats.several.archives import members
from nearkin.formats.several.partitions import with_partitions

Files = Path | Sequence[File]  # with several, the options are those of their archive


def describe(
    files: Files,
    options: FileOptions,
    dimension: int | None = None,
    vector_names: Sequence[str] = (),
) -> Layout:
    """The files' layout.

    Only their start is read, unless that is refused: the rest may settle what it leaves in doubt.
    `dimension` and `vector_names` are the index's, if there is one yet.
    """
    sources = _sources(files, options, dimension, vector_names=tuple(vector_names))
    with suppress(Invalid):
        return _layout([replace(source, only_start=True) for source in sources])
    return _layout(sources)


def _layout(sources: list[Source]) -> Layout:
    with open_sources(sources) as rows:
        next(rows.batches, None)
        return rows.layout


def read_rows(files: Files, options: FileOptions, dimension: int | None = None) -> Iterator[Batch]:
    with open_sources(_sources(files, options, dimension)) as rows:
        yield from rows.batches


def read_queries(files: Files, options: FileOptions, dimension: int) -> Iterator[Batch]:
    """Reads queries. In HDF5 they are the dataset `test`, and a 1-D .npy is one query."""
    if options.kind == "hdf5" and not options.vector_column:
        options = replace(options, vector_column="test")
    with open_sources(_sources(files, options, dimension, holds_queries=True)) as rows:
        for batch in rows.batches:
            with naming(batch.places.file):
                batch.require_vectors("a query")
            yield batch


def _sources(
    files: Files,
    options: FileOptions,
    dimension: int | None,
    vector_names: tuple[str, ...] = (),
    holds_queries: bool = False,
) -> list[Source]:
    return [
        Source(file, options, dimension, holds_queries=holds_queries, vector_names=vector_names)
        for file in ([File.at(files)] if isinstance(files, Path) else files)
    ]


def open_sources(sources: list[Source]) -> AbstractContextManager[Rows]:
    """Opens one file, which may be an archive, or the files that an archive would hold."""
    first, count = sources[0], len(sources)
    if first.options.kind == "tar":
        if count == 1:
            with naming(first.file.name):
                sources = [replace(first, file=file) for file in members(first.file)]
        sources = _with_own_options(sources, first.options)
    if len(sources) > 1:
        unmatched = {("ignore", wanted) for wanted in first.options.ignore}
        unmatched |= {("text_column", wanted) for wanted in first.options.text_column}
        sources = [replace(source, unmatched=unmatched) for source in sources]
    sources = with_partitions(sources)
    if len(sources) == 1:
        return open_rows(sources[0])
    from nearkin.formats.several.joining import open_joined  # which, like a reader, loads slowly

    return open_joined(sources)


def _with_own_options(sources: list[Source], options: FileOptions) -> list[Source]:
    """Each file gets its format, and those of the archive's options that apply to that."""
    formats = []
    for source in sources:
        with naming(source.file.name):
            formats.append(options.member_format or format_of(Path(source.file.name)))
            if formats[-1] == "tar":
                raise Invalid("an archive cannot be one of several files; unpack it")
    own = options.for_each(set(formats))
    return [replace(source, options=own[f]) for source, f in zip(sources, formats, strict=True)]
