"""What reads return: the columns of some rows, with just the fields that were asked for."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from nearkin.arrays import Floats
from nearkin.documents import choose_fields, decode_metadata
from nearkin.errors import Invalid
from nearkin.indexes.reading import Row, vectors_of

_MOST_FIELDS = 256


class StoredVector(NamedTuple):
    values: Floats
    is_approximate: bool  # only float16 or a code was kept


class Columns(Struct):
    """Some rows. A column that was not asked for is None, and a large one is read as it is used."""

    ids: list[str]
    metadata: Iterable[bytes] | None = None  # JSON, or empty
    vectors: Iterable[StoredVector] | None = None

    def is_in_memory(self) -> bool:
        return self.vectors is None and (self.metadata is None or isinstance(self.metadata, list))


class Explanation(Struct):
    plan: Literal["exact", "index", "mixed"]
    rows_matching: int
    lists_probed: int
    rows_scanned: Annotated[int, Meta(description="Scored from their codes")]
    rows_reranked: int
    rows_scored_exactly: int
    milliseconds: Annotated[float, Meta(description="To plan and search; in a batch, the mean")]


class Hits(Struct):
    """The rows nearest to one vector, by distance and then id."""

    rows: Columns
    distances: list[float]
    explanation: Explanation | None = None


class Page(NamedTuple):
    rows: Columns
    cursor: str | None  # None on the last page


class Projection:
    """Which of a row's columns to read: its vector or not, and all, none or some of its fields."""

    __slots__ = ("_paths", "has_metadata", "has_vectors")

    def __init__(self, metadata: bool | list[str], vectors: bool | str) -> None:
        self._paths = metadata if isinstance(metadata, list) else None
        self.has_metadata, self.has_vectors = metadata is not False, bool(vectors)
        if self._paths and len(self._paths) > _MOST_FIELDS:
            raise Invalid(f"include_metadata names over {_MOST_FIELDS} fields; send true instead")

    def read(self, rows: Sequence[Row], ids: list[str] | None = None) -> Columns:
        columns = Columns(ids or [row.id().decode() for row in rows])
        if self.has_metadata:
            columns.metadata = (self.chosen([row.metadata()])[0] for row in rows)
        if self.has_vectors:
            approximate = (not row.segment.is_lossless for row in rows)
            columns.vectors = map(StoredVector, vectors_of(rows), approximate)
        return columns

    def chosen(self, stored: list[bytes]) -> list[bytes]:
        """Each row's metadata, with only the fields that were asked for."""
        if self._paths is None:
            return stored
        documents = (choose_fields(decode_metadata(text), self._paths) for text in stored)
        return list(map(msgspec.json.encode, documents))
