"""Makes a dense field from new vectors or from other fields. `dense` describes its arrays."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Flags, Floats, Integers, Positions, chunks
from nearkin.quantize.model import Entries
from nearkin.storage.container import Contents, Stream
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segments.dense import EXCERPT_ARRAYS, NO_SLOT, DenseField

_CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class EncodingErrors:
    """Of some rows that were encoded: their number, and the sums of their squared errors and of
    the squares of those."""

    rows: int = 0
    total: float = 0
    squares: float = 0

    @classmethod
    def of(cls, errors: Floats) -> "EncodingErrors":
        wide = errors.astype(np.float64)
        return cls(len(wide), float(wide.sum()), float(wide @ wide))

    def __add__(self, other: "EncodingErrors") -> "EncodingErrors":
        return EncodingErrors(*map(operator.add, astuple(self), astuple(other)))


NoteEncoded = Callable[[str, EncodingErrors], None]  # given the field's name


@dataclass(frozen=True)
class DenseBuilder:
    """A dense field that has yet to be written. Its vectors and codes are in the slots' order."""

    dimension: int
    vectors: Array | Stream | None
    model: StoredModel | None = None
    coded: Entries | None = None
    is_held: Flags | None = None  # for each row, unless it has them all

    @classmethod
    def of(cls, rows: Sequence[Array | None]) -> "DenseBuilder":
        """Requires that some row has a vector."""
        vectors = np.array([row for row in rows if row is not None])
        is_held = np.array([row is not None for row in rows])
        return cls(vectors.shape[1], vectors, is_held=None if is_held.all() else is_held)

    @classmethod
    def merge(
        cls,
        sources: Sequence[tuple[DenseField, Positions]],
        order: Positions,
        model: StoredModel | None,
        note: Callable[[EncodingErrors], None],
    ) -> "DenseBuilder":
        """The sources' rows, end to end, taken in this order.

        Rows that have this model's codes keep them, and the rest are encoded from their vectors.
        """
        dimension, coded, is_held = sources[0][0].dimension, None, None
        if any(field.slots is not None for field, _ in sources):
            is_held, sources, order = _without_lacking(sources, order)
        if not sources:
            return cls(dimension, np.empty((0, dimension), np.float32), model, None, is_held)
        if model:
            parts = [part for source in sources for part in _encode(*source, model, note)]
            coded = Entries(*(np.concatenate(column)[order] for column in zip(*parts, strict=True)))
        return cls(dimension, _merge_vectors(sources, order), model, coded, is_held)

    @property
    def vector_bytes(self) -> int:
        vectors = self.vectors
        return 0 if vectors is None else math.prod(vectors.shape) * vectors.dtype.itemsize

    def loaded(self) -> "DenseBuilder":
        """With its vectors in memory."""
        if isinstance(self.vectors, Stream):
            return replace(self, vectors=np.concatenate(list(self.vectors.chunks)))
        return self

    def between(self, rows: slice) -> "DenseBuilder":
        """Requires that it is `loaded`."""
        assert not isinstance(self.vectors, Stream)
        is_held = None
        if self.is_held is not None:
            is_held, first = self.is_held[rows], int(self.is_held[: rows.start].sum())
            rows = slice(first, first + int(is_held.sum()))
        vectors = None if self.vectors is None else self.vectors[rows]
        coded = self.coded and Entries(self.coded.lists[rows], self.coded.records[rows])
        return replace(self, vectors=vectors, coded=coded, is_held=is_held)

    def row_contents(self) -> dict[str, Array]:
        """What it puts in the file of rows."""
        if self.is_held is None:
            return {"slots": np.empty(0, np.uint32)}
        return {"slots": np.where(self.is_held, self.is_held.cumsum(dtype=np.uint32) - 1, NO_SLOT)}

    def files(self, is_small: bool, excerpts: Sequence[range] = ()) -> dict[str, Contents]:
        """Each file's contents, by its suffix. `is_small` leaves out what can be derived."""
        files: dict[str, Contents] = {}
        if self.vectors is not None:
            files["vectors"] = {"vectors": self.vectors}
        if self.model:
            coded, lists = self.coded or _no_entries(self.model), self.model.model.lists
            rows = (
                np.arange(len(coded.lists))
                if self.is_held is None
                else np.flatnonzero(self.is_held)
            )
            arrays = code_arrays(coded, lists, is_small, rows)
            files["codes"] = arrays | _excerpt_arrays(coded, lists, excerpts, rows)
        return files


