"""An immutable batch of rows, in files or in memory. A log entry's rows are a segment too.

Every column is in one order, by list if the rows have codes, so a row is just a position. A row
also has a number, unique in its index and never reused, by which it is deleted wherever it has
moved to. Where a segment holds an id more than once, only the last can be live.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Bytes, Floats, Integers, Positions
from nearkin.storage.missing_terms import MissingTerms
from nearkin.storage.model_file import StoredModel
from nearkin.storage.postings import COMPLETE_MARK, Postings
from nearkin.storage.section import Section
from nearkin.storage.texts import Texts


class Coded(NamedTuple):
    lists: Positions
    records: Bytes


class Vectors(Protocol):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    nbytes: int

    def take(self, positions: Positions) -> Array: ...


def big_endian(numbers: Integers, width: int) -> Array:
    """Row numbers as strings that sort as the numbers do."""
    return numbers.astype(">u8").view(np.uint8).reshape(-1, 8)[:, 8 - width :]


class Segment:
    def __init__(
        self, sections: Mapping[str, Section], dimension: int, model: StoredModel | None
    ) -> None:
        self._sections, self.dimension, self.model = sections, dimension, model
        self.ids = Texts.read(sections, "ids")
        self.metadata = Texts.read(sections, "metadata")
        self.by_id = sections["by_id"]
        self.vectors: Vectors | None = sections.get("vectors")
        self.nbytes = sum(section.nbytes for section in sections.values())
        is_old = "term_rows" in sections and COMPLETE_MARK not in sections
        self.missing_terms = MissingTerms(self.metadata) if is_old else None

    def __len__(self) -> int:
        return len(self.ids)

    def find_ids(self, ids: Texts) -> Integers:
        """Per id, the position of its latest row, or -1."""
        return self.ids.native.find(ids.native, self.by_id.region)

    def numbers(self, positions: Positions) -> Integers:
        digits = self._sections["numbers"].take(positions)
        padded = np.zeros((len(positions), 8), np.uint8)
        padded[:, 8 - digits.shape[1] :] = digits
        return padded.view(">u8")[:, 0].astype(np.int64)

    def find_numbers(self, numbers: Integers) -> Positions:
        """The positions of those numbers that are here."""
        least, greatest = self._number_range
        numbers = numbers[(numbers >= least) & (numbers <= greatest)]
        if not len(numbers):
            return np.empty(0, np.uint32)
        stored = self._sections["numbers"]
        column = Texts(Section(np.empty(0, np.uint32)), stored)
        wanted = Texts.of_rows(big_endian(numbers, stored.shape[1]))
        found = column.native.find(wanted.native, self._sections["by_number"].region)
        return found[found >= 0].astype(np.uint32)

    @cached_property
    def _number_range(self) -> Integers:
        ends = np.array([0, len(self) - 1], np.uint32)
        return self.numbers(self._sections["by_number"].take(ends))

    def coded(self, positions: Positions) -> Coded:
        lists = np.searchsorted(self._sections["list_starts"].whole(), positions, "right") - 1
        return Coded(lists.astype(np.uint32), self._codes.records(positions))

    def best_vectors(self, positions: Positions) -> Floats:
        """The stored vectors or, where there are none, what the codes decode to."""
        if self.vectors is not None:
            return self.vectors.take(positions).astype(np.float32, copy=False)
        assert self.model
        return self.model.model.decode(*self.coded(positions))

    @property
    def is_lossless(self) -> bool:
        return self.vectors is not None and self.vectors.dtype == np.float32

    @cached_property
    def postings(self) -> Postings:
        """Stored in files; built on the first filter for rows that are still in the log.

        If the segment has `missing_terms`, they belong with these.
        """
        if "term_rows" in self._sections:
            return Postings.read(self._sections)
        return Postings.build(self.metadata)

    @cached_property
    def _codes(self) -> _native.Codes:
        assert self.model
        starts = self._sections["list_starts"].whole().tolist()
        return _native.Codes(self._sections["codes"].region, starts, self.model.model.record_bytes)

    @cached_property
    def native(self) -> _native.Part:
        vectors = self._sections.get("vectors")
        return _native.Part(
            self.ids.native,
            self.metadata.native,
            None if vectors is None else vectors.region,
            vectors is not None and vectors.dtype == np.float16,
            self.dimension,
            self.model.model.native if self.model else None,
            self._codes if self.model else None,
        )
