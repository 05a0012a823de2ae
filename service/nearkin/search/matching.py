"""Turns a filter's tree into a native one, which reads a segment's postings and ids.

Postings know a field's values but not where in a list each stood, and only the start of a long
string. The few conditions that need more are settled by `recheck`, on just the rows in doubt, and
the native filter is given the result.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from nearkin._native import STRING_PREFIX_BYTES, value_key
from nearkin._native import Filter as Native
from nearkin.arrays import Positions, chunks
from nearkin.documents import Document, decode_metadata
from nearkin.errors import Invalid
from nearkin.search.filters import (
    ID_PATH,
    AllOf,
    AnyOf,
    Compares,
    Comparison,
    Condition,
    Exists,
    HasWords,
    Node,
    Not,
    OneOf,
    OtherThan,
    PicksFromList,
    StartsWith,
)
from nearkin.search.recheck import predicate
from nearkin.storage.segments.postings import (
    BOOLEAN,
    LIST,
    NULL,
    NUMBER,
    OBJECT,
    STRING,
    TIME,
    path_key,
)
from nearkin.storage.segments.segment import Segment
from nearkin.text.analyzer import Analyzer

# The positions of the rows that a native filter matches, among those in question in a segment.
Lookup = Callable[[Native], Positions]
# Finds the positions of the rows that a given leaf stands for, among a namespace's.
Finder = Callable[[Segment, range, Lookup], Positions]

_EVERY_ROW = Native.all_of([])
_SCALARS = frozenset([bool, int, float, str])


class Compiled:
    """A native filter, with a finder for each of its given leaves."""

    __slots__ = ("_analyzer", "finders", "native", "reads_new_terms", "reads_text")

    def __init__(self, root: Node, analyzer: Analyzer | None) -> None:
        self._analyzer, self.reads_text = analyzer, False
        self.finders: list[Finder] = []
        self.reads_new_terms = False  # whether it reads a kind of term that format 1 lacks
        self.native = self._node(root)

    def _node(self, node: Node) -> Native:
        return _COMPILERS[type(node)](self, node)

    def _all_of(self, node: AllOf) -> Native:
        return Native.all_of(list(map(self._node, node.parts)))

    def _any_of(self, node: AnyOf) -> Native:
        return Native.any_of(list(map(self._node, node.parts)))

    def _not(self, node: Not) -> Native:
        return Native.negation(self._node(node.part))

    def _exists(self, node: Exists) -> Native:
        if node.path == ID_PATH:
            return _EVERY_ROW
        return self._settled(node, _with_any_value(path_key(node.path)), [])

    def _one_of(self, node: OneOf) -> Native:
        if node.path == ID_PATH:
            return Native.ids_among(node.values)
        key, doubts = path_key(node.path), []
        found = Native.values_among(key, node.values, False)
        if not _SCALARS.issuperset(map(type, node.values)):
            kinds = set(map(type, node.values))
            doubts = [
                _with(key + tag) for tag, kind in ((LIST, list), (OBJECT, dict)) if kind in kinds
            ]
            if type(None) in kinds:  # which a missing field equals too
                found = Native.any_of([found, Native.negation(_with_any_value(key))])
                doubts += _lists_on_the_way(node.path)
        return self._settled(node, found, doubts)

    def _other_than(self, node: OtherThan) -> Native:
        return self._settled(node, Native.values_among(path_key(node.path), node.values, True), [])

    def _compares(self, node: Compares) -> Native:
        if node.path == ID_PATH:
            if node.instant:
                return self._given(partial(_recheck, node, _EVERY_ROW))
            return Native.ids_between(*_bounds(node.operator, str(node.value).encode()))
        if node.instant:
            self.reads_new_terms = True
        key, bound = (
            path_key(node.path),
            TIME + node.instant if node.instant else value_key(node.value),
        )
        found = Native.terms_between(key + bound[:1], *_bounds(node.operator, key + bound))
        is_cut = len(bound) > 1 + STRING_PREFIX_BYTES and bound[:1] == STRING
        return self._settled(node, found, [_with_start(key, bound[1:])] if is_cut else [])

    def _starts_with(self, node: StartsWith) -> Native:
        start = node.prefix.encode()
        if node.path == ID_PATH:
            return Native.ids_between(start, start + b"\xff")
        found = _with_start(path_key(node.path), start)
        return self._settled(node, found, [found] if len(start) > STRING_PREFIX_BYTES else [])

    def _picks_from_list(self, node: PicksFromList) -> Native:
        self.reads_new_terms = True
        return Native.any_of(_lists_picked_from(node.path))

    def _has_words(self, node: HasWords) -> Native:
        analyzer, self.reads_text = self._analyzer, True
        if analyzer is None or node.path not in analyzer.fields:
            raise Invalid(
                f"filter: $text is on {node.path[:200]!r}, which is not among the index's "
                "text_fields; add it to those"
            )
        if not (terms := analyzer.terms(node.words)):
            return Native.negation(_EVERY_ROW)
        part = analyzer.fields.index(node.path)
        return self._given(
            lambda segment, rows, _: segment.sparse.field(analyzer).rows_with(terms, part, rows)
        )

    def _settled(self, condition: Condition, found: Native, doubts: list[Native]) -> Native:
        """The condition, of which `found` is right for the rows that are in none of `doubts`."""
        if "." in condition.path:
            self.reads_new_terms = True
            doubts = doubts + _lists_picked_from(condition.path)
        if not doubts:
            return found
        in_doubt = Native.any_of(doubts)
        certain = Native.all_of([found, Native.negation(in_doubt)])
        return Native.any_of([certain, self._given(partial(_recheck, condition, in_doubt))])

    def _given(self, finder: Finder) -> Native:
        self.finders.append(finder)
        return Native.given(len(self.finders) - 1)


# A table, since every request may bring a new filter, and `match` takes several times as long.
_COMPILERS: dict[type[Node], Callable[[Compiled, Any], Native]] = {
    AllOf: Compiled._all_of,
    AnyOf: Compiled._any_of,
    Not: Compiled._not,
    Exists: Compiled._exists,
    OneOf: Compiled._one_of,
    OtherThan: Compiled._other_than,
    Compares: Compiled._compares,
    HasWords: Compiled._has_words,
    StartsWith: Compiled._starts_with,
    PicksFromList: Compiled._picks_from_list,
}


def _bounds(operator: Comparison, bound: bytes) -> tuple[bytes, bytes | None]:
    """The least string that meets the condition, and the least after it that does not, if any."""
    cut = bound + b"\0" if operator in ("$gt", "$lte") else bound
    return (cut, None) if operator in ("$gt", "$gte") else (b"", cut)


def _with(prefix: bytes) -> Native:
    """The rows that have a value of one type at a path, given the path's key and the type."""
    return Native.terms_between(prefix, b"", None)


