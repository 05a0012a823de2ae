"""A segment's rows, whose columns are in its file of rows:

ids, metadata    strings, in the order of the rows
numbers          unique in the index and never reused; a delete names rows by these
namespaces, ...  the range of rows that each namespace has; see `namespaces`
by_id            the positions in the order of the namespaces, and within each of the ids
by_number        the positions in the order of the numbers; absent where those rise
terms, ...       the postings of the metadata; absent in a log entry
"""

from collections.abc import Mapping
from copy import copy
from functools import cached_property

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Integers, Positions
from nearkin.index_record import UNNAMED
from nearkin.storage.container import FORMAT_VERSION
from nearkin.storage.section import Section
from nearkin.storage.segments.dense import DenseField, Models
from nearkin.storage.segments.missing_terms import MissingTerms
from nearkin.storage.segments.namespaces import Namespaces
from nearkin.storage.segments.postings import Postings
from nearkin.storage.segments.sparse import SparseFields
from nearkin.storage.texts import Texts


def big_endian(numbers: Integers, width: int) -> Array:
    """Row numbers as strings that sort as the numbers do."""
    return numbers.astype(">u8").view(np.uint8).reshape(-1, 8)[:, 8 - width :]


class Segment:
    """An immutable batch of rows with their fields, in files or in memory.

    A log entry's rows are one too. Of those with one namespace and id, only the last can be live.
    Searches read `dense`, which is the unnamed field, or another in what `using` returns.
    """

    def __init__(
        self,
        sections: Mapping[str, Section],
        dimensions: Mapping[str, int],
        models: Models,
        version: int = FORMAT_VERSION,
    ) -> None:
        self._sections = sections
        self.ids = Texts.read(sections, "ids")
        self.metadata = Texts.read(sections, "metadata")
        self.by_id, self._by_number = sections["by_id"], sections.get("by_number")
        self.fields = {
            name: DenseField.read(sections, name, len(self), dimension, models.get(name))
            for name, dimension in dimensions.items()
        }
        self.field_name, self.dense = UNNAMED, self.fields[UNNAMED]
        self._views: dict[str, Segment] = {}
        self._postings: list[Postings] = []  # once they are needed; its views share the list
        self.nbytes = sum(section.nbytes for section in sections.values())
        self.missing_terms = MissingTerms(self.metadata) if version == 1 else None

    def __len__(self) -> int:
        return len(self.ids)

    def using(self, name: str) -> "Segment":
        """The same rows, with this field as `dense`."""
        if name == self.field_name:
            return self
        return self._views.get(name) or self._views.setdefault(name, self.having(self.fields, name))

    def having(self, fields: dict[str, DenseField], name: str) -> "Segment":
        """A copy with these dense fields, of which the one of this name is `dense`."""
        other = copy(self)
        other.fields, other.field_name, other.dense, other._views = fields, name, fields[name], {}
        vars(other).pop("native", None)
        return other

    @cached_property
    def sparse(self) -> SparseFields:
        return SparseFields(self._sections, self.metadata)

    @cached_property
    def namespaces(self) -> Namespaces:
        return Namespaces.read(self._sections, len(self))

    def id_order(self, rows: range) -> Section:
        """The positions of a namespace's rows, in the order of their ids."""
        if len(rows) == len(self):
            return self.by_id
        return Section(self.by_id.between(rows.start, rows.stop))

    def find_ids(self, namespace: bytes, ids: Texts) -> Integers:
        """Per id, the position of its latest row in the namespace, or -1."""
        if not (rows := self.namespaces.rows(namespace)):
            return np.full(len(ids), -1)
        return self.ids.native.find(ids.native, self.id_order(rows).region)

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
        wanted = Texts.of_rows(big_endian(numbers, stored.shape[1]))
        order = None if self._by_number is None else self._by_number.region
        found = Texts(Section(np.empty(0, np.uint32)), stored).native.find(wanted.native, order)
        return found[found >= 0].astype(np.uint32)

    @cached_property
    def _number_range(self) -> Integers:
        ends = np.array([0, len(self) - 1], np.uint32)
        return self.numbers(ends if self._by_number is None else self._by_number.take(ends))

    @property
    def postings(self) -> Postings:
        """Stored in files; built on the first filter for rows that are still in the log."""
        if not self._postings:
            if "term_rows" in self._sections:
                self._postings.append(Postings.read(self._sections, len(self)))
            else:
                self._postings.append(Postings.build(self.metadata))
        return self._postings[0]

    @property
    def has_postings(self) -> bool:
        """Whether they are stored, or have been built."""
        return "term_rows" in self._sections or bool(self._postings)

    @property
    def complete_postings(self) -> Postings:
        """The postings, with the terms that format 1 lacks added."""
        return self.missing_terms.added_to(self.postings) if self.missing_terms else self.postings

    @property
    def has_been_searched(self) -> bool:
        """Whether its codes and its model are open. Opening them slows its first search."""
        return "native" in vars(self)

    @cached_property
    def native(self) -> _native.SegmentView:
        return _native.SegmentView(self.ids.native, self.metadata.native, self.dense.native)
