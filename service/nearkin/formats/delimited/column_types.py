"""The type of a CSV file's column of metadata, which every one of its cells must fit.

A column that mostly fits a type is refused: as text, it would match no filter on that type.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, Integers
from nearkin.errors import Invalid
from nearkin.formats.delimited.numerals import Numerals, whole_matches
from nearkin.formats.delimited.postgres import parse_array
from nearkin.formats.rows import quoted
from nearkin.formats.tables.cells import NO_VALUE, parse_nested
from nearkin.times import LOOSELY_ZONED_TIME, with_whole_zone

Convert = Callable[[str], Any]

_POINT = Numerals(".")


class ColumnSurvey:
    """Counts the cells of one column that fit each type. Is shown each block of the file."""

    def __init__(self, name: str, numerals: Numerals) -> None:
        self._name, self._numerals, self._other = name, numerals, numerals.other()
        self._patterns = {
            "number": numerals.pattern,
            "number with either mark": f"{numerals.pattern}|{self._other.pattern}",
            "code": r"\+?[0-9]+",
            "boolean": "(?i:true|false)",
            "postgres boolean": "t|f",
            "time": LOOSELY_ZONED_TIME.pattern,
            "bracketed": r"(?s:[\[{].*[\]}])",
        }
        self._filled, self._fitting = 0, Counter[str]()
        self._first_misfit: dict[str, tuple[int, str]] = {}  # a row's number and its cell
        self._elements_are_numbers = self._elements_are_booleans = True  # of Postgres's arrays

    def add(self, column: pa.Array, rows: Integers) -> None:
        cells = pc.utf8_trim_whitespace(column)
        is_filled = pc.invert(pc.is_in(cells, pa.array(NO_VALUE)))
        cells, rows = cells.filter(is_filled), rows[is_filled.to_numpy(zero_copy_only=False)]
        fits: dict[str, Array] = {
            kind: whole_matches(cells, pattern).to_numpy(zero_copy_only=False)
            for kind, pattern in self._patterns.items()
        }
        fits["nested"], fits["array"] = np.zeros((2, len(cells)), bool)
        bracketed = cells.filter(fits["bracketed"]).to_pylist()
        for at, cell in zip(np.flatnonzero(fits["bracketed"]), bracketed, strict=True):
            fits["nested"][at] = not isinstance(parse_nested(cell), str)
            if (cell == "{}" or not fits["nested"][at]) and (a := parse_array(cell)) is not None:
                fits["array"][at] = True
                self._add_elements(a)
        self._filled += len(cells)
        for kind, fitting in fits.items():
            self._fitting[kind] += int(fitting.sum())
            if not fitting.all():
                at = fitting.argmin()
                self._first_misfit.setdefault(kind, (int(rows[at]), cells[at].as_py()))

    def _add_elements(self, array: list[Any]) -> None:
        for element in _elements(array):
            self._elements_are_numbers &= element == "NaN" or bool(_POINT.is_number(element))
            self._elements_are_booleans &= element in ("t", "f")

    def converter_among(self, text_columns: dict[str, bool]) -> Convert | None:
        """The converter of the column's cells, or None if they stay as they were written.

        `text_columns` says which columns were text in the import's earlier files, and is updated.
        """
        was_text = text_columns.get(self._name)
        if was_text:
            return self._text_converter()
        if not self._filled:  # every cell is empty, or a word such as NA
            return None if was_text is None else lambda _: None
        convert = self._converter()
        is_text = convert in (None, with_whole_zone)
        if text_columns.setdefault(self._name, is_text) != is_text:
            raise Invalid(
                f"column {quoted(self._name)} is text here, but not in the files before this one; "
                f"keep it as text in all of them with text_column={self._name}"
            )
        return convert

    def _converter(self) -> Convert | None:
        """The converter for the type that all of this file's cells fit."""
        converters: dict[str, Convert | None] = {
            "number": self._numerals.to_number,
            "code": None,  # such as postcodes, of which some start with 0
            "boolean": lambda cell: cell.lower() == "true",
            "postgres boolean": lambda cell: cell == "t",
            "nested": parse_nested,
            "array": lambda cell: self._converted(parse_array(cell)),
        }
        for kind, convert in converters.items():
            if self._fitting[kind] == self._filled:
                return convert
        if self._mostly("number with either mark"):
            raise self._refusal("number", "numbers")
        if self._mostly("boolean"):
            raise self._refusal("boolean", "true or false")
        if self._mostly("array"):
            raise self._refusal("array", "Postgres arrays")
        if self._mostly("bracketed") and self._fitting["nested"]:
            raise self._refusal("nested", "lists or objects")
        return self._text_converter()

    def _text_converter(self) -> Convert | None:
        return with_whole_zone if self._mostly("time") else None  # the rest may be `infinity`

    def _mostly(self, kind: str) -> bool:
        return 2 * self._fitting[kind] > self._filled

    def _refusal(self, kind: str, what: str) -> Invalid:
        row, cell = self._first_misfit[kind]
        remedy = "correct the cell"
        if kind == "number" and self._other.is_number(cell):
            remedy = f"if the file's decimal mark is {self._other.decimal!r}, set decimal="
            remedy += f"{self._other.decimal} or else correct the cell"
        return Invalid(
            f"row {row}, column {quoted(self._name)} is {quoted(cell)}, but most of the column is "
            f"{what}; {remedy}, or keep the whole column as text with text_column={self._name}"
        )

    def _converted(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._converted, value))
        if value is None:
            return None
        if self._elements_are_numbers:
            return _POINT.to_number(value)
        return value == "t" if self._elements_are_booleans else with_whole_zone(value)


def _elements(array: list[Any]) -> Iterator[str]:
    for item in array:
        if isinstance(item, list):
            yield from _elements(item)
        elif item is not None:
            yield item
