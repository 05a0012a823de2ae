"""The index that filters read: every (field, value) of a segment's metadata, sorted, with its rows.

One dictionary serves all fields, so its size follows the number of values however many fields
there are. A term is 8 bytes of the path's hash, a byte for the value's type, and the value, written
so that terms sort as their values do. The elements of a list count as values of its field.

A field named "a.b" has the same path as a field b within a field a. A time with a zone has two
terms: one as a string, and one as an instant. A string of over `STRING_PREFIX_BYTES` is kept as
that much of its start, then a digest of the whole.

Three more kinds of term serve only strict conditions; see `search.strict`. LOOSE_TIME is the
instant of a date, or of a time that is short of RFC 3339. FLOAT marks a row that has a float in the
field. IRREGULAR marks one where the field's name has a dot, or its list holds a list or null.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_digest

from nearkin import _native
from nearkin._native import instant_key, value_key
from nearkin.arrays import Array, Positions
from nearkin.storage.merged_texts import AnyTexts, in_chunks
from nearkin.storage.section import Section
from nearkin.storage.texts import Texts
from nearkin.times import any_instant_key

NULL, BOOLEAN, NUMBER, STRING, LIST, OBJECT, TIME = (bytes([tag]) for tag in range(1, 8))
LOOSE_TIME, FLOAT, IRREGULAR = (bytes([tag]) for tag in range(8, 11))
PATH_KEY_BYTES = 8
_IRREGULAR_ELEMENTS = frozenset([list, type(None)])


def path_key(path: str, parent: bytes = b"") -> bytes:
    """`parent` is the key of the object that the path starts from, unless that is the whole."""
    return reduce(_step, path.split("."), parent) if "." in path else _step(parent, path)


def _step(parent: bytes, name: str) -> bytes:
    """Hashes are chained, so that a long name is read once however many fields lie under it."""
    return xxh3_64_digest(parent + name.encode())


def add_terms(fields: dict[str, Any], parent: bytes, terms: list[bytes]) -> None:
    for name, field in fields.items():
        key = path_key(name, parent)
        if is_list := isinstance(field, list):
            terms.append(key + LIST)
        if "." in name or (is_list and not _IRREGULAR_ELEMENTS.isdisjoint(map(type, field))):
            terms.append(key + IRREGULAR)
        if float in map(type, field) if is_list else type(field) is float:
            terms.append(key + FLOAT)
        for value in field if is_list else (field,):
            if isinstance(value, dict):
                terms.append(key + OBJECT)
                add_terms(value, key, terms)
            elif not isinstance(value, list):
                terms.append(key + value_key(value))
                if isinstance(value, str) and "-" in value:
                    if instant := instant_key(value):
                        terms.append(key + TIME + instant)
                    elif instant := any_instant_key(value):
                        terms.append(key + LOOSE_TIME + instant)


@dataclass(frozen=True)
class Postings:
    """A sorted dictionary of terms, each with the positions of the rows that have it."""

    terms: Texts  # distinct, sorted
    starts: Section  # per term, where its rows begin; then their total
    rows: Section
    size: int  # how many rows the segment has

    @classmethod
    def build(
        cls,
        metadata: AnyTexts,
        add: Callable[[dict[str, Any], bytes, list[bytes]], None] = add_terms,
    ) -> "Postings":
        """Of the terms that `add` finds in each row: by default, all."""
        described = np.flatnonzero(metadata.lengths()).astype(np.uint32)
        columns, ends, total = [Texts.of([])], list[int](), 0
        for documents in in_chunks(metadata, described):
            found: list[bytes] = []
            for document in documents:
                add(msgspec.json.decode(document), b"", found)
                ends.append(total + len(found))
            columns.append(Texts.of(found))
            total += len(found)
        terms = Texts.joined(columns)
        order = terms.native.order()
        starts = terms.native.run_starts(Section(order).region)
        owners = np.repeat(described, np.diff(np.array([0, *ends])))
        bounds = np.append(starts, np.uint32(total))
        return cls(
            terms.take(order[starts]), Section(bounds), Section(owners[order]), len(metadata)
        )

    @classmethod
    def read(cls, sections: Mapping[str, Section], size: int) -> "Postings":
        terms = Texts.read(sections, "terms")
        return cls(terms, sections["term_starts"], sections["term_rows"], size)

    @cached_property
    def native(self) -> _native.Postings:
        """It keeps a column for each field that filters have read; see native/filter/column.h."""
        return _native.Postings(self.terms.native, self.starts.region, self.rows.region, self.size)

    def contents(self) -> dict[str, Array]:
        rows = {"term_starts": self.starts.whole(), "term_rows": self.rows.whole()}
        return self.terms.contents("terms") | rows

    def rank(self, term: bytes, inclusive: bool = False) -> int:
        """How many terms sort before this one, counting itself if `inclusive`."""
        return self.terms.native.rank(term, inclusive, None)

    def span(self, prefix: bytes) -> tuple[int, int]:
        """The ranks of the terms that start with `prefix`."""
        return self.rank(prefix), self.rank(prefix + b"\xff" * 256)

    def rows_between(self, first: int, stop: int) -> Positions:
        starts = self.starts.between(first, max(first, stop) + 1)
        return self.rows.between(int(starts[0]), int(starts[-1]))
