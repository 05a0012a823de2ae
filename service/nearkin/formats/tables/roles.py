"""Which of a table's columns hold the id, the namespace, the vector and the metadata."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from nearkin.arrays import Metric
from nearkin.errors import Invalid
from nearkin.formats.options import FileOptions
from nearkin.formats.rows import (
    METRIC_KEY,
    NAMED_KEY,
    NAMESPACE_KEY,
    Layout,
    NoRows,
    Source,
    listed,
    quoted,
)
from nearkin.formats.tables.candidates import Kind, VectorColumns, classify_columns
from nearkin.formats.tables.columns import (
    ID_NAMES,
    Sample,
    filled,
    find_columns,
    find_if_present,
    folded,
    span,
)
from nearkin.formats.tables.named_vectors import NamedColumns, named_columns, settings_in
from nearkin.formats.tables.nested import FieldPath, find_path, lift, with_lifted
from nearkin.formats.tables.row_labels import PANDAS_INDEX, Labels, classify_labels, label_field
from nearkin.formats.tables.vector_columns import VectorFinder, vector_by_option

_METADATA_NAMES = ("metadata", "metadatas")

ReadColumn = Callable[[str], Iterable[Any]]  # a column's cells in the whole file, by its name


@dataclass(frozen=True)
class Roles:
    """What each of a table's columns is for. One that has no role here is a field of metadata."""

    id: str | None
    namespace: str | None
    vector: VectorColumns
    finder: VectorFinder | None  # unless an option names the vector
    metadata: str | None  # the column whose objects are unpacked, or "" for none
    ignored: frozenset[str]
    renamed: Mapping[str, str]
    metric: Metric | None  # if the rows say
    named: NamedColumns  # which the rows need not have
    vectors: Mapping[str, Any]  # the settings of the named ones, if it is an export
    lifted: Sequence[FieldPath]  # the fields inside objects that options name, as columns

    def layout(self) -> Layout:
        dimension, columns = self.vector.dimension, self.vector.columns
        vector_column = span(columns) if columns else None
        return Layout(
            dimension,
            id_column=self.id,
            vector_column=vector_column,
            metric=self.metric,
            namespace_column=self.namespace,
            vectors=self.vectors,
            metadata_column=self.metadata or None,
        )

    def in_records(self, names: Iterable[str]) -> list[str]:
        """The columns that are read a cell at a time. One that holds a nested vector is too."""
        left_out = self.ignored.union(() if self.vector.path else self.vector.columns)
        holders = {path[0] for path in self.lifted}
        return [name for name in names if name not in left_out or name in holders]

    def lift(self, records: list[dict[str, Any]]) -> None:
        """Gives the records the lifted columns. Must come before anything is taken from them."""
        for path in self.lifted:
            for record in records:
                record[".".join(path)] = lift(record, path)
        for name in self.ignored if self.lifted else ():
            for record in records:
                record.pop(name, None)

    def unpacks(self, name: str) -> bool:
        """Whether the fields of this column's objects become the row's own.

        It may go by the name alone, since in JSON the column may be absent from the first rows.
        """
        return folded(name) in _METADATA_NAMES if self.metadata is None else name == self.metadata


