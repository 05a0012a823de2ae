"""A dense field of a segment: its rows' vectors, and the codes that a search scans.

slots          each row's place among those that have a vector; empty or absent if all have one
vectors        in the order of the slots
codes          the entries, by list and within a list by row; see native/storage/codes.h
list_starts    each list's first entry, then the number of entries
entry_rows     each entry's row; absent in format 1, whose entries are its rows
row_entries    each slot's one or two entries; an index of codes alone leaves it out, to stay small
excerpts, ...  the entries of some namespaces again, each by itself; see `excerpts`

A named field's arrays are called dense/NAME/.... Slots are in the segment's file of rows.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Flags, Floats, Positions
from nearkin.index_record import UNNAMED
from nearkin.quantize.model import Entries
from nearkin.storage.model_file import StoredModel
from nearkin.storage.section import Section

NO_SLOT = np.uint32(2**32 - 1)
EXCERPT_ARRAYS = "codes", "list_starts", "entry_rows"

# Each dense field's model, by the field's name. One that has none may be left out.
Models = Mapping[str, StoredModel | None]


def array_prefix(name: str) -> str:
    return "" if name == UNNAMED else f"dense/{name}/"


class Vectors(Protocol):
    """A column of vectors, which may be on another machine."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    nbytes: int

    def take(self, positions: Positions) -> Array: ...


class DenseLayout(NamedTuple):
    """What a dense field holds, and so which files it has."""

    has_vectors: bool
    model_id: str | None

    @property
    def suffixes(self) -> list[str]:
        files = {"vectors": self.has_vectors, "codes": self.model_id}
        return [suffix for suffix, is_there in files.items() if is_there]


class _SlottedVectors:
    """The vectors of a field that lacks some rows, which read as zeros."""

    def __init__(self, stored: Section, slots: Section) -> None:
        self._stored, self._slots = stored, slots
        self.dtype, self.nbytes = stored.dtype, stored.nbytes
        self.shape: tuple[int, ...] = len(slots), stored.shape[1]

    def take(self, positions: Positions) -> Array:
        slots = self._slots.take(positions)
        if (is_held := slots != NO_SLOT).all():
            return self._stored.take(slots)
        vectors = np.zeros((len(slots), self.shape[1]), self.dtype)
        vectors[is_held] = self._stored.take(slots[is_held])
        return vectors


class DenseField:
    """A dense field that is open for reading. It has vectors, or a model's codes, or both."""

    def __init__(
        self, sections: Mapping[str, Section], dimension: int, model: StoredModel | None
    ) -> None:
        self._sections, self.dimension, self.model = sections, dimension, model
        stored, self.slots = sections.get("vectors"), sections.get("slots") or None
        self.vectors: Vectors | None = stored
        if stored is not None and self.slots is not None:
            self.vectors = _SlottedVectors(stored, self.slots)

    @classmethod
    def read(
        cls,
        sections: Mapping[str, Section],
        name: str,
        rows: int,
        dimension: int,
        model: StoredModel | None,
    ) -> "DenseField":
        """A log entry leaves out a field that has none of its rows."""
        if prefix := array_prefix(name):
            sections = {k[len(prefix) :]: s for k, s in sections.items() if k.startswith(prefix)}
        if not sections:
            vectors = np.empty((0, dimension), np.float32)
            sections = {"slots": Section(np.full(rows, NO_SLOT)), "vectors": Section(vectors)}
        return cls(sections, dimension, model)

    def holds(self, positions: Positions) -> Flags:
        if self.slots is None:
            return np.ones(len(positions), bool)
        return np.asarray(self.slots.take(positions) != NO_SLOT)

    @cached_property
    def row_bits(self) -> Array | None:
        """A bit for each row that it has, or None if it has all."""
        if self.slots is None:
            return None
        return np.packbits(self.slots.whole() != NO_SLOT, bitorder="little")

    @property
    def layout(self) -> DenseLayout:
        return DenseLayout(self.vectors is not None, self.model.id if self.model else None)

    @property
    def is_lossless(self) -> bool:
        return self.vectors is not None and self.vectors.dtype == np.float32

    def coded(self, positions: Positions) -> Entries:
        slots = positions if self.slots is None else self.slots.take(positions)
        return Entries(*self._codes.records(slots))

    def best_vectors(self, positions: Positions) -> Floats:
        """The stored vectors or, where there are none, what the codes decode to."""
        if self.vectors is not None:
            return self.vectors.take(positions).astype(np.float32, copy=False)
        assert self.model
        lists, records = self.coded(positions)
        return self.model.model.decode(lists[:, 0], records[:, 0])

    @cached_property
    def _codes(self) -> _native.Codes:
        assert self.model
        return _native.Codes(
            self._sections["codes"].region,
            self._sections["list_starts"].whole().tolist(),
            self.model.model.record_bytes,
            self.model.model.entries_per_row,
            self._region("entry_rows"),
            self._region("row_entries"),
        )

    @cached_property
    def native(self) -> _native.DenseField:
        return _native.DenseField(
            self._region("vectors"),
            self.vectors is not None and self.vectors.dtype == np.float16,
            self.dimension,
            self.model.model.native if self.model else None,
            self._codes if self.model else None,
            list(self._excerpts()),
            self.slots.region if self.slots else None,
        )

    def _excerpts(self) -> Iterator[_native.Excerpt]:
        if self.model is None or "excerpts" not in self._sections:
            return
        for number, (first, end) in enumerate(self._sections["excerpts"].whole().tolist()):
            blocks, starts, rows = (self._sections[f"excerpt.{number}.{n}"] for n in EXCERPT_ARRAYS)
            width = self.model.model.record_bytes
            codes = _native.Codes(
                blocks.region, starts.whole().tolist(), width, 1, rows.region, None
            )
            yield _native.Excerpt(first, end, codes)

    def _region(self, name: str) -> _native.Region | None:
        return self._sections[name].region if name in self._sections else None
