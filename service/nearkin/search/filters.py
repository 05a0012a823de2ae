"""Parses a filter, a subset of MongoDB's query language, into a tree of nodes."""

from hashlib import blake2b
from typing import Any, Literal

import msgspec
from msgspec import Struct

from nearkin._native import instant_key
from nearkin.documents import check_document
from nearkin.errors import Invalid
from nearkin.repeated_keys import refuse_repeated_keys
from nearkin.search.strict import Steps, Test
from nearkin.settings import Settings
from nearkin.text.analyzer import MOST_QUERY_WORDS, checked_words
from nearkin.times import with_whole_zone

Comparison = Literal["$gt", "$gte", "$lt", "$lte"]
ID_PATH = "$id"  # stands for a row's id, as if that were a metadata field
ELEMENT = "$elemMatch"

_FIELD_OPERATORS = (
    "$eq, $ne, $gt, $gte, $lt, $lte, $in, $nin, $all, $size, $elemMatch, $prefix, $text, $exists "
    "and $not"
)
# The most that Python takes for a value in a list, and for a field or container with its nodes.
_VALUE_BYTES, _NODE_BYTES = 96, 512
_DIGITS_AS_ZEROS, _TOO_MANY_DIGITS = bytes.maketrans(b"123456789", b"0" * 9), b"0" * 309


class _Node(Struct, frozen=True, tag=True):
    pass


class AllOf(_Node, frozen=True):
    parts: list["Node"]


class AnyOf(_Node, frozen=True):
    parts: list["Node"]


class Not(_Node, frozen=True):
    part: "Node"


class Exists(_Node, frozen=True):
    path: str


class OneOf(_Node, frozen=True):
    path: str
    values: list[Any]


class OtherThan(_Node, frozen=True):
    """Some string, number or boolean at the path is none of the values. Grouping asks for it."""

    path: str
    values: list[Any]


class Compares(_Node, frozen=True):
    path: str
    operator: Comparison
    value: bool | int | float | str
    instant: bytes | None  # if the value is a time with a zone, its key, which is compared instead


class StartsWith(_Node, frozen=True):
    path: str
    prefix: str


class HasSize(_Node, frozen=True):
    path: str
    size: int


class HasElement(_Node, frozen=True):
    """One element of a list matches the part: as an object, or else as the field `ELEMENT`."""

    path: str
    part: "Node"
    is_object: bool


class HasWords(_Node, frozen=True):
    """The text field at the path has every one of the words. With none, it never holds."""

    path: str
    words: list[str]


class PicksFromList(_Node, frozen=True):
    """A step of the path is a number, and may be a position in one of the row's lists."""

    path: str


class AtLeast(_Node, frozen=True):
    count: int
    parts: list["Node"]


class HasVector(_Node, frozen=True):
    name: str


class Some(_Node, frozen=True):
    """A strict condition: some value at the path passes the test."""

    steps: Steps
    test: Test


class Within(_Node, frozen=True):
    """Some object at the path matches the part, which may only combine strict conditions."""

    steps: Steps
    part: "Node"


Condition = Exists | OneOf | OtherThan | Compares | StartsWith | HasSize | HasElement
Node = (
    AllOf | AnyOf | AtLeast | Not | PicksFromList | HasWords | HasVector | Some | Within | Condition
)


def bounds(operator: Comparison, bound: bytes) -> tuple[bytes, bytes | None]:
    """The least string that meets the condition, and the least after it that does not, if any."""
    cut = bound + b"\0" if operator in ("$gt", "$lte") else bound
    return (cut, None) if operator in ("$gt", "$gte") else (b"", cut)


