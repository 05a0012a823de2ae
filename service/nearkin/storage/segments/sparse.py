"""A sparse field of a segment: for each term, the rows that have it and its value in each.

A field of sparse vectors is one, whose terms are their indices. So is a segment's text, whose terms
are hashes of words and whose values are their counts. Each array's name starts with its field's.

terms       distinct and sorted
starts      each term's first posting, then the number of postings
rows        each posting's row, rising within a term
values      each posting's value
parts       in a text of several metadata fields, a bit for each that has the posting's word
last_rows,
peaks       of blocks of postings, which let a search skip them; see native/sparse/field.h
lengths     how many terms each row has
summary     a text's mean length, or else 0; and the least value

All are derived. The text's are named text/..., and come from the metadata, by the analyzer whose
signature is in text/signature. The others are named sparse/NAME/..., and come from the column of
the vectors themselves, sparse/NAME. A log entry has only those columns.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from nearkin import _native
from nearkin.arrays import Array, Floats, Positions
from nearkin.recent import Recent
from nearkin.sparse_vectors import PAIR
from nearkin.storage.merged_texts import AnyTexts, in_chunks
from nearkin.storage.section import Section
from nearkin.storage.texts import Texts
from nearkin.text.analyzer import Analyzer, RowTerms

# A field of sparse vectors goes by its name, and a text by its analyzer.
FieldKey = str | Analyzer

_SEARCHED = ("terms", "starts", "rows", "values", "last_rows", "peaks", "lengths")
_COLUMN = re.compile(r"sparse/([^/]+)\.offsets")


class SparseField:
    """A sparse field that is open for reading."""

    def __init__(self, sections: Mapping[str, Section]) -> None:
        self._sections = sections
        # Of recent searches, by what stands for the live rows and by the namespace's rows.
        self.corpora: Recent[tuple[object, range], _native.Corpus] = Recent(
            8, lambda key, corpus: key[1].stop // 8
        )

    @classmethod
    def read(cls, sections: Mapping[str, Section], name: str) -> "SparseField | None":
        prefix = f"{name}/"
        own = {key.removeprefix(prefix): s for key, s in sections.items() if key.startswith(prefix)}
        return cls(own) if own else None

    @classmethod
    def of_vectors(cls, column: Texts) -> "SparseField":
        pairs = column.end_to_end().view(PAIR)
        distinct = np.unique(pairs["index"])
        ranks = np.searchsorted(distinct, pairs["index"]).astype(np.uint32)
        sizes = (column.lengths() // PAIR.itemsize).astype(np.uint32)[:, None]
        return cls._invert(RowTerms(distinct, ranks, sizes), np.ascontiguousarray(pairs["value"]))

    @classmethod
    def of_text(cls, metadata: AnyTexts, analyzer: Analyzer) -> "SparseField":
        parts = in_chunks(metadata, np.arange(len(metadata), dtype=np.uint32))
        return cls._invert(analyzer.analyze(parts), None)

    @classmethod
    def _invert(cls, terms: RowTerms, values: Floats | None) -> "SparseField":
        arrays, mean_length = _native.invert(terms.ranks, len(terms.distinct), terms.sizes, values)
        if values is None and arrays["values"].max(initial=0) < 256:
            arrays["values"] = arrays["values"].astype(np.uint8)
        arrays["terms"] = terms.distinct.astype(np.uint64)
        arrays["summary"] = np.array([mean_length, arrays["values"].min(initial=0)], np.float32)
        return cls({name: Section(array) for name, array in arrays.items()})

    def contents(self, name: str) -> dict[str, Array]:
        return {f"{name}/{key}": section.whole() for key, section in self._sections.items()}

    def rows_with(self, terms: Sequence[int], part: int, among: range) -> Positions:
        """The rows that have every one of the terms in this part. Requires at least one term."""
        rows, parts = self._sections["rows"], self._sections["parts"]
        spans = [self.native.find(term, among.start, among.stop) for term in terms]
        spans.sort(key=lambda span: span[1] - span[0])
        found = rows.between(*spans[0])
        for first, end in spans:
            having = rows.between(first, end)
            at = np.searchsorted(having[:-1], found)
            is_kept = having[at] == found
            if len(parts):
                is_kept &= parts.between(first, end)[at] >> part & 1 == 1
            found = found[is_kept]
        return found

    @cached_property
    def native(self) -> _native.SparseField:
        mean_length, least = self._sections["summary"].whole().tolist()
        regions = {name: self._sections[name].region for name in _SEARCHED}
        has_bytes = self._sections["values"].dtype == np.uint8
        return _native.SparseField(
            **regions, has_bytes=has_bytes, mean_length=mean_length, has_negatives=least < 0
        )


class SparseFields:
    """A segment's text and sparse vectors. Fields that are not stored are built on first use."""

    def __init__(self, sections: Mapping[str, Section], metadata: Texts) -> None:
        self._sections, self._metadata = sections, metadata
        self._opened: dict[FieldKey, SparseField] = {}

    @cached_property
    def columns(self) -> dict[str, Texts]:
        """The vectors by name, each as `SparseVector.pack` gives it. Some names may be absent."""
        names = (found[1] for key in self._sections if (found := _COLUMN.fullmatch(key)))
        return {name: Texts.read(self._sections, f"sparse/{name}") for name in names}

    @cached_property
    def signature(self) -> str | None:
        """The signature of the analyzer that made the stored text, if there is one."""
        stored = self._sections.get("text/signature")
        return None if stored is None else stored.whole().tobytes().decode()

    def field(self, key: FieldKey) -> SparseField:
        if key not in self._opened:
            self._opened[key] = self._stored(key) or self._built(key)
        return self._opened[key]

    def bytes_to_index(self, key: FieldKey) -> int:
        """How much `field` would have to read and index first."""
        if key in self._opened or self._stored(key):
            return 0
        return (self._metadata if isinstance(key, Analyzer) else self._column(key)).nbytes

    def _stored(self, key: FieldKey) -> SparseField | None:
        if not isinstance(key, Analyzer):
            return SparseField.read(self._sections, f"sparse/{key}")
        return SparseField.read(self._sections, "text") if self.signature == key.signature else None

    def _built(self, key: FieldKey) -> SparseField:
        if isinstance(key, Analyzer):
            return SparseField.of_text(self._metadata, key)
        return SparseField.of_vectors(self._column(key))

    def _column(self, name: str) -> Texts:
        return self.columns.get(name) or _no_vectors(len(self._metadata))