def _no_entries(stored: StoredModel) -> Entries:
    each, width = stored.model.entries_per_row, stored.model.record_bytes
    return Entries(np.empty((0, each), np.uint32), np.empty((0, each, width), np.uint8))


def _without_lacking(
    sources: Sequence[tuple[DenseField, Positions]], order: Positions
) -> tuple[Flags | None, list[tuple[DenseField, Positions]], Positions]:
    """Which of the merged rows have a vector, and the sources and the order of just those."""
    each = [field.holds(positions) for field, positions in sources]
    held = [(f, at[flags]) for (f, at), flags in zip(sources, each, strict=True) if flags.any()]
    flags = np.concatenate(each)
    is_held, slots = flags[order], flags.cumsum(dtype=np.uint32) - np.uint32(1)
    return None if is_held.all() else is_held, held, slots[order[is_held]]


def code_arrays(
    coded: Entries, lists: int, is_small: bool, rows: Integers | None = None
) -> dict[str, Array]:
    """`rows` has each slot's row, unless they are the same."""
    each, width = coded.records.shape[1:]
    order = np.argsort(coded.lists.ravel(), kind="stable").astype(np.uint32)
    starts = np.append(0, np.bincount(coded.lists.ravel(), minlength=lists).cumsum())
    arrays: dict[str, Array] = {
        "codes": _native.Codes.pack(coded.records.reshape(-1, width)[order], starts.tolist()),
        "list_starts": starts.astype(np.uint32),
        "entry_rows": order // np.uint32(each),
    }
    if rows is not None:
        arrays["entry_rows"] = rows.astype(np.uint32)[arrays["entry_rows"]]
    if each > 1 or not is_small:
        arrays["row_entries"] = np.empty_like(order)
        arrays["row_entries"][order] = np.arange(len(order))
    return arrays


def _excerpt_arrays(
    coded: Entries, lists: int, excerpts: Sequence[range], rows: Integers
) -> dict[str, Array]:
    if not excerpts:
        return {}
    arrays: dict[str, Array] = {
        "excerpts": np.array([(r.start, r.stop) for r in excerpts], np.uint32)
    }
    for number, span in enumerate(excerpts):
        slots = slice(*np.searchsorted(rows, [span.start, span.stop]))
        own = Entries(coded.lists[slots], coded.records[slots])
        packed = code_arrays(own, lists, is_small=True, rows=rows[slots])
        arrays |= {f"excerpt.{number}.{name}": packed[name] for name in EXCERPT_ARRAYS}
    return arrays


def _encode(
    field: DenseField,
    positions: Positions,
    model: StoredModel,
    note: Callable[[EncodingErrors], None],
) -> Iterator[Entries]:
    for part in chunks(len(positions), _CHUNK_VALUES // field.dimension):
        if field.model and field.model.id == model.id:
            yield field.coded(positions[part])
        elif field.vectors is not None:
            entries, errors = model.model.entries(field.vectors.take(positions[part]))
            note(EncodingErrors.of(errors))
            yield entries
        else:
            raise ValueError("rows without vectors cannot move to another model")


def _merge_vectors(
    sources: Sequence[tuple[DenseField, Positions]], order: Positions
) -> Stream | None:
    columns = [field.vectors for field, _ in sources if field.vectors is not None]
    if len(columns) < len(sources):
        return None
    dtype, dimension = columns[0].dtype, columns[0].shape[1]

    def read() -> Iterator[Array]:
        owners = np.repeat(np.arange(len(sources)), [len(at) for _, at in sources])[order]
        positions = np.concatenate([at for _, at in sources])[order]
        for part in chunks(len(order), _CHUNK_VALUES // max(dimension, 1)):
            chunk = np.empty((part.stop - part.start, dimension), dtype)
            for owner in np.unique(owners[part]):
                here = owners[part] == owner
                chunk[here] = columns[owner].take(positions[part][here])
            yield chunk

    return Stream(dtype, (len(order), dimension), read())
