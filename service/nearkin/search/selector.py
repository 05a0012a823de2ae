"""Selects from a snapshot's segments the live rows of a namespace that match a filter.

It takes one native call, whose cost follows the rows that match. See native/filter/.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from nearkin import _native
from nearkin.arrays import Positions
from nearkin.errors import Conflict
from nearkin.search.filters import Filter
from nearkin.search.matching import Compiled
from nearkin.search.selection import LiveSegment, RowSet
from nearkin.storage.section import Section
from nearkin.storage.segments.segment import Segment
from nearkin.text.analyzer import Analyzer

# A quick selection visits at most this many rows, and indexes at most this much of the log's
# metadata. Each takes about half a millisecond.
QUICK_ROWS, _QUICK_METADATA_BYTES = 2**18, 2**13
_QUICK_FILTER_BYTES = 2**14
_MOST_PREFIXES = 1024

# Which postings a selection reads: none, those that are stored, or those with no term missing.
_Reads = Literal["none", "stored", "complete"]


class Selector:
    """Selects rows from some live segments. Each result has a part for each, in their order."""

    def __init__(self, segments: Sequence[LiveSegment], analyzer: Analyzer | None = None) -> None:
        self._segments, self._analyzer = segments, analyzer
        self._text_signature = analyzer.signature if analyzer else ""
        self.segments = [segment.data for segment in segments]
        self._lacks_terms = any(segment.missing_terms for segment in self.segments)
        self._cold = [s.data for s in segments if s.id]
        self._natives: dict[_Reads, _native.Selector] = {}
        self._prefixes: dict[bytes, bool] = {}  # whether any segment has terms that start so

    def is_warm(self) -> bool:
        """Whether all its segments that are in files have been searched before."""
        if self._cold:
            self._cold = [segment for segment in self._cold if not segment.has_been_searched]
        return not self._cold

    def require_text(self) -> None:
        """Refuses while some stored rows have yet to be indexed as the index's text now is."""
        if any(s.id and s.data.sparse.signature != self._text_signature for s in self._segments):
            raise Conflict(
                "the index's text is still being indexed, so this would miss rows; try again once "
                "its text_pending is 0"
            )

    def select(self, namespace: bytes, condition: Filter | None) -> _native.Selected:
        if condition is None:
            return self._native("none").select(namespace, None, [], None)
        compiled = Compiled(condition.root, self._analyzer, self._has_terms)
        reads, given = self._reads(compiled), []
        if compiled.reads_text:
            self.require_text()
        if compiled.finders:
            key = namespace, condition.digest() + self._text_signature.encode()
            given = [_given_rows(segment, compiled, reads, key) for segment in self._segments]
        return self._native(reads).select(namespace, compiled.native, given, None)

    def select_quickly(self, namespace: bytes, condition: Filter | None) -> _native.Selected | None:
        """`select` for the event loop: None if it would take more than about a millisecond."""
        if condition is None:
            return self._native("none").select(namespace, None, [], QUICK_ROWS)
        if len(condition.text) > _QUICK_FILTER_BYTES:
            return None
        compiled = Compiled(condition.root, self._analyzer, self._may_have_terms)
        reads = self._reads(compiled)
        if compiled.finders or not self._is_quick_to_prepare(reads):
            return None
        return self._native(reads).select(namespace, compiled.native, [], QUICK_ROWS)

    def each(
        self, namespace: bytes, condition: Filter | None
    ) -> Iterator[tuple[Segment, _native.SelectedRows]]:
        """The segments that have selected rows, with those."""
        pairs = zip(self.segments, self.select(namespace, condition).rows(), strict=True)
        return ((segment, rows) for segment, rows in pairs if rows.estimate)

    def _has_terms(self, prefix: bytes) -> bool:
        if (answer := self._prefixes.get(prefix)) is None:
            spans = (segment.complete_postings.span(prefix) for segment in self.segments)
            if len(self._prefixes) >= _MOST_PREFIXES:
                self._prefixes.clear()
            answer = self._prefixes[prefix] = any(first < stop for first, stop in spans)
        return answer

    def _may_have_terms(self, prefix: bytes) -> bool:
        """As `_has_terms`, but also true if it would take long to tell."""
        is_quick = self._is_quick_to_prepare("complete" if self._lacks_terms else "stored")
        return not is_quick or self._has_terms(prefix)

    def _reads(self, compiled: Compiled) -> _Reads:
        return "complete" if self._lacks_terms and compiled.reads_new_terms else "stored"

    def _is_quick_to_prepare(self, reads: _Reads) -> bool:
        if reads in self._natives:
            return True
        unindexed = sum(s.metadata.nbytes for s in self.segments if not s.has_postings)
        return reads == "stored" and unindexed <= _QUICK_METADATA_BYTES

    def _native(self, reads: _Reads) -> _native.Selector:
        if reads not in self._natives:
            filterables = [_filterable(s.data, s.live, reads) for s in self._segments]
            self._natives[reads] = _native.Selector(filterables)
        return self._natives[reads]


def _filterable(segment: Segment, live: RowSet, reads: _Reads) -> _native.Filterable:
    postings = None
    if reads != "none":
        postings = (segment.complete_postings if reads == "complete" else segment.postings).native
    return _native.Filterable(
        segment.namespaces.names.native,
        segment.namespaces.starts.region,
        segment.ids.native,
        segment.by_id.region,
        postings,
        None if live.bits is None else _native.Region(live.bits),
        live.count,
    )


def _given_rows(
    segment: LiveSegment, compiled: Compiled, reads: _Reads, key: tuple[bytes, bytes]
) -> list[_native.Region]:
    """The rows that each finder finds. Dead rows count too, so all snapshots can share them."""
    if (found := segment.found.get(key)) is None:
        data, namespace = segment.data, key[0]
        whole = _native.Selector([_filterable(data, RowSet.full(len(data)), reads)])

        def lookup(native: _native.Filter) -> Positions:
            return whole.select(namespace, native, [given], None).rows()[0].positions()

        rows, found, given = data.namespaces.rows(namespace), [], list[_native.Region]()
        for find in compiled.finders:
            found.append(find(data, rows, lookup))
            given.append(Section(found[-1]).region)
        segment.found.put(key, found)
    return [Section(positions).region for positions in found]
