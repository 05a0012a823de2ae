"""What reads return: the columns of some rows, with just the fields that were asked for."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from nearkin.arrays import Floats
from nearkin.documents import choose_fields, decode_metadata
from nearkin.engine.requests import ExportRequest, Fetch, Listing, QueryOptions
from nearkin.errors import Invalid
from nearkin.indexes.reading import Row, ids_of, metadata_of, named_vectors_of, vectors_of
from nearkin.sparse_vectors import SparseVector

_MOST_FIELDS = 256


class StoredVector(NamedTuple):
    values: Floats  # empty if the index has no dimension
    is_approximate: bool  # of one of its vectors, only float16 or a code was kept
    named: dict[str, SparseVector | Floats]


class Columns(Struct, gc=False):
    """Some rows. A column that was not asked for is None, and a large one is read as it is used."""

    ids: list[str]
    metadata: Iterable[bytes] | None = None  # JSON, or empty
    vectors: Iterable[StoredVector] | None = None

    def is_in_memory(self) -> bool:
        return self.vectors is None and (self.metadata is None or isinstance(self.metadata, list))


class Explanation(Struct, omit_defaults=True):
    plan: Literal["exact", "index", "mixed"]
    rows_matching: int
    lists_probed: int
    rows_scanned: Annotated[int, Meta(description="Codes read, of rows that match or not")]
    rows_reranked: int
    rows_scored_exactly: int
    milliseconds: Annotated[float, Meta(description="To plan and search; in a batch, the mean")]
    postings_scored: Annotated[int, Meta(description="Of text or sparse vectors")] | None = None

    def for_a_tenant(self) -> "Explanation":
        """A scan also passes over other namespaces' rows, and its counts would tell how many."""
        lists, rows = (min(n, self.rows_matching) for n in (self.lists_probed, self.rows_scanned))
        return msgspec.structs.replace(
            self, lists_probed=lists, rows_scanned=rows, postings_scored=None
        )


class Hits(Struct, gc=False):
    """The rows found for one query: by distance and then id, unless grouped or diversified."""

    rows: Columns
    distances: list[float]
    explanation: Explanation | None = None
    groups: list[bool | int | float | str] | None = None  # each row's, in a grouped search
    is_scored: bool = False  # whether the distances are scores, negated

    @property
    def scores(self) -> list[float]:
        return [0.0 - distance for distance in self.distances]  # with no negative zero


class Page(NamedTuple):
    rows: Columns
    cursor: str | None  # None on the last page


class NamespaceCount(Struct):
    name: str
    count: int


class NamespacePage(Struct):
    namespaces: list[NamespaceCount]
    cursor: str | None  # None on the last page


def read_columns(
    rows: Sequence[Row], asked: ExportRequest | Fetch | Listing | QueryOptions
) -> Columns:
    columns, fields = Columns(list(map(bytes.decode, ids_of(rows)))), asked.include_metadata
    if isinstance(fields, list):
        check_paths(fields)
        columns.metadata = only_fields(metadata_of(rows), fields)
    elif fields:
        columns.metadata = metadata_of(rows)
    if asked.include_vector:
        approximate = (not row.is_lossless() for row in rows)
        columns.vectors = map(StoredVector, vectors_of(rows), approximate, named_vectors_of(rows))
    return columns


def check_paths(paths: list[str], option: str = "include_metadata") -> None:
    if len(paths) > _MOST_FIELDS:
        raise Invalid(f"{option} names over {_MOST_FIELDS} fields; send true instead")


def only_fields(metadata: Iterable[bytes], paths: list[str]) -> Iterable[bytes]:
    return (msgspec.json.encode(choose_fields(decode_metadata(text), paths)) for text in metadata)
