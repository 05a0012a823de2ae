"""Strict conditions, which ask a test of the values at a path that spells out every step.

They differ from the other conditions in three ways. A step enters a list only if it says so, a dot
in a name is only a dot, and an integer equals no float.
"""

import re
import sys
from collections.abc import Iterable
from typing import Any, Final, Literal
from unicodedata import combining, normalize

from msgspec import Struct

from nearkin._native import value_key
from nearkin.documents import Document
from nearkin.times import any_instant_key

EACH: Final = None  # the step to every element of a list
Steps = tuple[str | int | None, ...]  # a name, and then names, positions in lists, and EACH
TypeName = Literal["NoneType", "bool", "int", "float", "str", "list", "dict"]

_WORD = re.compile(r"[^\W_]+")


def values_at(document: Document, steps: Steps) -> list[Any]:
    values: list[Any] = [document]
    for step in steps:
        if isinstance(step, str):
            values = [value[step] for value in values if type(value) is dict and step in value]
        elif step is EACH:
            values = [element for value in values if type(value) is list for element in value]
        else:
            values = [value[step] for value in values if type(value) is list and step < len(value)]
    return values


class Tokenizer(Struct, frozen=True):
    """Splits a string into words: by default its runs of letters and digits, in lower case."""

    splits_at_spaces: bool = False  # and nowhere else
    matches_starts: bool = False  # so a word is cut to `longest`, and not left out
    keeps_case: bool = False
    drops_accents: bool = False
    shortest: int = 1
    longest: int = sys.maxsize

    def words(self, text: str) -> list[str]:
        if self.drops_accents:
            text = "".join(c for c in normalize("NFKD", text) if not combining(c))
        words = text.split() if self.splits_at_spaces else _WORD.findall(text)
        if not self.keeps_case:
            words = [word.lower() for word in words]
        if self.matches_starts:
            words = [word[: self.longest] for word in words]
        return [word for word in words if self.shortest <= len(word) <= self.longest]


class Test(Struct, frozen=True, tag=True):
    """What is asked of a value. Unless it says otherwise, a list passes if an element does."""

    def accepts(self, value: Any) -> bool:
        return any(map(self._fits, value)) if type(value) is list else self._fits(value)

    def _fits(self, value: Any) -> bool:
        raise NotImplementedError

    def rules_out(self, metadata: bytes) -> bool:
        """True if a glance at a row's JSON shows that none of its values can pass."""
        return False


class Among(Test, frozen=True):
    """Requires that the values are all of one type: booleans, integers or strings."""

    values: frozenset[bool | int | str]

    @property
    def kind(self) -> type | None:
        return next(map(type, self.values), None)

    def _fits(self, value: Any) -> bool:
        return type(value) is self.kind and value in self.values


class Outside(Among, frozen=True):
    """Anything but null and the values."""

    def _fits(self, value: Any) -> bool:
        return value is not None and not super()._fits(value)


class Between(Test, frozen=True):
    """A number, or else a time, whose key is at least `low` and less than `high`."""

    is_of_times: bool
    low: bytes
    high: bytes | None

    def _fits(self, value: Any) -> bool:
        if self.is_of_times:
            key = any_instant_key(value) if type(value) is str else None
        else:
            key = number_key(value) if type(value) in (int, float) else None
        return key is not None and self.low <= key and (self.high is None or key < self.high)


def number_key(number: float) -> bytes:
    return value_key(number)[1:]


class Starts(Test, frozen=True):
    prefix: str

    def _fits(self, value: Any) -> bool:
        return type(value) is str and value.startswith(self.prefix)


class Contains(Test, frozen=True):
    part: str

    def _fits(self, value: Any) -> bool:
        return type(value) is str and self.part in value


class Says(Test, frozen=True):
    """A string that has all of the words, any of them, or all in a row."""

    words: list[str]  # at least one
    how: Literal["all", "any", "phrase"]
    tokenizer: Tokenizer

    def _fits(self, value: Any) -> bool:
        if type(value) is not str:
            return False
        text = f" {' '.join(self.tokenizer.words(value))} "
        end = "" if self.tokenizer.matches_starts else " "
        wanted = [" ".join(self.words)] if self.how == "phrase" else self.words
        return self._has_enough(f" {words}{end}" in text for words in wanted)

    def _has_enough(self, found: Iterable[bool]) -> bool:
        return any(found) if self.how == "any" else all(found)

    def rules_out(self, metadata: bytes) -> bool:
        if self.tokenizer.splits_at_spaces or self.tokenizer.drops_accents:
            return False
        text = metadata.decode().casefold()  # in which no letter or digit is escaped
        return not self._has_enough(word.casefold() in text for word in self.words)


class OfType(Test, frozen=True):
    types: tuple[TypeName, ...]

    def _fits(self, value: Any) -> bool:
        return type(value).__name__ in self.types


class Counts(Test, frozen=True):
    """A list counts as its length, null as 0, and any other value as 1."""

    least: int
    most: int | None

    def allows(self, count: int) -> bool:
        return self.least <= count and (self.most is None or count <= self.most)

    def accepts(self, value: Any) -> bool:
        return self.allows(len(value) if type(value) is list else value is not None)
