"""Turns a filter's tree into a native one, which reads a segment's postings and ids.

Postings know a field's values but not where in a list each stood, and only the start of a long
string. The few conditions that need more are settled by `recheck`, on just the rows in doubt, and
the native filter is given the result. Each such set of rows is a "given" leaf of the native filter,
and the function that works it out is that leaf's "finder".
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
    AtLeast,
    Compares,
    Condition,
    Exists,
    HasElement,
    HasSize,
    HasVector,
    HasWords,
    Node,
    Not,
    OneOf,
    OtherThan,
    PicksFromList,
    Some,
    StartsWith,
    Within,
    bounds,
)
from nearkin.search.recheck import predicate
from nearkin.search.strict import OfType, Steps
from nearkin.search.strict_terms import read, rows_with, rows_with_start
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
from nearkin.storage.texts import Texts
from nearkin.text.analyzer import Analyzer

# The positions of the rows that a native filter matches, among those in question in a segment.
# The filter may have the given leaves of earlier finders.
Lookup = Callable[[Native], Positions]
# Finds the positions of the rows that a given leaf stands for, among a namespace's.
Finder = Callable[[Segment, range, Lookup], Positions]

_EVERY_ROW = Native.all_of([])
_SCALARS = frozenset([bool, int, float, str])


class Compiled:
    """A native filter, with a finder for each of its given leaves.

    `may_have` says whether any of the segments may have a term with some prefix. The filter is
    valid only for those segments.
    """

    __slots__ = ("_analyzer", "_may_have", "finders", "native", "reads_new_terms", "reads_text")

    def __init__(
        self, root: Node, analyzer: Analyzer | None, may_have: Callable[[bytes], bool]
    ) -> None:
        self._analyzer, self._may_have, self.reads_text = analyzer, may_have, False
        self.finders: list[Finder] = []
        self.reads_new_terms = False  # whether it reads a kind of term that format 1 lacks
        self.native = self._node(root)

    def _node(self, node: Node) -> Native:
        return _COMPILERS[type(node)](self, node)

    def _all_of(self, node: AllOf) -> Native:
        """A conjunction, whose finders skip the rows that its other parts rule out."""
        first, parts, plain = len(self.finders), [], []
        for part in node.parts:
            before = len(self.finders)
            parts.append(self._node(part))
            if len(self.finders) == before:
                plain.append(parts[-1])
        if 0 < len(plain) < len(parts):
            self.finders[first:] = [partial(_among, plain, find) for find in self.finders[first:]]
        return Native.all_of(parts)

    def _any_of(self, node: AnyOf) -> Native:
        return Native.any_of(list(map(self._node, node.parts)))

    def _at_least(self, node: AtLeast) -> Native:
        return self._given(partial(_in_enough, node.count, list(map(self._node, node.parts))))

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
                rows_with(key + tag)
                for tag, kind in ((LIST, list), (OBJECT, dict))
                if kind in kinds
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
            return Native.ids_between(*bounds(node.operator, str(node.value).encode()))
        if node.instant:
            self.reads_new_terms = True
        key, bound = (
            path_key(node.path),
            TIME + node.instant if node.instant else value_key(node.value),
        )
        found = Native.terms_between(key + bound[:1], *bounds(node.operator, key + bound))
        is_cut = len(bound) > 1 + STRING_PREFIX_BYTES and bound[:1] == STRING
        return self._settled(node, found, [rows_with_start(key, bound[1:])] if is_cut else [])

    def _starts_with(self, node: StartsWith) -> Native:
        start = node.prefix.encode()
        if node.path == ID_PATH:
            return Native.ids_between(start, start + b"\xff")
        found = rows_with_start(path_key(node.path), start)
        return self._settled(node, found, [found] if len(start) > STRING_PREFIX_BYTES else [])

    def _of_a_list(self, node: HasSize | HasElement) -> Native:
        return self._settled(node, Native.any_of([]), [rows_with(path_key(node.path) + LIST)])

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

    def _has_vector(self, node: HasVector) -> Native:
        return self._given(partial(_having_vector, node.name))

    def _some(self, node: Some) -> Native:
        self.reads_new_terms = True
        found, is_exact, doubts = read(node.steps, node.test)
        if not is_exact:
            return self._given(partial(_recheck_strictly, node, self._candidates((), node)))
        if not (present := list(filter(self._may_have, doubts))):
            return found
        in_doubt = Native.any_of(list(map(rows_with, present)))
        return self._mended(found, in_doubt, partial(_recheck_strictly, node, in_doubt))

    def _within(self, node: Within) -> Native:
        self.reads_new_terms = True
        return self._given(partial(_recheck_strictly, node, self._candidates((), node)))

    def _candidates(self, start: Steps, node: Node) -> Native:
        """A superset of the rows in which an object at `start` meets the strict conditions."""
        if isinstance(node, Some):
            found, _, doubts = read(start + node.steps, node.test)
            return Native.any_of([found, *map(rows_with, filter(self._may_have, doubts))])
        if isinstance(node, Within):
            objects = self._candidates(start, Some(node.steps, OfType(("dict",))))
            return Native.all_of([objects, self._candidates(start + node.steps, node.part)])
        if isinstance(node, AllOf | AnyOf):
            join = Native.all_of if isinstance(node, AllOf) else Native.any_of
            return join([self._candidates(start, part) for part in node.parts])
        return _EVERY_ROW

    def _settled(self, condition: Condition, found: Native, doubts: list[Native]) -> Native:
        """The condition as a native filter: `found`, but rows in any of `doubts` are rechecked."""
        if "." in condition.path:
            self.reads_new_terms = True
            doubts = doubts + _lists_picked_from(condition.path)
        if not doubts:
            return found
        in_doubt = Native.any_of(doubts)
        return self._mended(found, in_doubt, partial(_recheck, condition, in_doubt))

    def _mended(self, found: Native, in_doubt: Native, recheck: Finder) -> Native:
        certain = Native.all_of([found, Native.negation(in_doubt)])
        return Native.any_of([certain, self._given(recheck)])

    def _given(self, finder: Finder) -> Native:
        self.finders.append(finder)
        return Native.given(len(self.finders) - 1)


# A table, since every request may bring a new filter, and `match` takes several times as long.
_COMPILERS: dict[type[Node], Callable[[Compiled, Any], Native]] = {
    AllOf: Compiled._all_of,
    AnyOf: Compiled._any_of,
    AtLeast: Compiled._at_least,
    Not: Compiled._not,
    Exists: Compiled._exists,
    OneOf: Compiled._one_of,
    OtherThan: Compiled._other_than,
    Compares: Compiled._compares,
    HasWords: Compiled._has_words,
    StartsWith: Compiled._starts_with,
    PicksFromList: Compiled._picks_from_list,
    HasSize: Compiled._of_a_list,
    HasElement: Compiled._of_a_list,
    HasVector: Compiled._has_vector,
    Some: Compiled._some,
    Within: Compiled._within,
}


def _with_any_value(key: bytes) -> Native:
    return Native.any_of(
        [rows_with(key + tag) for tag in (NULL, BOOLEAN, NUMBER, STRING, LIST, OBJECT)]
    )


def _lists_on_the_way(path: str) -> list[Native]:
    steps = path.split(".")
    return [rows_with(path_key(".".join(steps[:depth])) + LIST) for depth in range(1, len(steps))]


def _lists_picked_from(path: str) -> list[Native]:
    """The rows in which a step of the path may be a position in a list."""
    steps = path.split(".")
    numbered = [depth for depth in range(1, len(steps)) if steps[depth].isdigit()]
    return [rows_with(path_key(".".join(steps[:depth])) + LIST) for depth in numbered]


def _among(
    parts: list[Native], find: Finder, segment: Segment, rows: range, lookup: Lookup
) -> Positions:
    return find(segment, rows, lambda native: lookup(Native.all_of([*parts, native])))


def _in_enough(
    count: int, parts: list[Native], segment: Segment, rows: range, lookup: Lookup
) -> Positions:
    tally = np.zeros(len(segment), np.uint32)
    for part in parts:
        tally[lookup(part)] += 1
    return np.flatnonzero(tally >= count).astype(np.uint32)


def _having_vector(name: str, segment: Segment, rows: range, lookup: Lookup) -> Positions:
    positions = lookup(_EVERY_ROW)
    if (column := segment.sparse.columns.get(name)) is not None:
        return positions.compress(column.lengths()[positions] > 0)
    if (field := segment.fields.get(name)) is not None and field.dimension:
        return positions.compress(field.holds(positions))
    return positions[:0]


def _recheck_strictly(
    node: Some | Within, in_doubt: Native, segment: Segment, rows: range, lookup: Lookup
) -> Positions:
    decide = predicate(node)

    def holds(metadata: bytes) -> bool:
        if isinstance(node, Some) and node.test.rules_out(metadata):
            return False
        return decide(decode_metadata(metadata))

    positions = lookup(in_doubt)
    verdicts = map(holds, _texts(segment.metadata, positions))
    return positions.compress(np.fromiter(verdicts, bool, len(positions)))


def _recheck(
    condition: Condition, in_doubt: Native, segment: Segment, rows: range, lookup: Lookup
) -> Positions:
    positions, holds = lookup(in_doubt), predicate(condition)
    verdicts = map(holds, _documents(segment, positions, condition.path))
    return positions.compress(np.fromiter(verdicts, bool, len(positions)))


def _documents(segment: Segment, positions: Positions, path: str) -> Iterator[Document]:
    if path == ID_PATH:
        return ({ID_PATH: text.decode()} for text in _texts(segment.ids, positions))
    return map(decode_metadata, _texts(segment.metadata, positions))


def _texts(column: Texts, positions: Positions) -> Iterator[bytes]:
    for part in chunks(len(positions), 1024):
        yield from column.get(positions[part])