def _no_vectors(rows: int) -> Texts:
    return Texts.of_rows(np.empty((rows, 0), np.uint8))


def columns_of(rows: Sequence[Mapping[str, bytes]]) -> dict[str, Texts]:
    """A column for each name, from each row's sparse vectors by name."""
    names = sorted({name for row in rows for name in row})
    return {name: Texts.of([row.get(name, b"") for row in rows]) for name in names}


def column_contents(columns: Mapping[str, Texts]) -> dict[str, Array]:
    parts = (column.contents(f"sparse/{name}") for name, column in columns.items())
    return {key: array for part in parts for key, array in part.items()}


def sparse_file(columns: Mapping[str, Texts]) -> dict[str, Array]:
    contents = column_contents(columns)
    for name, column in columns.items():
        contents |= SparseField.of_vectors(column).contents(f"sparse/{name}")
    return contents


def text_file(metadata: AnyTexts, analyzer: Analyzer) -> dict[str, Array]:
    signature = np.frombuffer(analyzer.signature.encode(), np.uint8)
    return SparseField.of_text(metadata, analyzer).contents("text") | {"text/signature": signature}


def merge_columns(
    sources: Sequence[tuple[Mapping[str, Texts], Positions]], order: Positions
) -> dict[str, Texts]:
    """The sources' sparse vectors by name: their rows end to end, taken in this order."""
    return {
        name: Texts.joined(
            [
                columns[name].take(at) if name in columns else _no_vectors(len(at))
                for columns, at in sources
            ]
        ).take(order)
        for name in sorted({name for columns, _ in sources for name in columns})
    }