def _with_any_value(key: bytes) -> Native:
    return Native.any_of(
        [_with(key + tag) for tag in (NULL, BOOLEAN, NUMBER, STRING, LIST, OBJECT)]
    )


def _with_start(key: bytes, text: bytes) -> Native:
    """The rows with a string that starts as the text does, as far as postings keep strings."""
    start = key + STRING + text[:STRING_PREFIX_BYTES]
    return Native.terms_between(key + STRING, start, start + b"\xff" * 64)


def _lists_on_the_way(path: str) -> list[Native]:
    steps = path.split(".")
    return [_with(path_key(".".join(steps[:depth])) + LIST) for depth in range(1, len(steps))]


def _lists_picked_from(path: str) -> list[Native]:
    """The rows in which a step of the path may be a position in a list."""
    steps = path.split(".")
    numbered = [depth for depth in range(1, len(steps)) if steps[depth].isdigit()]
    return [_with(path_key(".".join(steps[:depth])) + LIST) for depth in numbered]


def _recheck(
    condition: Condition, in_doubt: Native, segment: Segment, rows: range, lookup: Lookup
) -> Positions:
    positions, holds = lookup(in_doubt), predicate(condition)
    verdicts = map(holds, _documents(segment, positions, condition.path))
    return positions.compress(np.fromiter(verdicts, bool, len(positions)))


def _documents(segment: Segment, positions: Positions, path: str) -> Iterator[Document]:
    for part in chunks(len(positions), 1024):
        if path == ID_PATH:
            yield from ({ID_PATH: text.decode()} for text in segment.ids.get(positions[part]))
        else:
            yield from map(decode_metadata, segment.metadata.get(positions[part]))
