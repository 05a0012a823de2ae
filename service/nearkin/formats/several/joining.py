"""Joins several files' rows: one file's after another's, or vectors with the fields beside them."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple

from nearkin.errors import Invalid
from nearkin.formats.files import naming
from nearkin.formats.matrices import is_column, open_columns
from nearkin.formats.opening import open_rows, open_with
from nearkin.formats.options import MATRICES, TABLES, FileOptions
from nearkin.formats.rows import Batch, Layout, NoRows, Rows, Source, listed, quoted
from nearkin.formats.several.names import partners, split_number
from nearkin.formats.tables.beside import side_by_side


class _Run(NamedTuple):
    """Some consecutive rows of the import, from one file or more."""

    name: str
    size: int  # in bytes
    open: Callable[[], AbstractContextManager[Rows]]


@contextmanager
def open_joined(sources: Sequence[Source]) -> Iterator[Rows]:
    text_columns: dict[str, bool] = {}
    sources = [replace(source, text_columns=text_columns) for source in sources]

    def all_batches(first: Batch, rest: Iterator[Batch]) -> Iterator[Batch]:
        yield from chain([first], rest)
        if unmatched := sources[0].unmatched:
            option, wanted = min(unmatched)
            raise Invalid(
                f"{option} is {quoted(wanted)}, but none of the {len(sources)} files has such a "
                "column"
            )

    with _in_turn(_runs(sources)) as (layout, batches):
        if (first := next(batches, None)) is None:
            raise NoRows(f"none of the {len(sources)} files holds any rows")
        yield Rows(replace(layout, files=len(sources)), all_batches(first, batches))


def _runs(sources: Sequence[Source]) -> list[_Run]:
    """The import's runs: one for each file, unless some files hold only vectors.

    Any tables or one-dimensional arrays beside those hold their rows' ids and metadata.
    """
    columns = [source for source in sources if is_column(source)]
    in_columns = {source.file for source in columns}
    matrices = [s for s in sources if s.options.kind in MATRICES and s.file not in in_columns]
    tables = [source for source in sources if source.options.kind in TABLES]
    if not (matrices and (columns or tables)):
        return list(map(_whole, sources))
    if len(matrices) + len(tables or columns) < len(sources):
        others = [
            s.file.name for s in sources if s not in matrices and s not in (tables or columns)
        ]
        raise Invalid(
            f"{listed(others)} cannot be joined to {listed([s.file.name for s in matrices])} as "
            "well; keep the ids and the metadata either in tables or in .npy files"
        )
    if sources[0].options.vector_column or any(s.options.vector_column for s in tables):
        raise Invalid(
            f"vector_column is set, but the vectors are in {matrices[0].file.name}; leave out "
            "either the option or that file"
        )
    vectors = [_whole(replace(s, options=FileOptions(s.options.format))) for s in matrices]
    fields = [_whole(_for_fields(source)) for source in tables] or _of_columns(columns)
    if len(vectors) == len(fields):
        order = partners([run.name for run in vectors], [run.name for run in fields])
        return [_paired([one], [fields[at]]) for one, at in zip(vectors, order, strict=True)]
    folders = sorted({str(PurePosixPath(run.name).parent) for run in vectors})
    if len(folders) > 1:
        raise Invalid(
            f"there are vectors in each of {listed(folders)}; name only one of those folders, "
            "and then the metadata's"
        )
    if 1 not in (len(vectors), len(fields)):
        raise Invalid(
            f"there are {len(vectors)} files of vectors, but {len(fields)} of ids or metadata; "
            "give one beside each, or one for them all"
        )
    return [_paired(vectors, fields)]


def _whole(source: Source) -> _Run:
    return _Run(source.file.name, source.file.size, partial(open_rows, source))


def _for_fields(source: Source) -> Source:
    return replace(source, dimension=0, is_beside_vectors=True)


def _of_columns(columns: list[Source]) -> list[_Run]:
    """Makes tables of one-dimensional arrays.

    ids_0.npy and text_0.npy make one table, and ids_1.npy and text_1.npy the next.
    """
    tables: dict[tuple[PurePosixPath | None, int | None], dict[str, Source]] = {}
    for source in columns:
        series, number = split_number(source.file.name)
        path = PurePosixPath(source.file.name)
        key = (path.parent if number is None else None, number)
        if tables.setdefault(key, {}).setdefault(series or path.parent.name, source) is not source:
            raise Invalid(f"{path} has the name of another file of the same rows; rename one")

    def run(table: dict[str, Source]) -> _Run:
        first = _for_fields(next(iter(table.values())))
        read = partial(open_columns, {name: source.file for name, source in table.items()})
        return _Run(first.file.name, first.file.size, partial(open_with, read, first))

    return list(map(run, tables.values()))


def _paired(vectors: list[_Run], fields: list[_Run]) -> _Run:
    names = _span(vectors), _span(fields)

    @contextmanager
    def open_both() -> Iterator[Rows]:
        with _in_turn(vectors) as of_vectors, _in_turn(fields) as of_fields:
            layout = replace(of_fields.layout, dimension=of_vectors.layout.dimension)
            yield Rows(layout, side_by_side(of_vectors.batches, of_fields.batches, names))

    return _Run(names[1], sum(run.size for run in vectors), open_both)


def _span(runs: list[_Run]) -> str:
    return runs[0].name if len(runs) == 1 else f"{runs[0].name} to {runs[-1].name}"


@contextmanager
def _in_turn(runs: list[_Run]) -> Iterator[Rows]:
    """The runs' rows, one run after another.

    One run is open at a time. Those with no rows are passed over, as Spark writes many.
    """
    layouts: list[tuple[str, Layout]] = []

    def batches() -> Generator[Batch, None, None]:
        before, total = 0, max(1, sum(run.size for run in runs))
        for run in runs:
            with suppress(NoRows), run.open() as (layout, own):
                for batch in own:
                    layouts[:] = layouts or [(run.name, layout)]
                    with naming(run.name):
                        _check_alike(layout, *layouts[0])
                    yield replace(batch, done=(before + batch.done * run.size) / total)
            before += run.size

    with closing(batches()) as joined:
        if (first := next(joined, None)) is None:
            yield Rows(Layout(0), joined)
        else:
            yield Rows(layouts[0][1], chain([first], joined))


def _check_alike(layout: Layout, first_name: str, first: Layout) -> None:
    if layout.dimension != first.dimension:
        raise Invalid(
            f"its vectors have {layout.dimension} values, but those of {first_name} have "
            f"{first.dimension}; import them into separate indexes"
        )
    if layout.metric and first.metric and layout.metric != first.metric:
        raise Invalid(
            f"it is for {layout.metric}, but {first_name} is for {first.metric}; import them one "
            "at a time"
        )
    for what, own, other in (
        ("ids", layout.id_column, first.id_column),
        ("namespaces", layout.namespace_column, first.namespace_column),
    ):
        if (own is None) != (other is None):
            has, lacks = ("has no", "has") if own is None else ("has", "has none")
            raise Invalid(
                f"it {has} {what}, but {first_name} {lacks}; give them to every file, or import "
                "the files one at a time"
            )
