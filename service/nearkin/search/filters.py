"""Parses a filter, a subset of MongoDB's query language, into a tree of nodes."""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal

import msgspec

from nearkin.documents import check_document
from nearkin.errors import Invalid
from nearkin.repeated_keys import refuse_repeated_keys
from nearkin.settings import Settings
from nearkin.times import instant_key, with_whole_zone

Comparison = Literal["$gt", "$gte", "$lt", "$lte"]
_FIELD_OPERATORS = "$eq, $ne, $gt, $gte, $lt, $lte, $in, $nin, $exists and $not"
# The most that Python takes for a value in a list, and for a field or container with its nodes.
_VALUE_BYTES, _NODE_BYTES = 96, 512


@dataclass(frozen=True)
class AllOf:
    parts: list["Node"]


@dataclass(frozen=True)
class AnyOf:
    parts: list["Node"]


@dataclass(frozen=True)
class Not:
    part: "Node"


@dataclass(frozen=True)
class Exists:
    path: str


@dataclass(frozen=True)
class OneOf:
    path: str
    values: list[Any]


@dataclass(frozen=True)
class OtherThan:
    """Some string, number or boolean at the path is none of the values. Grouping asks for it."""

    path: str
    values: list[Any]


@dataclass(frozen=True)
class Compares:
    path: str
    operator: Comparison
    value: bool | int | float | str
    instant: bytes | None  # if the value is a time with a zone, its key, which is compared instead


Condition = Exists | OneOf | OtherThan | Compares
Node = AllOf | AnyOf | Not | Condition


@dataclass(frozen=True)
class Filter:
    """A parsed filter. Two are equal if their texts are."""

    text: bytes
    root: Node = field(compare=False)

    @classmethod
    def of(cls, condition: OneOf | OtherThan) -> "Filter":
        """One that the engine makes. Its text is no object, so it equals none that users send."""
        return cls(msgspec.json.encode([type(condition).__name__, condition]), condition)

    def __and__(self, other: "Filter") -> "Filter":
        return Filter(b"[%s,%s]" % (self.text, other.text), AllOf([self.root, other.root]))

    @cached_property
    def digest(self) -> bytes:
        """Stands for the filter where keeping it whole would cost too much."""
        return blake2b(self.text, digest_size=16).digest()

    @cached_property
    def nbytes(self) -> int:
        """An upper bound on the memory that it keeps alive, from its text's punctuation."""
        text = self.text
        # One wide character makes all of a string's take four bytes, beside its copy in UTF-8.
        character_bytes = 1 if text.isascii() and b"\\u" not in text else 5
        nodes = 1 + sum(map(text.count, b":[{"))
        return (
            (1 + character_bytes) * len(text)
            + _VALUE_BYTES * text.count(b",")
            + _NODE_BYTES * nodes
        )


def parse_filter(text: bytes, limits: Settings) -> Filter | None:
    """None if the filter is empty: it has no condition, so it matches every row."""
    if len(text) > limits.max_filter_bytes:
        raise Invalid(f"the filter is over the limit of {limits.max_filter_bytes} bytes")
    try:
        document = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(f"filter: {error}") from None
    if document is None:
        return None
    check_document(document, "filter", limits.max_filter_depth)
    try:
        refuse_repeated_keys(text, "filter", document)
    except Invalid as error:
        raise Invalid(f"{error}; join conditions on one field with $and") from None
    root = _Parser(limits.max_filter_conditions, limits.max_metadata_depth).document(document)
    return None if _foregone_answer(root) else Filter(text, root)


def _foregone_answer(node: Node) -> bool | None:
    """What empty filters within the node make of it, if they leave its conditions no say."""
    if isinstance(node, Not):
        answer = _foregone_answer(node.part)
        return None if answer is None else not answer
    if not isinstance(node, AllOf | AnyOf):
        return None
    decisive, answers = isinstance(node, AnyOf), set(map(_foregone_answer, node.parts))
    if decisive in answers:
        return decisive
    return None if None in answers else not decisive


class _Parser:
    def __init__(self, most_conditions: int, most_steps: int) -> None:
        self._most, self._most_steps, self._seen = most_conditions, most_steps, 0

    def _count(self) -> None:
        self._seen += 1
        if self._seen > self._most:
            raise Invalid(f"the filter has over {self._most} conditions; use $in for many values")

    def document(self, document: Any) -> Node:
        if not isinstance(document, dict):
            raise Invalid('a filter must be an object, such as {"topic": 5}')
        if not document:
            self._count()
        return AllOf([self._entry(key, value) for key, value in document.items()])

    def _entry(self, key: str, value: Any) -> Node:
        if key in ("$and", "$or"):
            if not isinstance(value, list) or not value:
                raise Invalid(f"filter: {key} takes a list of one or more filters")
            parts = [self.document(part) for part in value]
            return AllOf(parts) if key == "$and" else AnyOf(parts)
        if key == "$not":
            return Not(self.document(value))
        if key.startswith("$"):
            raise Invalid(
                f"filter: unknown operator {key!r}; here only $and, $or and $not can stand"
            )
        if key.count(".") >= self._most_steps:
            raise Invalid(f"filter: a path has more than {self._most_steps} steps")
        if _has_operators(value):
            return self._operators(key, value)
        return self._operator(key, "$eq", value)

    def _operators(self, path: str, operators: dict[str, Any]) -> Node:
        return AllOf([self._operator(path, name, value) for name, value in operators.items()])

    def _operator(self, path: str, name: str, value: Any) -> Node:
        self._count()
        where = f"filter: {name} on {path!r}"
        match name:
            case "$eq" | "$ne" | "$in" | "$nin":
                values = [value] if name in ("$eq", "$ne") else value
                if not isinstance(values, list):
                    raise Invalid(f"{where} takes a list")
                if any(map(_has_operators, values)):
                    raise Invalid(f"{where} takes values, not operators")
                return OneOf(path, values) if name in ("$eq", "$in") else Not(OneOf(path, values))
            case "$gt" | "$gte" | "$lt" | "$lte":
                if not isinstance(value, int | float | str):
                    raise Invalid(f"{where} takes a number, a string or a boolean")
                instant = _instant(value, where) if isinstance(value, str) else None
                return Compares(path, name, value, instant)
            case "$exists":
                if value not in (True, False):
                    raise Invalid(f"{where} takes true or false")
                return Exists(path) if value else Not(Exists(path))
            case "$not":
                if not _has_operators(value):
                    raise Invalid(f'{where} takes operators, such as {{"$gt": 5}}; or use $ne')
                return Not(self._operators(path, value))
        raise Invalid(
            f"filter: unknown operator {name!r} on {path!r}; there are {_FIELD_OPERATORS}"
        )


def _instant(bound: str, where: str) -> bytes | None:
    """A zone that is short of RFC 3339's is refused, since as text it would be passed over."""
    if (whole := with_whole_zone(bound)) != bound:
        raise Invalid(
            f"{where}: write the time as {whole[:80]!r} to compare it with values whose zones are "
            "written so too, or leave the zone off to compare text"
        )
    return instant_key(bound)


def _has_operators(value: Any) -> bool:
    return isinstance(value, dict) and any(key.startswith("$") for key in value)
