"""What every reader takes and gives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Array, Flags, Floats, Metric
from nearkin.errors import Invalid
from nearkin.formats.files import File
from nearkin.formats.options import FileOptions

# Where an export records its metric: in Parquet's footer, or in each row of JSON Lines.
METRIC_KEY = "nearkin.metric"
# The column in which an export of several namespaces names each row's.
NAMESPACE_KEY = "nearkin.namespace"
# The column in which an export has each row's vectors by name.
NAMED_KEY = "nearkin.vectors"
# In that column, the key under which a page's first row has the dense ones' settings.
SETTINGS_KEY = "$settings"
# How many rows are looked at to choose the vector's columns, which the rest must then fit.
SAMPLE_ROWS = 100
# What a row costs beyond its values, so that a limit on bytes also bounds the number of rows.
ROW_BYTES = 64
_BATCH_VALUES = 2**19
_LONGEST_CAUSE = 200


class NoRows(Invalid):
    """A file with nothing in it, which is no fault in one of several."""


def cut_short(format: str) -> Invalid:
    return Invalid(
        f"this is not a complete .{format} file: it is cut short, damaged or in another format; "
        "copy or export it again"
    )


def unexpected(error: Exception) -> Invalid:
    """The refusal for an error that no reader foresaw. Reading the file again would repeat it."""
    cause = f"{type(error).__name__}: {error}".encode(errors="backslashreplace").decode()
    return Invalid(
        f"reading the file failed unexpectedly ({cause[:_LONGEST_CAUSE]}); if the file is sound, "
        "this is a bug in Nearkin, and another format may avoid it"
    )


@dataclass(frozen=True)
class Source:
    """A file, with all that its reader needs to know of the import."""

    file: File
    options: FileOptions
    dimension: int | None = None  # of the index that the rows are for; 0 if it has none
    most_bytes: int | None = None  # that the file may expand to
    only_start: bool = False  # whether no more than the first batch will be read
    holds_queries: bool = False  # rather than rows to store
    vector_names: tuple[str, ...] = ()  # of the index's named vectors
    is_beside_vectors: bool = False  # whether it has the ids and metadata for another file's
    fields: Mapping[str, Any] = field(default_factory=dict)  # that its folders give every row
    # Whether each column was text in the CSV files before it. An import's files share one.
    text_columns: dict[str, bool] = field(default_factory=dict)
    # Each option and its value that has yet to match a column. Several files share one.
    unmatched: set[tuple[str, str]] | None = None

    def may_lack(self, wanted: str) -> bool:
        """Whether it is enough that another of the import's files has this column.

        Not so a path or a range, whose field may be in this file and yet not be found.
        """
        return self.unmatched is not None and "." not in wanted

    def note_match(self, option: str, wanted: str) -> None:
        if self.unmatched:
            self.unmatched.discard((option, wanted))

    def check_expansion(self, size: int) -> None:
        if self.most_bytes is not None and size > self.most_bytes:
            raise Invalid(
                f"the file expands to over {self.most_bytes} bytes, the limit for one of its "
                "size; send it uncompressed, or raise NEARKIN_MAX_EXPANSION"
            )


@dataclass(frozen=True)
class Layout:
    """What a reader has found out about a file by the time that it gives its first rows."""

    dimension: int
    id_column: str | None = None
    vector_column: str | None = None  # "first..last" if there are several
    metric: Metric | None = None  # if the file says
    namespace_column: str | None = None
    vectors: Mapping[str, Any] = field(default_factory=dict)  # an export's named ones' settings
    metadata_column: str | None = None  # whose objects are unpacked
    files: int = 1


@dataclass(frozen=True)
class Places:
    """Says where in the file a batch's rows are, for errors."""

    pattern: str  # such as "line {}"
    numbers: Sequence[int | str]
    vector_columns: Sequence[str] = ()
    file: str = ""  # its name, which goes before the whole message

    def within(self, file: str) -> "Places":
        return replace(self, file=file)

    def row(self, row: int) -> str:
        return self.pattern.format(self.numbers[row])

    def cell(self, row: int, column: str) -> str:
        return f"{self.row(row)}, column {quoted(column)}"

    def vector(self, row: int) -> str:
        columns = self.vector_columns
        return self.cell(row, columns[0]) if len(columns) == 1 else self.row(row)

    def value(self, row: int, at: int) -> str:
        columns = self.vector_columns
        return self.cell(row, columns[at]) if len(columns) > 1 else f"{self.vector(row)}[{at}]"


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows of a file, as columns. A column that the file lacks is None."""

    vectors: Floats  # finite, except that an export's row with no vector is all NaN
    ids: list[str] | None
    metadata: list[dict[str, Any]] | None
    places: Places
    done: float  # the share of the file that has been read
    namespaces: list[str] | None = None
    named: list[dict[str, Any]] | None = None  # each row's vectors by name, unchecked
    is_export: bool = False  # whether `METRIC_KEY` shows that an index has held these rows

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, part: slice) -> "Batch":
        return Batch(
            self.vectors[part],
            self.ids and self.ids[part],
            self.metadata and self.metadata[part],
            replace(self.places, numbers=self.places.numbers[part]),
            self.done,
            self.namespaces and self.namespaces[part],
            self.named and self.named[part],
            self.is_export,
        )

    def lacks_vector(self) -> Flags:
        """For each row, whether it was exported without the unnamed vector."""
        return np.asarray(np.isnan(self.vectors[:, :1]).any(axis=1))

    def require_vectors(self, purpose: str) -> None:
        if (lacking := self.lacks_vector()).any():
            raise Invalid(
                f"{self.places.row(int(lacking.argmax()))} has no vector, which {purpose} needs; "
                "use a file in which every row has one"
            )

    def with_fields(self, fields: Mapping[str, Any]) -> "Batch":
        """Gives every row these fields, unless it has its own."""
        if not fields:
            return self
        return replace(
            self, metadata=[{**fields, **own} for own in self.metadata or [{}] * len(self)]
        )


class Rows(NamedTuple):
    layout: Layout
    batches: Iterator[Batch]


def batch_rows(dimension: int) -> int:
    return max(1, min(8192, _BATCH_VALUES // dimension))


def quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:56]}…{text[-1]}"


def listed(names: Sequence[str]) -> str:
    shown = [*map(quoted, names[:6]), "…", quoted(names[-1])] if len(names) > 8 else None
    return ", ".join(shown or map(quoted, names))


def finite_floats(values: Array, places: Places, may_lack: Sequence[bool] = ()) -> Floats:
    """A float32 copy of the values. Refuses any that is not finite.

    `may_lack` says of each row whether it may instead be all NaN, as in an export.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        vectors = np.array(values, np.float32, order="C")
    finite = np.isfinite(vectors)
    if any(may_lack):
        finite[np.isnan(vectors).all(axis=1) & np.array(may_lack)] = True
    if not finite.all():
        row, at = np.argwhere(~finite)[0]
        raise Invalid(
            f"{places.value(row, at)} is {vectors[row, at]} as a float32; values must be finite"
        )
    return vectors
