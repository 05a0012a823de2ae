"""Reads rows from a snapshot: by id or by address, and counts them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from nearkin.arrays import Floats, Integers, Positions, chunks
from nearkin.errors import NotFound
from nearkin.index_record import UNNAMED
from nearkin.search.answers import RowAddresses
from nearkin.search.filters import Filter
from nearkin.search.selector import QUICK_ROWS
from nearkin.search.snapshot import Snapshot
from nearkin.sparse_vectors import SparseVector
from nearkin.storage.segments.segment import Segment
from nearkin.storage.texts import Texts

T = TypeVar("T")


class Row(NamedTuple):
    """A stored row, whose columns are read when they are asked for."""

    segment: Segment
    position: int

    def _at(self) -> Positions:
        return np.array([self.position], np.uint32)

    def id(self) -> bytes:
        return self.segment.ids.get(self._at())[0]

    def metadata(self) -> bytes:
        return self.segment.metadata.get(self._at())[0]

    def sparse_vectors(self) -> dict[str, SparseVector]:
        stored = {name: c.get(self._at())[0] for name, c in self.segment.sparse.columns.items()}
        return {name: SparseVector.unpack(pairs) for name, pairs in stored.items() if pairs}

    def has(self, name: str) -> bool:
        """Whether it is in the dense field of this name."""
        return bool(self.segment.fields[name].holds(self._at())[0])

    def is_lossless(self) -> bool:
        """Whether its dense vectors are stored as they were sent."""
        fields = self.segment.fields.items()
        return all(
            field.is_lossless or not (field.dimension and self.has(name)) for name, field in fields
        )


def _column(
    rows: Sequence[Row], read: Callable[[Segment, Positions], Iterable[T]], at_once: int
) -> Iterator[T]:
    """A value for each row. Many are read in one call, which may go to another machine."""
    for part in chunks(len(rows), at_once):
        some, positions = rows[part], defaultdict[Segment, list[int]](list)
        for segment, position in some:
            positions[segment].append(position)
        values = {s: iter(read(s, np.array(at, np.uint32))) for s, at in positions.items()}
        yield from (next(values[segment]) for segment, _ in some)


def ids_of(rows: Sequence[Row]) -> Iterator[bytes]:
    return _column(rows, lambda segment, at: segment.ids.get(at), 4096)


def metadata_of(rows: Sequence[Row]) -> Iterator[bytes]:
    """Few rows are read ahead, since each may hold a megabyte."""
    return _column(rows, lambda segment, at: segment.metadata.get(at), 16)


def vectors_of(rows: Sequence[Row], name: str = UNNAMED) -> Iterator[Floats]:
    """A row that lacks the vector has an empty one."""

    def read(segment: Segment, at: Positions) -> Iterable[Floats]:
        vectors = (field := segment.fields[name]).best_vectors(at)
        if field.slots is None:
            return vectors
        return (v if held else v[:0] for v, held in zip(vectors, field.holds(at), strict=True))

    return _column(rows, read, 256)


def named_vectors_of(rows: Sequence[Row]) -> Iterator[dict[str, SparseVector | Floats]]:
    names = [name for name in rows[0].segment.fields if name != UNNAMED] if rows else []
    for row, *vectors in zip(rows, *(vectors_of(rows, name) for name in names), strict=True):
        dense = {name: v for name, v in zip(names, vectors, strict=True) if len(v)}
        yield dense | row.sparse_vectors()


def find_rows(snapshot: Snapshot, namespace: bytes, ids: Sequence[bytes]) -> dict[bytes, Row]:
    """The rows with these ids, in this order, each once. Unknown ids are left out."""
    found = {}
    for segment, indices, positions in snapshot.locate(namespace, Texts.of(ids)):
        for index, position in zip(indices.tolist(), positions.tolist(), strict=True):
            found[ids[index]] = Row(segment, position)
    return {row_id: found[row_id] for row_id in ids if row_id in found}


def describe_vector(view: Snapshot) -> str:
    """What a row must have to be in this view, for a message."""
    return f"a vector {name!r}" if (name := view.index.field_name) else "the unnamed vector"


def _rows_to_search_by(snapshot: Snapshot, namespace: bytes, ids: Sequence[bytes]) -> list[Row]:
    rows = find_rows(snapshot, namespace, ids)
    for row_id in ids:
        if row_id not in rows:
            having = f" and {describe_vector(snapshot)}" if snapshot.is_view else ""
            raise NotFound(f"there is no row with the id {row_id.decode()!r}{having} to search by")
    return [rows[row_id] for row_id in ids]


def stored_queries(snapshot: Snapshot, namespace: bytes, ids: Sequence[bytes]) -> Floats:
    snapshot.index.require_dense("a search by id with no using")
    vector = np.dtype((np.float32, (snapshot.index.dimension,)))
    rows = _rows_to_search_by(snapshot, namespace, ids)
    return np.fromiter(vectors_of(rows, snapshot.index.field_name), vector, len(ids))


def stored_sparse_queries(
    snapshot: Snapshot, namespace: bytes, ids: Sequence[bytes], name: str
) -> list[SparseVector]:
    queries = []
    for row in _rows_to_search_by(snapshot, namespace, ids):
        if (vector := row.sparse_vectors().get(name)) is None:
            raise NotFound(f"the row {row.id().decode()!r} has no vector {name!r} to search by")
        queries.append(vector)
    return queries


def rows_at(segments: Sequence[Segment], addresses: Integers) -> list[Row]:
    selections, positions = RowAddresses.unpack(addresses[addresses >= 0])
    return list(map(Row, (segments[number] for number in selections), positions.tolist()))


def vectors_at(segments: Sequence[Segment], addresses: Integers) -> Floats:
    """The vectors of one or more rows, as a matrix."""
    selections, positions = RowAddresses.unpack(addresses)
    first, *others = set[int](selections.tolist())
    if not others:
        return segments[first].dense.best_vectors(positions)
    vectors = np.empty((len(addresses), segments[first].dense.dimension), np.float32)
    for number in (first, *others):
        here = selections == number
        vectors[here] = segments[number].dense.best_vectors(positions[here])
    return vectors


def count_rows(snapshot: Snapshot, namespace: bytes, condition: Filter | None) -> int:
    return sum(rows.count() for _, rows in snapshot.selector.each(namespace, condition))


def count_quickly(snapshot: Snapshot, namespace: bytes, condition: Filter | None) -> int | None:
    """`count_rows` for the event loop: None if it would take more than about a millisecond."""
    selected = snapshot.selector.select_quickly(namespace, condition)
    if selected is None or (condition and selected.listing_cost() > QUICK_ROWS):
        return None
    return sum(rows.count() for rows in selected.rows())


def draw_rows(
    snapshot: Snapshot, namespace: bytes, condition: Filter | None, count: int
) -> list[Row]:
    """That many of the matching rows, or all of them, at random and in a random order."""
    selected = snapshot.selector.select(namespace, condition).rows()
    parts = (
        RowAddresses(np.array([number]), rows.positions()).pack()
        for number, rows in enumerate(selected)
    )
    addresses = np.concatenate([np.empty(0, np.int64), *parts])
    drawn = np.random.default_rng().choice(addresses, min(count, len(addresses)), replace=False)
    return rows_at(snapshot.selector.segments, drawn)