class Filter:
    """A parsed filter. Two are equal if their texts are."""

    __slots__ = ("nbytes", "root", "text")

    def __init__(self, text: bytes, root: Node) -> None:
        self.text, self.root, self.nbytes = text, root, _most_bytes(text)

    @classmethod
    def of(cls, condition: Node) -> "Filter":
        """A filter that the engine makes. Its text is a JSON list, so it equals no user's."""
        return cls(msgspec.json.encode([condition]), condition)

    def __and__(self, other: "Filter") -> "Filter":
        return Filter(b"[%s,%s]" % (self.text, other.text), AllOf([self.root, other.root]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Filter) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def digest(self) -> bytes:
        """Stands for the filter where keeping it whole would cost too much."""
        return blake2b(self.text, digest_size=16).digest()


def _most_bytes(text: bytes) -> int:
    """An upper bound on the memory that a filter keeps alive, from its text's punctuation."""
    # One wide character makes all of a string's take four bytes, beside its copy in UTF-8.
    character_bytes = 1 if text.isascii() and text.find(b"\\u") < 0 else 5
    nodes = 1 + text.count(b":") + text.count(b"[") + text.count(b"{")
    return (1 + character_bytes) * len(text) + _VALUE_BYTES * text.count(b",") + _NODE_BYTES * nodes


def parse_filter(text: bytes, limits: Settings) -> Filter | None:
    """The parsed filter, or None if it has no condition and so matches every row."""
    if len(text) > limits.max_filter_bytes:
        raise Invalid(f"the filter is over the limit of {limits.max_filter_bytes} bytes")
    try:
        document = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(f"filter: {error}") from None
    if document is None:
        return None
    may_be_deep = text.count(b"{") + text.count(b"[") >= limits.max_filter_depth
    if may_be_deep or text.translate(_DIGITS_AS_ZEROS).find(_TOO_MANY_DIGITS) >= 0:
        check_document(document, "filter", limits.max_filter_depth)
    try:
        refuse_repeated_keys(text, "filter", document)
    except Invalid as error:
        raise Invalid(f"{error}; join conditions on one field with $and") from None
    parser = _Parser(limits)
    root = parser.document(document)
    return None if parser.has_met_empty and foregone_answer(root) else Filter(text, root)


def foregone_answer(node: Node) -> bool | None:
    """The node's value for every row, if the empty filters within it decide that. Else None."""
    if isinstance(node, Not):
        answer = foregone_answer(node.part)
        return None if answer is None else not answer
    if not isinstance(node, AllOf | AnyOf):
        return None
    decisive, answers = isinstance(node, AnyOf), set(map(foregone_answer, node.parts))
    if decisive in answers:
        return decisive
    return None if None in answers else not decisive


def all_of(parts: list[Node]) -> Node:
    return parts[0] if len(parts) == 1 else AllOf(parts)


class _Parser:
    __slots__ = ("_conditions_left", "_limits", "_words", "has_met_empty")

    def __init__(self, limits: Settings) -> None:
        self._limits, self._conditions_left = limits, limits.max_filter_conditions
        self._words, self.has_met_empty = 0, False

    def _count(self) -> None:
        self._conditions_left -= 1
        if self._conditions_left < 0:
            most = self._limits.max_filter_conditions
            raise Invalid(f"the filter has over {most} conditions; use $in for many values")

    def document(self, document: Any) -> Node:
        if type(document) is not dict:
            raise Invalid('a filter must be an object, such as {"topic": 5}')
        if not document:
            self._count()
            self.has_met_empty = True
        parts = []
        for key, value in document.items():
            is_field = key[:1] != "$" or key == ID_PATH
            parts.append(self._field(key, value) if is_field else self._logic(key, value))
        return all_of(parts)

    def _logic(self, key: str, value: Any) -> Node:
        if key == "$not":
            return Not(self.document(value))
        if key not in ("$and", "$or"):
            raise Invalid(
                f"filter: unknown operator {key!r}; here only $and, $or, $not and $id can stand"
            )
        if type(value) is not list or not value:
            raise Invalid(f"filter: {key} takes a list of one or more filters")
        return (AllOf if key == "$and" else AnyOf)(list(map(self.document, value)))

    def _field(self, path: str, value: Any) -> Node:
        if "." in path and path.count(".") >= (most := self._limits.max_metadata_depth):
            raise Invalid(f"filter: a path has more than {most} steps")
        if _has_operators(value):
            return self._operators(path, value)
        self._count()
        return OneOf(path, _ids("$eq", [value]) if path == ID_PATH else [value])

    def _operators(self, path: str, operators: dict[str, Any]) -> Node:
        parts = []
        for name, value in operators.items():
            self._count()
            parts.append(self._operator(path, name, value))
        return all_of(parts)

    def _operator(self, path: str, name: str, value: Any) -> Node:
        match name:
            case "$gt" | "$gte" | "$lt" | "$lte":
                if type(value) is str:
                    return Compares(path, name, value, _instant(path, name, value))
                if path == ID_PATH:
                    raise _misuse(path, name, "takes a string, since ids are compared as text")
                if type(value) not in (int, float, bool):
                    raise _misuse(path, name, "takes a number, a string or a boolean")
                return Compares(path, name, value, None)
            case "$in" | "$eq":
                return OneOf(path, _values(path, name, value))
            case "$nin" | "$ne":
                return Not(OneOf(path, _values(path, name, value)))
            case "$all":
                values = _values(path, name, value)
                for _ in values[1:]:
                    self._count()
                return all_of([OneOf(path, [one]) for one in values] or [OneOf(path, [])])
            case "$size" if path != ID_PATH:
                if type(value) is not int or value < 0:
                    raise _misuse(path, name, "takes a whole number that is not negative")
                return HasSize(path, value)
            case "$elemMatch" if path != ID_PATH:
                return self._element(path, value)
            case "$prefix":
                if type(value) is not str:
                    raise _misuse(path, name, "takes a string")
                return StartsWith(path, value)
            case "$text":
                if type(value) is not str:
                    raise _misuse(path, name, "takes a string")
                words = checked_words(value, f"filter: $text on {path!r}")
                self._words += len(words)
                if self._words > MOST_QUERY_WORDS:
                    raise Invalid(f"filter: $text has over {MOST_QUERY_WORDS} words in all")
                return HasWords(path, words)
            case "$exists":
                if value not in (True, False):
                    raise _misuse(path, name, "takes true or false")
                return Exists(path) if value else Not(Exists(path))
            case "$not":
                if not _has_operators(value):
                    raise _misuse(path, name, 'takes operators, such as {"$gt": 5}; or use $ne')
                return Not(self._operators(path, value))
        raise Invalid(
            f"filter: unknown operator {name!r} on {path!r}; there are {_FIELD_OPERATORS}"
        )

    def _element(self, path: str, asked: Any) -> Node:
        if type(asked) is not dict or not asked:
            raise _misuse(path, ELEMENT, 'takes a filter, or operators such as {"$gt": 5}')
        is_object = not _has_operators(asked) or "$and" in asked or "$or" in asked
        part = self.document(asked) if is_object else self._operators(ELEMENT, asked)
        if _is_of_the_row(part):
            raise _misuse(path, ELEMENT, "cannot hold $id or $text, which are about a whole row")
        return HasElement(path, part, is_object)


def _is_of_the_row(node: Node) -> bool:
    if isinstance(node, AllOf | AnyOf):
        return any(map(_is_of_the_row, node.parts))
    if isinstance(node, Not):
        return _is_of_the_row(node.part)
    return isinstance(node, HasWords) or (isinstance(node, Condition) and node.path == ID_PATH)


def _misuse(path: str, name: str, complaint: str) -> Invalid:
    return Invalid(f"filter: {name} on {path!r} {complaint}")


def _values(path: str, name: str, operand: Any) -> list[Any]:
    values = [operand] if name in ("$eq", "$ne") else operand
    if type(values) is not list:
        raise _misuse(path, name, "takes a list")
    if dict in map(type, values) and any(map(_has_operators, values)):
        raise _misuse(path, name, "takes values, not operators")
    return _ids(name, values) if path == ID_PATH else values


def _ids(name: str, values: list[Any]) -> list[Any]:
    if not set(map(type, values)) <= {str, int}:
        raise _misuse(ID_PATH, name, "takes ids, which are strings or integers")
    return list(map(str, values))


def _instant(path: str, name: str, bound: str) -> bytes | None:
    """The bound's key, if it is a time with a zone. An abbreviated zone, as in +09, is refused."""
    if not (instant := instant_key(bound)) and (whole := with_whole_zone(bound)) != bound:
        raise Invalid(
            f"filter: {name} on {path!r}: write the time as {whole[:80]!r} to compare it with "
            "values whose zones are written so too, or leave the zone off to compare text"
        )
    return instant


def _has_operators(value: Any) -> bool:
    return type(value) is dict and "$" in [key[:1] for key in value]