def choose_roles(
    sample: Sample, read_column: ReadColumn, source: Source, has_names: bool = True
) -> Roles:
    """Settles each column's role from the options and the first rows, or refuses the file."""
    options = source.options
    if not any(map(len, sample.values())):
        raise NoRows("the file holds no rows")
    paths = (find_path(sample, name) for name in named_by(options) if name not in sample)
    lifted = sorted(set(filter(None, paths)), key=len, reverse=True)  # the innermost first
    sample = with_lifted(sample, lifted)
    ignored = {
        name
        for wanted in options.ignore
        for name in find_if_present(sample, wanted, "ignore", source)
    }
    names = [name for name in sample if name not in ignored]
    id_name = _column_for(names, options.id_column, "id_column", ID_NAMES)
    metadata = _column_for(names, options.metadata_column, "metadata_column", _METADATA_NAMES)
    namespace = _column_for(
        names, options.namespace_column, "namespace_column", [folded(NAMESPACE_KEY)]
    )
    if namespace is not None and namespace in (id_name, metadata):
        raise Invalid(f"namespace_column is {quoted(namespace)}, which has the ids or the metadata")
    named = named_columns(sample, source.vector_names, has_unnamed=source.dimension != 0)
    renamed: dict[str, str] = {}
    for name in filter(PANDAS_INDEX.fullmatch, names):
        if name in (id_name, namespace):
            continue
        labels = classify_labels(read_column(name))
        if labels is Labels.ROW_NUMBERS:
            ignored.add(name)
        elif labels is Labels.NAMES and id_name is options.id_column is None:
            id_name = name
        else:  # as ids, one file's row numbers would replace the rows of another
            renamed[name] = label_field(name, [*sample, *renamed.values()])
    taken = {id_name, namespace, METRIC_KEY, *ignored, *renamed, *named}
    objects = {name: sample[name] for name in names if name not in taken}
    rest = {name: cells for name, cells in objects.items() if name != metadata}
    is_export = source.dimension is None and NAMED_KEY in names
    if options.vector_column:
        finder, vector = None, vector_by_option(rest, objects, options.vector_column)
    elif source.dimension == 0 or (is_export and not rest):
        finder, vector = None, VectorColumns((), 0, is_list=False)
        if source.is_beside_vectors:
            _refuse_vectors(rest)
    else:
        finder = VectorFinder(rest, objects, source.dimension, has_names)
        vector = finder.found
    # The output of OpenAI's batches: `id` is the request's, and `custom_id` the one that was sent.
    if (
        vector.path[:2] == ("response", "body")
        and "custom_id" in rest
        and options.id_column is None
    ):
        id_name = "custom_id"
    # Qdrant's points with named vectors.
    if vector.path[:1] == ("vector",) and metadata is options.metadata_column is None:
        metadata = "payload" if "payload" in rest else None
    taken.update(vector.columns, vector.path[:1])
    others = [name for name in rest if name not in taken and filled(rest[name])]
    if others and not has_names and options.id_column is None:
        raise Invalid(
            f"the file has no header to say which column is the id; set id_column={others[0]} or "
            "another, or leave id_column= empty to number the rows"
        )
    return Roles(
        id=id_name,
        namespace=namespace,
        vector=vector,
        finder=finder,
        metadata=metadata or options.metadata_column,
        ignored=frozenset(ignored),
        renamed=renamed,
        metric=_metric(sample[METRIC_KEY][0]) if METRIC_KEY in names else None,
        named=named,
        vectors=settings_in(sample[NAMED_KEY]) if is_export else {},
        lifted=lifted,
    )


def named_by(options: FileOptions) -> list[str]:
    """The columns that options name, other than the vector's. Each may be a dotted path."""
    names = options.id_column, options.metadata_column, options.namespace_column, *options.ignore
    return [name for name in names if name]


def _refuse_vectors(sample: Sample) -> None:
    for (name,), column in classify_columns(sample, {}).items():
        if column.kind is Kind.NAMED:
            raise Invalid(
                f"column {quoted(name)} holds vectors, and so do the files beside this one; import "
                f"one or the other, or set ignore={name}"
            )


def _column_for(
    names: list[str], wanted: str | None, option: str, usual: Sequence[str]
) -> str | None:
    if wanted is None:
        by_key = ([name for name in names if folded(name) == key] for key in usual)
        found = next(filter(None, by_key), [])
    else:
        found = find_columns(names, wanted, option) if wanted else []
    if len(found) > 1:
        raise Invalid(f"the file has the columns {listed(found)}; choose one with {option}=NAME")
    return found[0] if found else None


def _metric(cell: Any) -> Metric | None:
    if cell not in (None, *get_args(Metric)):
        raise Invalid(f"{METRIC_KEY} is {quoted(cell)}, not one of {listed(get_args(Metric))}")
    metric: Metric | None = cell
    return metric
